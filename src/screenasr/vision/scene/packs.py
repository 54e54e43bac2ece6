"""Domain packs: terms files whose header comments specify when they apply."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import platformdirs

from screenasr.errors import TermsError
from screenasr.terms.parser import format_terms, parse_terms, read_terms_text
from screenasr.terms.term import Term
from screenasr.utils.files import write_text

MAX_PACK_TERMS = 2000


class Pack(NamedTuple):
    name: str
    shows: tuple[str, ...]  # Descriptions of images that are typical of the domain.
    cues: tuple[str, ...]  # Common words that indicate the domain.
    terms: tuple[Term, ...]  # In descending order of spoken frequency.


def get_user_pack_directory() -> Path:
    return Path(os.environ.get("SCREENASR_PACKS") or platformdirs.user_data_path("screenasr") / "packs")


def read_pack(path: Path) -> Pack:
    text = read_terms_text(path)
    comments = "\n".join(" ".join(line.split()) for line in text.splitlines() if "#" in line)
    shows, cues = (
        tuple(
            entry.strip()
            for line in re.findall(rf"^[^\w\n]*# *{field}:(.*)", comments, re.MULTILINE | re.IGNORECASE)
            for entry in line.split(separator)
            if entry.strip(' ,;"')
        )
        for field, separator in (("shows", ";"), ("cues", ","))
    )
    return Pack(path.stem, shows, cues, tuple(parse_terms(text, path)))


@cache
def load_builtin_packs() -> list[Pack]:
    return [read_pack(path) for path in sorted(Path(__file__).parent.glob("packs/*/*.txt"))]


def load_user_packs() -> list[Pack]:
    return [read_pack(path) for path in sorted(get_user_pack_directory().glob("*.txt"))]


def list_descriptions(packs: Iterable[Pack]) -> list[str]:
    return [text for pack in packs for text in pack.shows]


def get_pack_path(name: str) -> Path:
    if not re.fullmatch(r"\w[\w .-]{0,79}", name):
        raise TermsError(f"{name!r} cannot name a pack; use up to 80 letters, digits, spaces and hyphens")
    return get_user_pack_directory() / f"{name}.txt"


def save_pack(name: str, shows: Sequence[str], cues: Sequence[str], terms: Sequence[Term]) -> None:
    if not 0 < len(terms) <= MAX_PACK_TERMS:
        raise TermsError(f"a pack takes 1 to {MAX_PACK_TERMS:,} terms, not {len(terms):,}")
    header = [f"# shows: {'; '.join(shows)}", f"# cues: {', '.join(cues)}"]
    write_text(
        get_pack_path(name), "".join(" ".join(line.split()) + "\n" for line in header) + format_terms(terms)
    )
