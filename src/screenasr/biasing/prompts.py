"""The language model's view of a candidate: its evidence, the words before it, and the words after it."""

from collections.abc import Iterable

from screenasr.biasing.candidates import Candidate, CandidateSet
from screenasr.biasing.hypothesis import format_words
from screenasr.terms.term import SCENE, USER, Term

_LEFT_WORDS, _RIGHT_WORDS = 12, 3


def build_prompt(utterance: CandidateSet, candidate: Candidate) -> str:
    left = utterance.words[max(candidate.first - _LEFT_WORDS, 0) : candidate.first]
    return f"{_describe_evidence(candidate.entry.term)}\nTranscript:{format_words(left)}"


def build_continuations(utterance: CandidateSet, candidate: Candidate, texts: Iterable[str]) -> list[str]:
    span = utterance.words[candidate.first : candidate.stop]
    right = utterance.words[candidate.stop : candidate.stop + _RIGHT_WORDS]
    return [format_words([span[0]._replace(text=text, suffix=span[-1].suffix), *right]) for text in texts]


def _describe_evidence(term: Term) -> str:
    """Only the term's own line of the screen, so that the cost does not depend on how dense the screen is."""
    if term.readings:
        return f"Slide: {term.readings[0].line}"
    return f"{ {USER: 'Glossary', SCENE: 'Picture'}.get(term.source, 'Topic') }: {term.text}"
