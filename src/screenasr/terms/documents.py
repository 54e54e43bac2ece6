"""Reads the terms of a document's tables and paragraphs, whatever its file format."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from screenasr.terms import columns
from screenasr.terms.columns import Row
from screenasr.terms.delimited import parse_column, parse_entries, parse_text
from screenasr.terms.outline import Block, BlockKind, select_entries
from screenasr.terms.term import Term


class Table(NamedTuple):
    rows: list[Row]  # Each has a non-empty cell.
    has_header: bool  # According to its formatting.


@dataclass
class Document:
    blocks: list[Block] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


def parse_document(document: Document) -> list[Term]:
    terms = [term for table in document.tables if table.rows for term in _parse_table(table)]
    if not terms and all(block.kind in (BlockKind.PARAGRAPH, BlockKind.HEADING) for block in document.blocks):
        # The plain format, or a table whose Markdown is malformed.
        lines = [block.text for block in document.blocks if block.kind is BlockKind.PARAGRAPH]
        if len(lines) > 1 and all(re.search(r"[|\t]", line) for line in lines[:2]):
            return parse_text("\n".join(lines), is_csv=False)
    return terms + parse_entries(select_entries(document.blocks, has_table=bool(terms)))


def _parse_table(table: Table) -> list[Term]:
    """Without a header, the first column that has text holds the terms, and the others are ignored."""
    rows = table.rows
    if header := columns.find_header(rows, table.has_header):
        return columns.parse_table(rows, header)
    width = max(map(len, rows))
    index = next((index for index in range(width) if columns.has_letters(rows[1:] or rows, index)), 0)
    if len(rows) == 1 and sum(map(bool, rows[0])) > 2:
        return [Term(columns.normalize_cell(cell)) for cell in rows[0] if cell]
    cells = [cell for row in rows[table.has_header :] if (cell := columns.get_cell(row, index))]
    return parse_column(cells, may_have_header=True)
