from types import SimpleNamespace

import pytest

from screenasr.asr.language_id import LanguageTracker, infer_languages, normalize_language
from screenasr.errors import ModelError
from screenasr.text.tokens import Vocabulary

PIECES = ["▁the", "▁да", "ing", "<blank>"]
VOCABULARY = Vocabulary(PIECES, infer_languages(PIECES))
RUSSIAN = "Сегодня мы будем говорить про историю нашего города"


def make_words(text):
    return [SimpleNamespace(text=word, source=None, confidence=0.95) for word in text.split()]


def test_language_tags_are_normalized_and_validated():
    assert normalize_language("PT_br", VOCABULARY) == "pt"
    with pytest.raises(ModelError, match=r"does not know the language 'fr'; use en$"):
        normalize_language("fr", Vocabulary(["▁the"], infer_languages(["▁the"])))


def test_only_a_long_final_switches_a_confirmed_language():
    tracker = LanguageTracker(VOCABULARY, None)
    assert tracker.accept_words(make_words("We are going to the market today"), final=True)
    assert not tracker.accept_words(make_words("Да"), final=True)
    assert tracker.accept_words(make_words(RUSSIAN), final=False)
    assert (tracker.language, tracker.get_suppressed_tokens().tolist()) == ("en", [1])
    assert tracker.accept_words(make_words(RUSSIAN), final=True)
    assert (tracker.language, tracker.get_suppressed_tokens().tolist()) == ("ru", [0, 2])


def test_an_explicit_language_never_switches():
    tracker = LanguageTracker(VOCABULARY, "en")
    assert not tracker.accept_words(make_words(RUSSIAN), final=True)
    assert tracker.language == "en"
