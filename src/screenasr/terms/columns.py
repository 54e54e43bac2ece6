"""Finds a table's header row, and reads terms from the columns that it names."""

import math
import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from screenasr.terms.term import Term

type Row = list[str]

MAX_HEADER_ROWS = 10  # The header must be among this many non-empty rows at the start.
MAX_COLUMNS = 50  # Later columns of a header are ignored.
NUMERIC_CELL = re.compile(r"[-+]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d++)?")


class Column(Enum):
    TERM = auto()
    NAME = auto()  # Holds the terms if no column is TERM. These headers are also plausible terms.
    SURNAME = auto()  # Is appended to the term.
    WEIGHT = auto()
    SPOKEN = auto()
    INDEX = auto()
    DESCRIPTION = auto()
    UNKNOWN = auto()


VALUE_COLUMNS = frozenset({Column.WEIGHT, Column.SPOKEN, Column.DESCRIPTION})
_HEADER_PATTERNS = {
    Column.WEIGHT: r"(?:term )?(?:weights?|boost)|gewicht(?:ung)?|poids|peso|权重",
    Column.SPOKEN: r"spoken.*|sounds.*|pronunciations?(?: guide)?|pronounced(?: as)?|phonetic(?: spelling)?"
    r"|(?:say it|said) (?:as|like)|how (?:to|do you) (?:say|pronounce).*|aussprache|prononciation"
    r"|pronunciación|pronúncia|pronuncia|uitspraak|发音|读音",
    Column.TERM: r"(?:(?:key|glossary|technical|source|preferred|english|vocab\w*) ?)?terms?(?: name)?"
    r"|key ?(?:words?|phrases?)|headwords?|hotwords?|vocab(?:ulary)?(?: words?)?|glossary|terminology"
    r"|(?:fach)?begriffe?|stichwort|termes?|términos?|termos?|termine|термин|术语|術語|用語|词汇|용어",
    Column.SURNAME: r"(?:last|family) ?name|surname",
    Column.NAME: r"words?|phrases?|text|(?:\w+ )?names?|acronyms?|abbreviations?|concepts?|entry|item|jargon"
    r"|expression|spelling|wort|mot|nom|palabra|nombre|слово|名称",
    Column.INDEX: r"#|№|no|nr|num|number|id|index|row",
    Column.DESCRIPTION: r"(?:\w+ )?(?:meanings?|d[eé]finitions?|descriptions?|explanations?|translations?)"
    r"|notes?|comments?|remarks?|examples?|category|type|topic|context|source|week|chapter|unit|lecture|page"
    r"|class|affiliation|organi[sz]ation|company|department|synonyms?|usage|details|function|erläuterung"
    r"|count|frequency|score|dose|price|year|date|e-?mail"
    r"|english|spanish|french|german|chinese|japanese|en|de|es|fr|zh|ja"
    r"|expansion|stands for|full form|what it (?:means|is)|role|bedeutung|erklärung|beschreibung"
    r"|signification|significado|definici[oó]n|descripci[oó]n|definição|definizione|betekenis|definitie"
    r"|определение|значение|定义|释义|解释|含义|意味|説明",
}
_HEADER_CELL = re.compile(
    "|".join(f"(?P<{column.name}>{pattern})" for column, pattern in _HEADER_PATTERNS.items()), re.IGNORECASE
)
_MAX_HEADER_LENGTH = 60
_NUMBER_OR_DATE = re.compile(r"\d[\d.,:/ -]*")
_HEADER_QUALIFIER = re.compile(r"(?<=\w)\s*(?:[(\[/]| or ).*|[.:*?]+$")
_SPOKEN_SEPARATOR = re.compile(r";|,\s|\s/\s|\n")
PLACEHOLDER_CELL = re.compile(r"[-–—]*|#?n/a", re.IGNORECASE)
_IPA_CHARACTER = re.compile("[\u0250-\u02af\u02c8\u02cc\u02d0]")  # A spoken form is ordinary spelling.


class Header(NamedTuple):
    row_index: int
    columns: list[Column]


def find_header(rows: Sequence[Row], has_header: bool = False) -> Header | None:
    """`has_header` says that the first row is formatted as a header, whatever its cells say."""
    classified_rows = [
        [_classify_header(cell) for cell in row[:MAX_COLUMNS]] for row in rows[:MAX_HEADER_ROWS]
    ]
    for index, columns in enumerate(classified_rows):
        if {Column.TERM, Column.NAME, Column.SURNAME} & set(columns) and VALUE_COLUMNS & set(columns):
            return Header(index, columns)
    # With less evidence, only titles, which have one cell, may precede the header.
    for index, (row, columns) in enumerate(zip(rows, classified_rows, strict=False)):
        if len(cells := [cell for cell in row if cell]) > 1:
            is_header = has_header or _is_header(cells[:MAX_COLUMNS], _has_numeric_column(rows[index:]))
            return Header(index, columns) if is_header else None
    return None


def is_term_header(cell: str, allow_name: bool) -> bool:
    column = _classify_header(cell)
    return column is Column.TERM or (allow_name and column is Column.NAME)


def _has_numeric_column(rows: Sequence[Row]) -> bool:
    """Whether a column has a label in the first row, and a number or a date in each of the next rows."""
    labels, *body = rows[:MAX_HEADER_ROWS]
    return len(body) > 1 and any(
        has_letters([labels], index) and all(_NUMBER_OR_DATE.fullmatch(get_cell(row, index)) for row in body)
        for index in range(min(len(labels), MAX_COLUMNS))
    )


