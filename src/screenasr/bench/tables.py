"""Finds a data set's table files and reads their rows."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from screenasr.errors import CasesError
from screenasr.utils.files import read_text
from screenasr.utils.hub import download_dataset

Row = dict[str, Any]

_MAX_TABLE_BYTES = 2_000_000_000
_MAX_HEADER_SEARCH_LINES = 20
_TABLE_SUFFIXES = (".jsonl", ".parquet", ".csv", ".tsv", ".json")
_IGNORED_STEMS = ("dataset_info", "dataset_infos", "dataset_dict", "state")


def find_tables(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if not path.exists():
        if path.suffix.lower() in _TABLE_SUFFIXES or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
            raise CasesError(f"{source}: no such file or directory")
        path = download_dataset(source)
    if not path.is_dir():
        return [path]
    candidates = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _TABLE_SUFFIXES
        and file.stem not in _IGNORED_STEMS
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    # A directory often contains the same cases twice: complete and in splits, or in two formats.
    for suffix in _TABLE_SUFFIXES:
        for stem in ("cases", "metadata"):
            if preferred := [file for file in candidates if file.name.lower() == stem + suffix]:
                return preferred
    for suffix in _TABLE_SUFFIXES:
        if tables := [file for file in candidates if file.suffix.lower() == suffix]:
            return tables
    raise CasesError(f"{source} contains no JSONL, JSON, CSV or Parquet file")


def read_rows(path: Path, is_header: Callable[[list[str]], bool]) -> Iterator[Row | str]:
    """Yields each row, or an error message for a row that cannot be parsed."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return _read_parquet_rows(path)
    text = read_text(path, _MAX_TABLE_BYTES, CasesError)
    return _parse_csv_rows(text, is_header) if suffix in (".csv", ".tsv") else _parse_json_rows(text)


def _read_parquet_rows(path: Path) -> Iterator[Row]:
    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=16):
            yield from batch.to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise CasesError(f"cannot read {path}: {error}") from error


def _parse_json_rows(text: str) -> Iterator[Row | str]:
    try:
        document = json.loads(text)
    except ValueError, RecursionError:
        return (
            _parse_json_line(line, line_number)
            for line_number, line in enumerate(text.split("\n"), 1)
            if line.strip()
        )
    rows = document.get("cases", document.get("data")) if isinstance(document, dict) else document
    rows = rows if isinstance(rows, list) else [document]
    return (row if isinstance(row, dict) else "not a JSON object" for row in rows)


def _parse_json_line(line: str, line_number: int) -> Row | str:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        return f"line {line_number} is not JSON: {error}"
    return row if isinstance(row, dict) else f"line {line_number} is not a JSON object"


def _parse_csv_rows(text: str, is_header: Callable[[list[str]], bool]) -> Iterator[Row | str]:
    csv.field_size_limit(_MAX_TABLE_BYTES)
    lines = io.StringIO(text, newline="").readlines()
    header_candidates = [
        (index, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for index, line in enumerate(lines[:_MAX_HEADER_SEARCH_LINES])
        for delimiter in ",;\t|"
    ]
    if not header_candidates:
        return
    # A title may precede the header. If none is recognized, the error lists the widest row's names.
    header_index, delimiter, names = max(
        header_candidates,
        key=lambda candidate: (is_header(candidate[2]), len(list(filter(None, candidate[2])))),
    )
    reader = csv.reader(lines[header_index + 1 :], delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(cell.strip() for cell in cells[len(names) :]):
            yield f"line {header_index + 1 + reader.line_num} has more cells than the header"
        elif cells != names and any(cell.strip() for cell in cells):
            yield dict(zip(names, (cell.strip() for cell in cells), strict=False))
