"""Extracts terms from prose, and from PDF and PPTX slide decks."""

import re
import threading
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from screenasr.errors import TermsError
from screenasr.terms.extraction import extract_terms
from screenasr.terms.term import Term
from screenasr.text.lexicon import COMMON_ZIPF, FUNCTION_WORD_ZIPF, get_lexicon
from screenasr.text.text_line import split_sentences

_MAX_PAGES = 2000
_MAX_TEXT_CHARACTERS = 2_000_000
_MAX_UNCOMPRESSED_XML_BYTES = 100_000_000
_MAX_TERMS = 5000
_SLIDE_PARTS = re.compile(r"ppt/(slides|notesSlides|diagrams|charts)/[^/]+\.xml")

_pdfium_lock = threading.Lock()  # PDFium is not thread-safe.


def extract_text_terms(text: str, max_zipf: float = FUNCTION_WORD_ZIPF) -> list[Term]:
    """Applies the same redaction as for screen text, so that no API key or email address becomes a term."""
    lexicon = get_lexicon("en")
    terms = [
        term
        for term in extract_terms(split_sentences(text), lexicon)
        if " " not in term.text and (lexicon.get_zipf(term.text) < max_zipf or not term.text.isalpha())
    ]
    terms.sort(key=lambda term: -term.weight)
    return [Term(term.text, round(term.weight, 1)) for term in terms[:_MAX_TERMS]]


def read_deck(file: IO[bytes], filename: str) -> list[Term]:
    """Omits common words: all of a deck's terms are active at once, so they would dilute the rare ones."""
    lines, character_count = [], 0
    for text in (_iter_pdf_text if filename.lower().endswith(".pdf") else _iter_pptx_text)(file, filename):
        lines.append(text)
        if (character_count := character_count + len(text)) > _MAX_TEXT_CHARACTERS:
            raise TermsError(f"{filename} has more than {_MAX_TEXT_CHARACTERS:,} characters of text")
    if not "".join(lines).strip():
        raise TermsError(f"{filename} contains no text; its pages may be images")
    return extract_text_terms("\n".join(lines), COMMON_ZIPF)


def _iter_pdf_text(file: IO[bytes], filename: str) -> Iterator[str]:
    import pypdfium2

    try:
        with _pdfium_lock, pypdfium2.PdfDocument(file) as document:
            if len(document) > _MAX_PAGES:
                raise TermsError(f"{filename} has more than {_MAX_PAGES:,} pages")
            for page in document:
                # PDFium marks a hyphen at the end of a line with U+FFFE.
                yield page.get_textpage().get_text_range().replace("\ufffe", "")
                page.close()
    except pypdfium2.PdfiumError as error:
        raise TermsError(f"cannot read {filename} as a PDF: {error}") from error


def _iter_pptx_text(file: IO[bytes], filename: str) -> Iterator[str]:
    try:
        with zipfile.ZipFile(file) as deck:
            parts = [part for part in deck.infolist() if _SLIDE_PARTS.fullmatch(part.filename)]
            if sum(part.file_size for part in parts) > _MAX_UNCOMPRESSED_XML_BYTES:
                raise TermsError(
                    f"{filename} unpacks to more than {_MAX_UNCOMPRESSED_XML_BYTES // 10**6} MB of slides"
                )
            for part in parts:
                for paragraph in ElementTree.fromstring(deck.read(part)).iterfind(".//{*}p"):
                    runs = (
                        (element.tag.rpartition("}")[2], element.text or "") for element in paragraph.iter()
                    )
                    yield "".join({"t": text, "br": "\n"}.get(tag, "") for tag, text in runs)
    except (zipfile.BadZipFile, ElementTree.ParseError, zlib.error, RuntimeError, EOFError) as error:
        raise TermsError(f"cannot read {filename} as a PPTX deck: {error}") from error