def _is_header(cells: Row, has_numeric_column: bool) -> bool:
    if any(NUMERIC_CELL.fullmatch(cell) for cell in cells):
        return False
    columns = [_classify_header(cell) for cell in cells]
    # In `name | naym` and `U2 | you too`, the second cell is a spoken form.
    is_capitalized = not any(cell[0].islower() for cell in cells)
    return (
        Column.TERM in columns
        or Column.UNKNOWN not in columns
        or (is_capitalized and set(columns) != {Column.UNKNOWN})
        # Two such cells may be a term and its spoken form, above terms that have weights.
        or (is_capitalized and has_numeric_column and len(cells) > 2)
        or bool({Column.WEIGHT, Column.SPOKEN} & set(columns[1:]))
    )


def _classify_header(cell: str) -> Column:
    if len(cell) > _MAX_HEADER_LENGTH:
        return Column.UNKNOWN
    match = _HEADER_CELL.fullmatch(_HEADER_QUALIFIER.sub("", normalize_cell(cell).replace("_", " ")))
    return Column[match.lastgroup] if match and match.lastgroup else Column.UNKNOWN


def parse_table(rows: list[Row], header: Header, split_spoken: bool = True) -> list[Term]:
    """Ignores the columns that are not named as terms, weights or spoken forms."""
    names, body = rows[header.row_index], remove_total_row(rows[header.row_index + 1 :])
    columns = header.columns[: max(index for index, name in enumerate(names) if name) + 1]
    term_index = _select_term_column(columns, body)
    weight_index = columns.index(Column.WEIGHT) if Column.WEIGHT in columns else None
    spoken_indices = [index for index, column in enumerate(columns) if column is Column.SPOKEN]
    has_overflow = columns[-1] in (Column.SPOKEN, Column.WEIGHT)  # More spoken forms may follow.
    terms = []
    for row in body:
        if row == names or not (text := normalize_cell(get_cell(row, term_index))):
            continue  # A header that repeats on each page, or a note in another column.
        if Column.SURNAME in columns and columns[term_index] is Column.NAME:
            text = normalize_cell(f"{text} {get_cell(row, columns.index(Column.SURNAME))}")
        cells = [get_cell(row, index) for index in spoken_indices]
        cells += row[len(columns) :] if has_overflow else ()
        if split_spoken:
            cells = [
                form
                for cell in cells
                for form in _SPOKEN_SEPARATOR.split(cell)
                if not _IPA_CHARACTER.search(form)
            ]
        spoken = tuple(form for form in map(normalize_cell, cells) if not PLACEHOLDER_CELL.fullmatch(form))
        weight = 1.0 if weight_index is None else parse_weight(text, get_cell(row, weight_index))
        terms.append(Term(text, weight, spoken))
    return terms


def _select_term_column(columns: list[Column], body: Sequence[Row]) -> int:
    if Column.TERM in columns:
        return columns.index(Column.TERM)
    text_indices = [
        index
        for index, column in enumerate(columns)
        if column not in (Column.INDEX, Column.WEIGHT, Column.SPOKEN) and has_letters(body, index)
    ]
    # In `Species, Common name` the first column is the subject, but not in `Category, Name`.
    for preferred_columns in ((Column.NAME, Column.UNKNOWN), (Column.SURNAME,), (Column.DESCRIPTION,)):
        if candidates := [index for index in text_indices if columns[index] in preferred_columns]:
            is_positional = not {Column.WEIGHT, Column.SPOKEN} & set(columns)
            return min(candidates, key=lambda index: not is_positional and columns[index] is not Column.NAME)
    return columns.index(Column.NAME) if Column.NAME in columns else 0


def has_letters(rows: Sequence[Row], column_index: int) -> bool:
    return any(character.isalpha() for row in rows for character in get_cell(row, column_index))


def remove_index_column(rows: list[Row]) -> list[Row]:
    """Removes a first column of bullets or row numbers, and any title rows above it."""
    start = next((index for index, row in enumerate(rows[:MAX_HEADER_ROWS]) if len(row) > 1), 0)
    body = rows[start:]
    if not all(len(row) > 1 and re.fullmatch(r"\d{1,6}[.)]?|[-•*]", row[0]) for row in body):
        return rows
    numbers = [int(digits) for row in body if (digits := row[0].rstrip(".)")).isdecimal()]
    is_sequence = not numbers or any(second == first + 1 for first, second in pairwise(numbers))
    return [row[1:] for row in body] if is_sequence else rows


def remove_total_row(rows: list[Row]) -> list[Row]:
    """Removes a last row that is labelled Total, if it has the sum of a column."""
    if len(rows) < 3 or not any(
        re.fullmatch(r"(?:grand )?total:?|sum", cell, re.IGNORECASE) for cell in rows[-1]
    ):
        return rows
    for index in [index for index, cell in enumerate(rows[-1]) if NUMERIC_CELL.fullmatch(cell)][:MAX_COLUMNS]:
        cells = [cell for row in rows if NUMERIC_CELL.fullmatch(cell := get_cell(row, index))]
        *values, total = (float(cell.replace(",", ".")) for cell in cells)
        if len(values) > 1 and math.isclose(sum(values), total):
            return rows[:-1]
    return rows


def parse_weight(term: str, cell: str) -> float:
    if NUMERIC_CELL.fullmatch(cell):
        return float(cell.replace(",", "."))
    if PLACEHOLDER_CELL.fullmatch(cell):
        return 1.0
    raise ValueError(f"the weight of {term[:40]!r} is {cell[:20]!r}, which is not a number")


def get_cell(row: Row, index: int) -> str:
    return row[index] if index < len(row) else ""


def normalize_cell(cell: str) -> str:
    return " ".join(cell.split())
