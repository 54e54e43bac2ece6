"""Reads a terms file in any supported format, and writes the plain-text format."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO

from screenasr.errors import TermsError
from screenasr.terms.delimited import EXPORT_HEADER, parse_text
from screenasr.terms.documents import parse_document
from screenasr.terms.office import read_word_document, read_workbook
from screenasr.terms.term import Term
from screenasr.utils.files import decode_text, open_binary, read_text

_MAX_FILE_BYTES = 10_000_000
_MAX_LINES = 200_000
_OFFICE_READERS = {".xlsx": read_workbook, ".xlsm": read_workbook, ".docx": read_word_document}
_UNSUPPORTED_SUFFIX = re.compile(r"\.(?:doc|xls|ppt|od[pst]|rtf|pages|numbers|key|html?|xml|jsonl?|tbx)")
# A table's delimiter row, or a line that starts in bold.
_MARKDOWN_SYNTAX = re.compile(r"^(?:\|? ?:?-++:? ?\| ?:?-|(?:[-*+] |\d++\. )?\*\*\w)", re.MULTILINE)
_EXPORT_HEADER_LINE = re.compile(rf"^{re.escape(EXPORT_HEADER)}\r?$(?!\n[-:| ]+\r?$)", re.MULTILINE)
# Soft hyphens, zero-width characters, DOS's end-of-file mark, and terminal colour codes.
_INVISIBLE_TEXT = re.compile(r"[\u00ad\u200b\u2060\ufeff\x1a]|\x1b\[[\d;]*m")


def read_terms(path: str | PathLike[str]) -> list[Term]:
    """Reads a text, CSV, Markdown, XLSX or DOCX glossary, or extracts the terms of a PDF or PPTX deck."""
    with open_binary(Path(path), TermsError) as file:
        return read_terms_file(file, Path(path))


def read_terms_file(file: IO[bytes], path: Path) -> list[Term]:
    suffix = path.suffix.lower()
    if suffix in (".pdf", ".pptx"):
        from screenasr.terms.decks import read_deck  # Slow to import: it loads the lexicons.

        return read_deck(file, str(path))
    if read_document := _OFFICE_READERS.get(suffix):
        with _convert_errors(path):
            return parse_document(read_document(file))
    if _UNSUPPORTED_SUFFIX.fullmatch(suffix):
        raise TermsError(
            f"{path}: {suffix} files are not supported; use .txt, .csv, .md, .xlsx, .docx, .pdf or .pptx"
        )
    return parse_terms(decode_text(file, path, _MAX_FILE_BYTES, TermsError), path)


def read_terms_text(path: Path) -> str:
    return read_text(path, _MAX_FILE_BYTES, TermsError)


def format_terms(terms: Iterable[Term]) -> str:
    writer = csv.writer(text := io.StringIO(), delimiter="|", lineterminator="\n")
    writer.writerows([term.text, f"{term.weight:g}", *term.spoken] for term in terms)
    return f"{EXPORT_HEADER}\n{text.getvalue()}"


def parse_terms(text: str, path: Path) -> list[Term]:
    text, suffix = _INVISIBLE_TEXT.sub("", text).replace("\xa0", " "), path.suffix.lower()
    if len(text.splitlines()) > _MAX_LINES:
        raise TermsError(f"{path} has more than {_MAX_LINES:,} lines")
    is_csv = suffix == ".csv"
    with _convert_errors(path):
        if is_csv or not _is_markdown(text, suffix):
            return parse_text(text, is_csv)
        from screenasr.terms.markdown import parse_markdown  # Slow to import.

        return parse_document(parse_markdown(text))


def _is_markdown(text: str, suffix: str) -> bool:
    """Markdown is also pasted into .txt files, and the plain format is also saved as .md."""
    if suffix not in (".md", ".markdown") and not (
        ("**" in text or "|" in text) and _MARKDOWN_SYNTAX.search(text)
    ):
        return False
    return not _EXPORT_HEADER_LINE.search(text)


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (csv.Error, ValueError) as error:
        raise TermsError(f"{path}: {error}") from error
