"""Tracks a stream's language. The multilingual model has no language input, and errs on short clips."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from screenasr.biasing.hypothesis import DecodedWord
from screenasr.errors import ModelError
from screenasr.text.lexicon import KNOWN_ZIPF, get_lexicon
from screenasr.text.tokens import WORD_BOUNDARY, Vocabulary

# fmt: off
LANGUAGE_NAMES = {
    "bg": "bulgarian", "cs": "czech", "da": "danish", "de": "german", "el": "greek", "en": "english",
    "es": "spanish", "et": "estonian", "fi": "finnish", "fr": "french", "hr": "croatian", "hu": "hungarian",
    "it": "italian", "lt": "lithuanian", "lv": "latvian", "mt": "maltese", "nl": "dutch", "pl": "polish",
    "pt": "portuguese", "ro": "romanian", "ru": "russian", "sk": "slovak", "sl": "slovenian",
    "sv": "swedish", "uk": "ukrainian",
}
# fmt: on
NON_LATIN_SCRIPTS = {"bg": "CYRILLIC", "ru": "CYRILLIC", "uk": "CYRILLIC", "el": "GREEK"}


@dataclass(frozen=True)
class LanguageTrackerConfig:
    """Thresholds for accepting a hypothesis, and for switching language.

    Attributes:
        min_words: The shortest hypothesis that identifies a language reliably.
        min_confidence: The mean word confidence at which a shorter one can set the initial language.
        min_mean_zipf: Text with this mean Zipf frequency is in the language; others score far lower.
        low_quantile: The quantile of word frequencies that `min_quantile_zipf` applies to.
        min_quantile_zipf: Text is also in the language if that quantile reaches this Zipf frequency.
        switch_margin_zipf: Another language must exceed the current one's mean Zipf frequency by this.
        token_lexicon_size: A token is suppressed unless it occurs in this many most frequent words.
    """

    min_words: int = 6
    min_confidence: float = 0.85
    min_mean_zipf: float = 4.6
    low_quantile: float = 0.2
    min_quantile_zipf: float = 3.6
    switch_margin_zipf: float = 0.3
    token_lexicon_size: int = 15_000


def infer_languages(pieces: Sequence[str]) -> Sequence[str]:
    """Checkpoints do not list their languages, but an English vocabulary has only ASCII tokens."""
    return ("en",) if all(piece.lstrip(WORD_BOUNDARY).isascii() for piece in pieces) else list(LANGUAGE_NAMES)


def normalize_language(language: str | None, vocabulary: Vocabulary) -> str | None:
    if language is None:
        return None
    code, supported = language.lower().replace("_", "-").partition("-")[0], vocabulary.languages
    if code not in supported:
        raise ModelError(f"the model does not know the language {language!r}; use {', '.join(supported)}")
    return code


class LanguageTracker:
    def __init__(
        self,
        vocabulary: Vocabulary,
        language: str | None,
        config: LanguageTrackerConfig = LanguageTrackerConfig(),
    ) -> None:
        self._vocabulary, self._config = vocabulary, config
        code = normalize_language(language, vocabulary)
        self.is_multilingual = len(vocabulary.languages) > 1 and bool(vocabulary.pieces)
        self._is_fixed = self._is_confirmed = code is not None
        self.spoken_language = code  # For a model that takes the language as input.
        self.language = code if code and code in LANGUAGE_NAMES else "en"  # Selects the lexicon.

    def accept_words(self, words: Sequence[DecodedWord], final: bool) -> bool:
        """Returns False for a language mismatch.

        A `final` hypothesis that is clearly in another language switches `language` instead.
        """
        config = self._config
        texts = [word.text.strip(".,?!:; ") for word in words if not word.source]
        if not self.is_multilingual or not texts:
            return True
        zipfs = [get_lexicon(self.language).get_zipf(text) for text in texts]
        mean_zipf = float(np.mean(zipfs))
        in_script_count = sum(_is_in_script(text, self.language) for text in texts)
        # Cyrillic and Greek text may contain Latin names, but Latin text contains no other script.
        is_wrong_script = in_script_count < (
            len(texts) / 2 if self.language in NON_LATIN_SCRIPTS else len(texts)
        )
        has_min_words = len(words) >= config.min_words
        if not is_wrong_script and (
            mean_zipf >= config.min_mean_zipf
            or np.quantile(zipfs, config.low_quantile) >= config.min_quantile_zipf
        ):
            self._is_confirmed |= final and has_min_words
            return True

        def is_better_match(language: str) -> bool:
            other_zipf = float(np.mean([get_lexicon(language).get_zipf(text) for text in texts]))
            return other_zipf > mean_zipf + config.switch_margin_zipf

        is_confident = np.mean([word.confidence for word in words]) >= config.min_confidence
        if not self._is_fixed and (has_min_words or (is_confident and not self._is_confirmed)):
            detected = str(load_language_identifier().classify(" ".join(texts).lower())[0])
            # The identifier alone misclassifies jargon as other languages.
            if detected != self.language and (is_wrong_script or is_better_match(detected)):
                if final:
                    self.language, self._is_confirmed = detected, has_min_words
                return True
        if is_wrong_script:
            return False
        if self.language != "en" and not final and is_better_match("en"):
            return False  # The model often decodes the first partials of any language as English.
        return sum(zipf >= KNOWN_ZIPF for zipf in zipfs) >= len(zipfs) / 2

    def get_suppressed_tokens(self) -> NDArray[np.intp]:
        return _find_foreign_tokens(self._vocabulary, self.language, self._config.token_lexicon_size)


def _is_in_script(text: str, language: str) -> bool:
    script = NON_LATIN_SCRIPTS.get(language, "LATIN")
    return all(unicodedata.name(letter, "").startswith(script) for letter in text if letter.isalpha())


@cache
def load_language_identifier() -> Any:
    from py3langid import langid  # Slow to import, and unnecessary for ordinary English.

    identifier = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE)
    identifier.set_languages(list(LANGUAGE_NAMES))
    return identifier


@cache
def _find_foreign_tokens(vocabulary: Vocabulary, language: str, lexicon_size: int) -> NDArray[np.intp]:
    """Tokens that are in another script, or in none of the `lexicon_size` most frequent words."""
    words = [WORD_BOUNDARY + word for word in islice(get_lexicon(language).frequencies, lexicon_size)]
    substrings = {word[start:end] for word in words for end in range(len(word) + 1) for start in range(end)}

    def is_native(piece: str) -> bool:
        is_lexical = any(map(str.isalpha, piece)) or (piece == "'" and language not in NON_LATIN_SCRIPTS)
        is_attested = not substrings or piece.casefold() in substrings
        return is_lexical and _is_in_script(piece, language) and is_attested

    return np.flatnonzero([not is_native(piece) for piece in vocabulary.pieces[:-1]])  # The last is blank.
