"""Whisper through faster-whisper, with a stream's terms as its hotwords."""

import hashlib
import logging
import math
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from screenasr.asr.backend import DecodeRequest, SpanQuery
from screenasr.audio.endpointing import EndpointConfig
from screenasr.biasing.candidates import Candidate
from screenasr.biasing.hypothesis import Hypothesis, HypothesisWord
from screenasr.biasing.trie import TrieEntry
from screenasr.errors import ModelError, summarize_error
from screenasr.nn.device import resolve_device_config
from screenasr.terms.term import INFERRED_SOURCES, SCENE
from screenasr.text.cjk import join_words
from screenasr.text.lexicon import COMMON_ZIPF, normalize_key
from screenasr.text.tokens import Vocabulary
from screenasr.utils.extras import import_extra
from screenasr.utils.files import get_cache_directory, get_file_signature
from screenasr.utils.units import FRAME_SECONDS

_COMPUTE_TYPES = {"int8": "int8", "bf16": "bfloat16", "fp32": "float32"}
_AUXILIARY_FILES = ["tokenizer.json", "preprocessor_config.json"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WhisperConfig:
    """What is passed to Whisper with each utterance.

    Attributes:
        max_hotwords: The number of terms in the prompt, which is limited to 223 tokens.
        max_hotword_zipf: A term with this Zipf frequency or more is omitted from the prompt.
        min_scene_weight: A term from the scene model needs a higher weight than this.
        min_language_probability: A language detected with a higher probability applies to later utterances.
    """

    max_hotwords: int = 50
    max_hotword_zipf: float = COMMON_ZIPF + 0.5
    min_scene_weight: float = 0.1
    min_language_probability: float = 0.8


class WhisperBackend:
    can_stream = False
    uses_prompt = True
    # Whisper pads its input to 30 s, so a short utterance costs as much as a long one.
    offline_endpointing = live_endpointing = EndpointConfig(
        utterance_seconds=(14, 20, 26),
        pause_seconds=(4.0, 0.5, 0.15),
        max_utterance_seconds=28,
        context_window_seconds=0,
    )

    def __init__(
        self, name: str, device: str, precision: str, config: WhisperConfig = WhisperConfig()
    ) -> None:
        self._config = config
        faster_whisper = import_extra("faster_whisper", "whisper")
        self.device_config = resolve_device_config(device, precision)
        self.precision, torch_device = self.device_config.precision, self.device_config.device
        directory = convert_whisper_model(name)
        self.path = directory / "model.bin"
        try:
            self._model = faster_whisper.WhisperModel(
                str(directory),
                torch_device.type,
                torch_device.index or 0,
                _COMPUTE_TYPES[self.precision],
                torch.get_num_threads(),
            )
        except (RuntimeError, ValueError) as error:
            raise ModelError(f"cannot load Whisper from {directory}: {error}") from error
        self.vocabulary = Vocabulary([], self._model.supported_languages)

    def decode_batch(self, requests: Sequence[DecodeRequest]) -> list[Hypothesis]:
        return [self._decode_request(request) for request in requests]

    def score_candidates(self, queries: Sequence[SpanQuery]) -> list[list[Candidate]]:
        """Terms reach Whisper as a prompt, so there are no candidates to score."""
        return [[] for _ in queries]

    def _decode_request(self, request: DecodeRequest) -> Hypothesis:
        entries, tracker = _select_hotwords(request, self._config), request.language_tracker
        segments, info = self._model.transcribe(
            request.audio,
            tracker and tracker.spoken_language,
            hotwords=", ".join(entry.term.text for entry in entries.values()) or None,
            word_timestamps=True,
            temperature=0.0,  # Sampling would make runs irreproducible.
            condition_on_previous_text=False,
        )
        if tracker and info.language_probability > self._config.min_language_probability:
            tracker.spoken_language = info.language
        words: list[HypothesisWord] = []
        for word in (word for segment in segments for word in segment.words if word.word.strip()):
            _append_word(words, word, entries)
        return Hypothesis(words)


def _append_word(words: list[HypothesisWord], word: Any, entries: dict[str, TrieEntry]) -> None:
    text = word.word.strip()
    start, end = round(word.start / FRAME_SECONDS), math.ceil(word.end / FRAME_SECONDS)
    # Whisper returns ".js" of "Node.js" as a separate word.
    if words and not word.word.startswith(" ") and " " in join_words([words[-1].text, text]):
        previous = words.pop()
        text, start = previous.text + text, previous.start_frame
    term = entry.term if (entry := entries.get(normalize_key(text))) else None
    log_probability = math.log(max(word.probability, 1e-9))
    words.append(
        HypothesisWord("", text, "", start, max(end, start + 1), log_probability, 1, prompted_term=term)
    )


def _select_hotwords(request: DecodeRequest, config: WhisperConfig) -> dict[str, TrieEntry]:
    """Whisper tends to insert its prompt's words, so only high-confidence terms are selected."""
    entries = [
        entry
        for trie in request.tries
        for entry in trie.entries.values()
        if entry.variant.key == normalize_key(entry.term.text)
        and entry.variant.zipf < config.max_hotword_zipf
        and (" " not in entry.term.text or entry.term.origin is None)
        and (
            entry.term.source not in INFERRED_SOURCES
            or (entry.term.source == SCENE and entry.term.weight > config.min_scene_weight)
        )
    ]
    entries.sort(key=lambda entry: -entry.bonus)
    return {entry.variant.key: entry for entry in entries[: config.max_hotwords]}


def convert_whisper_model(name: str) -> Path:
    """Returns a CTranslate2 model directory. A `transformers` checkpoint is converted once and cached."""
    if (Path(name).expanduser() / "model.bin").is_file():
        return Path(name).expanduser()
    source = name if "/" in name or Path(name).is_dir() else f"openai/whisper-{name}"
    file_signatures = "".join(map(get_file_signature, sorted(Path(source).glob("*.safetensors"))))
    directory = (
        get_cache_directory()
        / f"whisper-{hashlib.sha256((source + file_signatures).encode()).hexdigest()[:16]}"
    )
    if not directory.exists():
        converters = import_extra("ctranslate2.converters", "whisper")
        log.info("Converting %s, once, in %s", source, directory.parent)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            try:
                converter = converters.TransformersConverter(source, copy_files=_AUXILIARY_FILES)
                converter.convert(f"{temporary_directory}/model", quantization="float16")
            except Exception as error:  # The hub's errors have no common base class.
                raise ModelError(
                    f"cannot download or convert Whisper {source}: {summarize_error(error)}"
                ) from error
            shutil.move(f"{temporary_directory}/model", directory)
    return directory
