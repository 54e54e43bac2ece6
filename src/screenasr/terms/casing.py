"""Capitalization of terms."""

from collections import defaultdict
from collections.abc import Mapping


def choose_spelling(votes: Mapping[str, float]) -> str:
    """The letters with the most votes, so that one misreading loses, in their most informative case."""
    totals: dict[str, float] = defaultdict(float)
    for text, count in votes.items():
        totals[text.lower()] += count
    return max(votes, key=lambda text: (totals[text.lower()], _rank_casing(text), votes[text]))


def _rank_casing(text: str) -> int:
    """`PyTorch` carries more information than `Pytorch`, and that more than `PYTORCH` or `pytorch`."""
    if text.islower():
        return 0
    if text.isupper():
        return 1
    return 2 if text.istitle() else 3


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]
