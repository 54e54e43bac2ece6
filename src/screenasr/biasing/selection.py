"""Resolves overlapping edits."""

from collections.abc import Iterable
from typing import NamedTuple

from screenasr.biasing.candidates import Candidate


class Edit(NamedTuple):
    """The text for a candidate's span. It may equal the original, which then only gains a source."""

    candidate: Candidate
    text: str


def select_edits(edits: Iterable[Edit]) -> list[Edit]:
    """Keeps each edit that overlaps no earlier one in `edits`, and returns them in word order."""
    taken: set[int] = set()
    selected = []
    for edit in edits:
        if taken.isdisjoint(span := range(edit.candidate.first, edit.candidate.stop)):
            taken.update(span)
            selected.append(edit)
    return sorted(selected, key=lambda edit: edit.candidate.first)
