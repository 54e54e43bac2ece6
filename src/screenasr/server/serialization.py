"""Converts protocol messages' values to the library's types."""

from collections.abc import Iterable

from pydantic import TypeAdapter

from screenasr.terms.term import Term
from screenasr.transcript import Word
from screenasr_client import protocol

_WORD_ADAPTER = TypeAdapter(Word)


def convert_word(word: protocol.Word) -> Word:
    return _WORD_ADAPTER.validate_python(word.model_dump())


def convert_terms(terms: Iterable[str | protocol.Term]) -> list[Term]:
    return [
        Term(term) if isinstance(term, str) else Term(term.text, term.weight, term.spoken) for term in terms
    ]
