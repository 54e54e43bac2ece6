"""Reads text that has one term per line, with optional delimited fields."""

import csv
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import islice

from screenasr.terms import columns
from screenasr.terms.columns import NUMERIC_CELL, Row, normalize_cell
from screenasr.terms.definitions import is_definition, may_be_spoken_form
from screenasr.terms.outline import make_text_blocks, select_entries
from screenasr.terms.term import MAX_TERM_LENGTH, Term

EXPORT_HEADER = "term|weight|spoken"  # Of the files that screenasr writes.

_DELIMITERS = "|\t;,"
# A comment, a directive of Anki or Excel, or the code fence or table rule of pasted Markdown.
_IGNORED_LINE = re.compile(r"\s*+(?:#(?:\s|#|$)|#[a-z ]++:\S|sep=.$|```|\|[-:| ]*+$)")
_FIELD_BOUNDARY = re.compile(r"[\t;,]\s*+[^\s;,]|\s[-–=]\s|:\s|—")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|NaN")
_MAX_TITLE_LINES = 3
_MIN_SAMPLE_SIZE = 4  # Fewer spoken forms may all be irregular, as in `Nguyen, win`.
_CJK_LIST_SEPARATOR = re.compile("[、，；]")
_QUOTED_TEXT = re.compile(r'"[^"]*"')
# A comma before a weight or an empty cell, but not a thousands separator.
_COMMA_DELIMITER = re.compile(r",(?!(?<=\d,)\d{3}\b)\s*+[\d.]*+\s*+(?:,|$)")
_END_MARKER = "\0"
_MIN_SPOKEN_SIMILARITY = 0.5


def parse_text(text: str, is_csv: bool) -> list[Term]:
    lines = [line for line in text.splitlines() if not _IGNORED_LINE.match(line)]
    if (terms := _parse_with_header(lines)) is not None:
        return terms
    body = _remove_column_header(lines, allow_name=is_csv)
    has_header, body = len(body) < len(lines), _remove_title(body)
    if not is_csv:
        return parse_entries(select_entries(make_text_blocks(body)))
    delimiter = "," if has_header else _detect_delimiter(body, is_csv=True)
    rows = [list(filter(None, row)) for row in _split_rows(body, delimiter)]
    if all(len(row) == 1 for row in rows):
        # Rows such as `Term,,` become a one-column header only when they are split.
        return parse_column([row[0] for row in rows], may_have_header=not has_header)
    return _parse_headerless_rows(rows, delimiter)


def parse_column(cells: list[str], may_have_header: bool) -> list[Term]:
    """Reads a table's only column, in which no character is a delimiter."""
    blocks = make_text_blocks(_remove_column_header(cells, allow_name=True) if may_have_header else cells)
    return [Term(normalize_cell(entry)) for entry in select_entries(blocks)]


def parse_entries(lines: list[str]) -> list[Term]:
    """Reads lines that have no header."""
    lines = _remove_column_header(lines, allow_name=False)
    if not re.search(rf'[{_DELIMITERS}"]', "".join(lines)):
        return [
            Term(text)
            for line in lines
            for part in _CJK_LIST_SEPARATOR.split(line)
            if (text := normalize_cell(part))
        ]
    if run_delimiter := _detect_run_delimiter(lines):
        return _flatten_run(_split_rows(lines, run_delimiter))
    delimiter = _detect_delimiter(lines, is_csv=False)
    return _parse_headerless_rows(
        [list(filter(None, row)) for row in _split_rows(lines, delimiter)], delimiter
    )


def _parse_with_header(lines: list[str]) -> list[Term] | None:
    first_lines = list(islice(filter(str.strip, lines), 4 * columns.MAX_HEADER_ROWS))
    candidates = [
        (header, delimiter)
        for delimiter in _DELIMITERS
        if any(delimiter in line for line in first_lines)
        and (header := columns.find_header(_split_rows(first_lines, delimiter)))
    ]
    if not candidates:
        return None
    header, delimiter = min(candidates, key=lambda candidate: candidate[0].row_index)
    rows = _split_rows(lines, delimiter)
    if len(rows) == 1 and set(header.columns) >= {columns.Column.UNKNOWN}:
        return None  # A one-line list that includes a word such as "Index".
    if not set(header.columns) & columns.VALUE_COLUMNS and 2 * sum(len(row) > 1 for row in rows) <= len(rows):
        return None  # A title such as "Glossary, week 3" above a list.
    return columns.parse_table(rows, header, split_spoken=EXPORT_HEADER not in first_lines)


def _remove_column_header(lines: list[str], allow_name: bool) -> list[str]:
    """Removes a header such as `Term` from the first line, or from below a title."""
    indices = list(islice((index for index, line in enumerate(lines) if line.strip()), 2))
    for index in reversed(indices):
        is_first = index == indices[0]
        # Below a title, and in plain text, a lower-case word is an entry.
        is_candidate = (is_first and allow_name) or not lines[index].islower()
        if is_candidate and columns.is_term_header(lines[index], allow_name and is_first):
            return lines[index + 1 :]
    return lines


