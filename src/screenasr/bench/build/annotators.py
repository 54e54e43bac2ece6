"""The paper's three annotation models, each optional and served by an OpenAI-compatible endpoint."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance.Levenshtein import distance

from screenasr.bench.build.evidence import Evidence
from screenasr.errors import MediaError, RemoteError
from screenasr.media.images import FrameImage, load_frame_image
from screenasr.text.lexicon import normalize_key
from screenasr.utils.openai_client import OpenAiClient, make_image_part

_NORMALIZATION_PROMPT = (
    "Rewrite this line as it would be read aloud, with numbers, symbols and abbreviations in words. "
    "Change nothing else, and reply with the line alone."
)
_LEVEL_DEFINITIONS = (
    "ETE if it shows the word as text; EVE if it shows the thing or action but not its name; "
    "ISE if only its scene or field implies the word."
)
_FRAME_CHOICE_PATTERN = re.compile(r"(\d{1,3})\W+(ETE|EVE|ISE)\b", re.I)


class Annotators(NamedTuple):
    llm: OpenAiClient | None = None
    vision_model: OpenAiClient | None = None
    image_generator: OpenAiClient | None = None

    def normalize_text(self, reference: str, hypothesis: str) -> str:
        """The LLM never receives `hypothesis`; its rewrite is used only if it is closer to `hypothesis`."""
        if not self.llm:
            return reference
        rewritten = " ".join(self.llm.complete_chat(_NORMALIZATION_PROMPT, reference).split())
        return min(
            reference, rewritten, key=lambda text: distance(normalize_key(text), normalize_key(hypothesis))
        )

    def is_content_word(self, word: str, sentence: str) -> bool:
        prompt = f'Is "{word}" a name, a specialist term or a content word in this line? Reply yes or no.'
        reply = self.llm.complete_chat(prompt, sentence, max_tokens=20) if self.llm else "yes"
        return not re.match(r"\W*no\b", reply, re.I)

    def select_frame(self, word: str, sentence: str, frames: Sequence[FrameImage]) -> Evidence | None:
        if not self.vision_model or not frames:
            return None
        content_parts = (
            part
            for number, frame in enumerate(frames, 1)
            for part in (f"Frame {number}:", make_image_part(frame.get_rgb()))
        )
        prompt = (
            f'A speaker says: {sentence}\nWhich frame best helps to recognize the word "{word}"? '
            f'Give its level too: {_LEVEL_DEFINITIONS} Reply as in "Frame 2: EVE", or with "none".'
        )
        match = _FRAME_CHOICE_PATTERN.search(
            self.vision_model.complete_chat(*content_parts, prompt, max_tokens=100)
        )
        if not match or not 1 <= int(match[1]) <= len(frames):
            return None
        return Evidence(frames[int(match[1]) - 1], match[2].upper())

    def generate_frame(self, word: str, sentence: str) -> Evidence | None:
        if not self.image_generator:
            return None
        image = self.image_generator.generate_image(
            f'A video frame with no text, showing "{word}" as meant in: {sentence}'
        )
        try:
            return Evidence(load_frame_image(image), "EVE", generated=True)
        except MediaError as error:
            raise RemoteError(f"{self.image_generator.url}: {error}") from error
