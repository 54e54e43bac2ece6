"""Converts Excel workbooks and Word documents to a `Document`."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice, takewhile
from typing import IO, Any

from screenasr.terms.columns import MAX_COLUMNS, Row
from screenasr.terms.documents import Document, Table
from screenasr.terms.outline import Block, BlockKind, make_formatted_block

_MAX_UNCOMPRESSED_BYTES = 20_000_000
_MAX_ROWS = 100_000  # In all sheets; also the limit of a document's paragraphs.
_MAX_CHARACTERS = 10_000_000  # Any number of cells can refer to one long shared string.
_NOTES_SHEET_TITLE = re.compile(r"notes?|read ?me|instructions|about|cover|change ?log", re.IGNORECASE)
_RUN_TAG = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}r"
_HEADING_STYLE = re.compile(r"heading (\d)|(?:sub)?title|toc \d|caption", re.IGNORECASE)


class _LimitError(ValueError):
    pass


def read_workbook(file: IO[bytes]) -> Document:
    """Reads the visible sheets, with the stored result of each formula."""
    import openpyxl

    document, row_count, character_count = Document(), 0, 0
    with (
        _check_archive(file, "an Excel workbook"),
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as workbook,
    ):
        for sheet in workbook.worksheets:
            is_notes = len(workbook.worksheets) > 1 and _NOTES_SHEET_TITLE.fullmatch(sheet.title)
            if is_notes or sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # Some writers declare a wrong range.
            rows: list[Row] = []
            bold_flags: list[bool] = []
            for all_cells in sheet.iter_rows():
                cells = all_cells[:MAX_COLUMNS]
                row = ["" if cell.value is None else str(cell.value).strip() for cell in cells]
                row_count += 1
                character_count += sum(map(len, row))
                if row_count > _MAX_ROWS or character_count > _MAX_CHARACTERS:
                    raise _LimitError(
                        f"it has more than {_MAX_ROWS:,} rows or {_MAX_CHARACTERS:,} characters"
                    )
                if any(row):
                    rows.append(row)
                    if len(bold_flags) < 2:
                        bold_flags.append(all(cell.font.b for cell in cells if cell.value is not None))
            document.tables.append(Table(rows, has_header=bold_flags == [True, False]))
    return document


def read_word_document(file: IO[bytes]) -> Document:
    import docx

    document = Document()
    with _check_archive(file, "a Word document"):
        source = docx.Document(file)
        style_names = {style.style_id: style.name or "" for style in source.styles}
        # The XML elements, because python-docx's wrappers skip tracked insertions and repeat merged cells.
        body = source.element.body
        if any(True for _ in islice(body.iter("{*}p"), _MAX_ROWS, None)):
            raise _LimitError(f"it has more than {_MAX_ROWS:,} paragraphs")
        for element in body.xpath("(. | w:sdt/w:sdtContent)/*[self::w:p or self::w:tbl]"):
            if element.tag.endswith("}tbl"):
                document.tables.append(_read_word_table(element))
            else:
                document.blocks += _iter_word_blocks(element, style_names.get(element.style, ""))
    return document


def _read_word_table(table: Any) -> Table:
    rows, bold_flags = [], []
    for row in table.tr_lst:
        cells = ["\n".join(map(_get_text, cell.p_lst)).strip() for cell in row.tc_lst[:MAX_COLUMNS]]
        if any(cells):
            rows.append(cells)
            bold_flags.append(all(_is_bold(run) for run in row.iter(_RUN_TAG) if run.text.strip()))
    is_marked = table.find("{*}tr/{*}trPr/{*}tblHeader") is not None
    return Table(rows, has_header=is_marked or bold_flags[:2] == [True, False])


def _iter_word_blocks(paragraph: Any, style_name: str) -> Iterator[Block]:
    text = _get_text(paragraph)
    if match := _HEADING_STYLE.fullmatch(style_name):
        if not style_name.lower().startswith(("toc", "caption")):
            yield Block(text.strip(), BlockKind.HEADING, int(match[1] or 0))
        return
    numbering = paragraph.pPr.numPr if paragraph.pPr is not None else None
    if numbering is not None or style_name.startswith(("List Bullet", "List Number")):
        style_level = int(style_name[-1]) - 1 if style_name[-1:].isdecimal() else 0
        level = numbering.ilvl.val if numbering is not None and numbering.ilvl is not None else style_level
        blocks = [Block(text.strip().partition("\n")[0], BlockKind.LIST_ITEM, level)]
    else:
        blocks = [Block(line.strip()) for line in text.split("\n")]
    bold_runs = takewhile(lambda run: _is_bold(run) or not run.text.strip(), _get_runs(paragraph))
    bold_prefix = "".join(run.text for run in bold_runs).strip().partition("\n")[0]
    yield make_formatted_block(blocks[0], bold_prefix)
    yield from blocks[1:]


def _get_runs(paragraph: Any) -> list[Any]:
    return list(paragraph.iter(_RUN_TAG))


def _get_text(paragraph: Any) -> str:
    return "".join(run.text for run in _get_runs(paragraph))


def _is_bold(run: Any) -> bool:
    bold = run.find("{*}rPr/{*}b")
    return bool(run.style == "Strong" if bold is None else bold.val)


@contextmanager
def _check_archive(file: IO[bytes], description: str) -> Iterator[None]:
    """Rejects a zip bomb, and converts a parser's errors to `ValueError`."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
                raise _LimitError(f"it unpacks to more than {_MAX_UNCOMPRESSED_BYTES // 10**6} MB")
        yield
    except _LimitError:
        raise
    except Exception as error:  # Neither library has a base class for its errors.
        raise ValueError(
            f"cannot read it as {description}; it may be damaged or password-protected "
            f"({type(error).__name__}: {str(error)[:100]})"
        ) from error
