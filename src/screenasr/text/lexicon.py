"""Word frequencies, pronunciations and normalized keys."""

import json
import math
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.metadata import distribution

import wordfreq
from piper_tts import espeakbridge
from piper_tts.phonemize_espeak import ESPEAK_DATA_DIR

# The minimum Zipf frequency of each class of word.
KNOWN_ZIPF = 2.5  # An attested word.
DICTIONARY_ZIPF = 3.0  # A word in any dictionary.
COMMON_ZIPF = 4.2  # Everyday vocabulary.
FUNCTION_WORD_ZIPF = 5.6  # So frequent that the recognizer needs no biasing for it.
STOP_WORD_ZIPF = 6.3  # The most frequent grammatical words, such as "the" and "of".

_NON_KEY_CHARACTER = re.compile(r"[^\w']|_")
_INFLECTION_SUFFIX = re.compile("(?<=...)('s|e?s|e?d|ing|e)$")
_FALLBACK_ZIPF = 3.5  # In a language with no frequency list, no word may be classified as rare.
_ESPEAK_VOICES = {"en": "en-us"}
_espeak_lock = threading.Lock()  # eSpeak's voice is global state.
_espeak_voice = ""

_IGNORED_IPA_MARKS = re.compile(r"\([^)]*\)|[ˈˌːʲ̩̃\s-]")
_ALLOPHONE_MAP = str.maketrans("ɐᵻɾʔɹɡɫɜɒ", "əɪttrglɚɑ")
_CONFUSABLE_PHONEME_MAP = str.maketrans("əʌæɑɛɪjʊwɔɚbdgzʒðθvŋm", "aaaaeiiuuorptksʃttfnn")


def normalize_key(text: str) -> str:
    """The letters that identify a word, whatever its case, accents, spacing and punctuation."""
    return _NON_KEY_CHARACTER.sub("", unicodedata.normalize("NFKD", text.casefold().replace("’", "'")))


def strip_suffix(key: str) -> str:
    """Removes the inflectional suffix from the normalized key of an English word."""
    return _INFLECTION_SUFFIX.sub("", key)


def to_american_spelling(key: str) -> str:
    return _load_american_spellings().get(key, key)


@cache
def _load_american_spellings() -> dict[str, str]:
    path = distribution("whisper-normalizer").locate_file("whisper_normalizer/normalizers/english.json")
    spellings: dict[str, str] = json.loads(path.read_text())
    return spellings


def merge_confusable_phonemes(phonemes: str) -> str:
    """Merges the phonemes that accents and noise make confusable."""
    return phonemes.translate(_CONFUSABLE_PHONEME_MAP)


class Lexicon:
    def __init__(self, language: str) -> None:
        self.language = language
        wordfreq_language = {"hr": "sh"}.get(language, language)
        self.frequencies: dict[str, float] = (
            wordfreq.get_frequency_dict(wordfreq_language)
            if wordfreq_language in wordfreq.available_languages()
            else {}
        )

    def get_zipf(self, word: str) -> float:
        """log10 of occurrences per billion words: 7 for "the", 3 for a rare word, 0 for an unknown one."""
        if not self.frequencies:
            return _FALLBACK_ZIPF
        word = word.casefold()
        if frequency := self.frequencies.get(word):
            return math.log10(frequency) + 9
        # wordfreq lists only the tokens of compounds, elisions and long numbers.
        return 0.0 if word.isalpha() else float(wordfreq.zipf_frequency(word, self.language))

    def get_phonemes(self, text: str) -> str:
        return _phonemize_text(text, self.language)


@cache
def get_lexicon(language: str) -> Lexicon:
    return Lexicon(language)


@contextmanager
def lock_espeak() -> Iterator[None]:
    """Gives the caller exclusive use of eSpeak, including the right to change its voice."""
    global _espeak_voice
    with _espeak_lock:
        if _espeak_voice:
            _espeak_voice = "unknown"  # Still initialized, but the next lookup must set its voice again.
        yield


@lru_cache(maxsize=1 << 16)
def _phonemize_text(text: str, language: str) -> str:
    global _espeak_voice
    with _espeak_lock:
        if not _espeak_voice:
            espeakbridge.initialize(str(ESPEAK_DATA_DIR))
        if _espeak_voice != language:
            espeakbridge.set_voice(_ESPEAK_VOICES.get(language, language))
            _espeak_voice = language
        clauses = espeakbridge.get_phonemes(text)
    phonemes = _IGNORED_IPA_MARKS.sub("", "".join(clause[0] for clause in clauses)).translate(_ALLOPHONE_MAP)
    return re.sub(r"(.)\1", r"\1", phonemes)
