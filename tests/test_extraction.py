"""Term extraction and secret redaction, from lines of text."""

import string

import pytest

from screenasr.terms.extraction import extract_terms
from screenasr.text.lexicon import get_lexicon
from screenasr.text.text_line import Box, TextLine, split_lines

ENGLISH_ALPHABET = frozenset(string.ascii_lowercase + "'")


def extract_terms_by_text(screen, alphabet=ENGLISH_ALPHABET):
    """`screen` is a string or a list of `TextLine`."""
    lines = split_lines(screen) if isinstance(screen, str) else screen
    return {term.text: term for term in extract_terms(lines, get_lexicon("en"), alphabet)}


def test_identifiers_hosts_paths_and_names_are_extracted():
    terms = extract_terms_by_text(
        "x = get_user_id(StatefulSet)\nSee https://grafana.com/docs/loki\nA talk by Zheer Angourakis today"
    )
    expected = {"get_user_id", "user", "StatefulSet", "stateful", "grafana.com", "loki", "Zheer Angourakis"}
    assert expected <= set(terms)


def test_concatenated_words_are_split_and_noise_is_dropped():
    terms = extract_terms_by_text(
        "thequickbrownfox of machinelearning models\nlll x 0x7f3a99 |= ee 20240131 Theresults"
    )
    assert set(terms) == {"quick", "brown", "fox", "machine", "learning", "models", "results"}


def test_larger_text_has_a_higher_weight():
    lines = [
        TextLine(text, Box(0, top, 300, top + height))
        for text, top, height in (("Istio", 0, 60), ("Envoy", 90, 20), ("Jaeger", 130, 20))
    ]
    weights = {text.lower(): term.weight for text, term in extract_terms_by_text(lines).items()}
    assert weights["istio"] > weights["envoy"]


@pytest.mark.parametrize(
    "secret_text",
    [
        "password: marigold",
        'DB_PASSWORD="marigold tungsten"',
        '"apiKey": "marigold"',
        "export STRIPE_KEY=marigold",
        "Password\nmarigold",
        "The wifi password is marigold",
        "Authorization: Bearer marigold",
        "mysql -u root -pmarigold",
        "run --token marigold",
        "postgres://admin:marigold@localhost/app",
        "https://example.com/?sig=marigold",
        "write to marigold.tungsten@example.com",
        "write to marigold @ example.com",
        "ghp_marigoldTungstenHarpsichord",
        "Xk9marigoldQ2vB7nLp4Zr8Tw",
    ],
)
def test_secrets_are_redacted(secret_text):
    terms = extract_terms_by_text(f"Notes on Traefik and more\n\n\n\n{secret_text}")
    assert "Traefik" in terms
    assert "marigold" not in repr(terms).lower()


def test_the_same_word_is_extracted_outside_a_secret():
    assert "marigold" in extract_terms_by_text("Notes on Traefik and more\n\n\n\nflower: marigold")


def test_chinese_names_and_embedded_latin_words_are_extracted():
    text = "我们今天在颐和园使用Kubernetes部署了服务"
    terms = set(extract_terms_by_text(text, frozenset()))
    assert {"颐和园", "Kubernetes"} <= terms
    assert not {"我们", "今天"} & terms
    assert list(extract_terms_by_text(text, frozenset("kubernts"))) == ["Kubernetes"]