def _remove_title(lines: list[str]) -> list[str]:
    """Removes a title that a blank line separates from rows that all have fields or definitions."""
    for index, line in enumerate(lines[: _MAX_TITLE_LINES + 1]):
        if index and not line.strip(" \t;,"):
            body = [line for line in lines[index:] if line.strip(" \t;,")]
            is_title = (
                " " in lines[0].strip() and not _FIELD_BOUNDARY.search(lines[0]) and "|" not in lines[0]
            )
            if is_title and len(body) > 2 and all(map(_FIELD_BOUNDARY.search, body)):
                return lines[index:]
    return lines


def _split_rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Returns the non-empty rows. A quoted cell may span lines, unless a quotation mark is unmatched."""
    terminated_lines = (f"{line}\n" for line in (*lines, _END_MARKER))
    *rows, last_row = csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True)
    if last_row != [_END_MARKER] or (delimiter == "|" and len(rows) != len(lines)):
        rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines]
    return [cells for row in rows if any(cells := [cell.strip() for cell in row])]


def _detect_delimiter(lines: list[str], is_csv: bool) -> str:
    """A comma may be part of a term ("Washington, D.C."), so it is the delimiter only in tabular data."""
    text = _QUOTED_TEXT.sub("quoted", "\n".join(lines))
    unquoted_lines = text.splitlines()
    min_line_count = sum("," in line for line in unquoted_lines) if is_csv else 0
    for delimiter in _DELIMITERS[:-1]:
        if delimiter in text and sum(delimiter in line for line in unquoted_lines) >= min_line_count:
            return delimiter
    return "," if is_csv or ("," in text and any(map(_COMMA_DELIMITER.search, unquoted_lines))) else "|"


def _detect_run_delimiter(lines: list[str]) -> str | None:
    """The comma or semicolon, if most lines are runs of terms, and not a term with its fields."""
    delimiter = next(
        (delimiter for delimiter in _DELIMITERS if any(delimiter in line for line in lines)), "|"
    )
    if delimiter not in ";," or 2 * sum(line.count(delimiter) > 1 for line in lines) < len(lines):
        return None
    rows = _split_rows(lines, delimiter)
    has_fields = any(
        NUMERIC_CELL.fullmatch(cell) or (not cell and index < len(row) - 1) or is_definition(row[0], cell)
        for row in rows
        for index, cell in enumerate(row)
    )
    if has_fields or (delimiter == ";" and (len(rows) == 1 or _has_spoken_forms(rows, delimiter))):
        return None
    return delimiter


def _flatten_run(rows: list[Row]) -> list[Term]:
    cells = [normalize_cell(cell) for row in rows for cell in row if cell]
    if cells and cells[-1].startswith("and "):
        cells[-1] = cells[-1].removeprefix("and ").removesuffix(".")
    return [Term(cell) for cell in cells]


def _has_spoken_forms(rows: list[Row], delimiter: str) -> bool:
    """False if the text after the terms is definitions or attributes, as in a table with no known header."""
    texts_by_row = [
        (row[0], texts)
        for row in rows
        if (texts := [cell for cell in row[1:] if cell and not NUMERIC_CELL.fullmatch(cell)])
    ]
    definition_count = sum(any(is_definition(term, text) for text in texts) for term, texts in texts_by_row)
    if definition_count and 2 * definition_count >= len(texts_by_row):
        return False
    pairs = [(term, text) for term, texts in texts_by_row for text in texts]
    if delimiter == "|" or len(pairs) < _MIN_SAMPLE_SIZE:
        return True
    return 2 * sum(may_be_spoken_form(*pair) for pair in pairs) >= len(pairs)


def _parse_headerless_rows(rows: list[Row], delimiter: str) -> list[Term]:
    if len(rows) == 1 and delimiter != "|" and _is_term_list(rows[0]):
        return _flatten_run(rows)
    rows = columns.remove_index_column(columns.remove_total_row(rows))
    if not _has_spoken_forms(rows, delimiter):
        # The numbers in such a table are as likely to be pages or weeks as weights.
        return [Term(normalize_cell(row[0])) for row in rows]
    return [_parse_row(*map(normalize_cell, row)) for row in rows]


def _is_term_list(cells: Row) -> bool:
    """Whether a file's only row is a list of terms, and not one term with its spoken forms."""
    term, *others = cells
    if len(others) < 2 or any(NUMERIC_CELL.fullmatch(cell) for cell in others):
        return False
    if 2 * sum(not cell.islower() for cell in others) >= len(others):
        return True
    term = term[:MAX_TERM_LENGTH]
    if all(
        SequenceMatcher(None, term.lower(), cell[:MAX_TERM_LENGTH]).ratio() >= _MIN_SPOKEN_SIMILARITY
        for cell in others
    ):
        return False
    raise ValueError(
        f"its only line is ambiguous: {others[0][:40]!r} may be a term, or a spoken form of {term[:40]!r}; "
        "put each term on its own line, with | before each spoken form"
    )


def _parse_row(text: str, *other_cells: str) -> Term:
    weights = [
        cell for cell in other_cells if NUMERIC_CELL.fullmatch(cell) or _SPREADSHEET_ERROR.fullmatch(cell)
    ]
    if len(weights) > 1:
        raise ValueError(f"{text[:40]!r} has more than one weight; add a header row that names the columns")
    spoken = tuple(
        cell for cell in other_cells if cell not in weights and not columns.PLACEHOLDER_CELL.fullmatch(cell)
    )
    return Term(text, columns.parse_weight(text, "".join(weights)), spoken)
