"""The options and JSON objects that OpenAI's upload and realtime APIs share."""

import math
import re
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field, field_validator

from screenasr.server.compatible.adapter import JsonObject
from screenasr.terms.decks import extract_text_terms
from screenasr.terms.term import Term
from screenasr.text.cjk import join_words
from screenasr.transcript import Word
from screenasr_client import protocol

_MAX_LIST_ENTRY_WORDS = 3
_MIN_CONFIDENCE = 1e-4  # Keeps log probabilities finite.


class TranscriptionOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = "screenasr"
    prompt: str | None = Field(default=None, max_length=protocol.MAX_SCREEN_TEXT_CHARACTERS)
    keywords: list[str] | None = Field(default=None, max_length=protocol.MAX_TERMS)
    language: str | None = None
    languages: list[str] | None = Field(default=None, max_length=200)

    @field_validator("model")
    @classmethod
    def _reject_diarization(cls, model: str | None) -> str | None:
        if model and "diarize" in model:
            raise ValueError("diarization is not available")
        return model

    @property
    def language_hints(self) -> list[str]:
        return [hint for hint in (self.language, *(self.languages or ())) if hint]

    def extract_terms(self) -> list[Term | str]:
        """A prompt that is a list yields its entries verbatim; prose yields its content words."""
        prompt = self.prompt or ""
        entries = [entry.strip(" .") for entry in re.split(r"[,;\n]", prompt)]
        is_list = len(entries) > 1 and all(len(entry.split()) <= _MAX_LIST_ENTRY_WORDS for entry in entries)
        return [*(filter(None, entries) if is_list else extract_text_terms(prompt)), *(self.keywords or ())]


def get_logprob(word: Word | protocol.Word) -> float:
    return math.log(max(word.confidence, _MIN_CONFIDENCE))


def serialize_text(
    key: str, words: Sequence[Word | protocol.Word], include_logprobs: bool, previous_word: str = ""
) -> JsonObject:
    """The text under `key`. Each word is one token, and starts with its separator from the word before."""
    tokens = []
    for word in words:
        text = (
            join_words([previous_word, word.text]).removeprefix(previous_word) if previous_word else word.text
        )
        tokens.append({"token": text, "bytes": list(text.encode()), "logprob": get_logprob(word)})
        previous_word = word.text
    fields = {key: "".join(str(token["token"]) for token in tokens)}
    return fields | {"logprobs": tokens} if include_logprobs else fields


def serialize_languages(words: Sequence[object], language: str) -> JsonObject:
    return {"languages": [{"code": language}] if words else []}
