"""Loads benchmark cases from tables with varying column names."""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from screenasr.bench.tables import Row, find_tables, read_rows
from screenasr.errors import CasesError

LEVELS = ("ETE", "EVE", "ISE")

# fmt: off
COLUMN_ALIASES = {
    "id": ("id", "case_id", "sample_id", "utt_id", "utterance_id", "uid", "key", "name"),
    "audio": ("audio", "audio_path", "audio_file", "audio_file_name", "audio_filepath", "wav", "wav_path",
              "speech", "audios", "file_name", "path"),
    "frame": ("frame", "keyframe", "image", "frame_path", "keyframe_path", "image_path", "image_file",
              "image_file_name", "frame_file_name", "keyframe_file_name", "screenshot", "img", "images"),
    "text": ("text", "reference", "transcript", "transcription", "reference_text", "reference_transcript",
             "ref_text", "ref", "sentence", "ground_truth", "gt"),
    "keyword": ("keyword", "target_keyword", "keywords", "target_word", "target", "hotword", "entity"),
    "level": ("level", "evidence_level", "evidence", "evidence_type", "category", "difficulty", "type"),
    "terms": ("terms", "hotwords", "biasing_list", "bias_words", "biasing_words"),
    "caption": ("caption", "frame_caption", "image_caption", "keyframe_caption"),
    "language": ("language", "lang", "locale"),
    "synthetic": ("synthetic",),
}
# fmt: on
_LEVEL_PATTERNS = {
    "ETE": r"\bete\b|textual|^text$",
    "EVE": r"\beve\b|visual",
    "ISE": r"\bise\b|semantic|implicit",
}


@dataclass(frozen=True)
class Case:
    id: str
    text: str = ""
    audio: Path | None = None
    frame: Path | None = None
    terms: tuple[str, ...] = ()
    keyword: str | None = None
    level: str | None = None
    language: str | None = None
    synthetic: bool = False
    caption: str | None = None  # A description of the frame.
    error: str | None = None  # Why the row is invalid.


def load_cases(source: str, media_directory: Path, columns: Mapping[str, str] | None = None) -> list[Case]:
    """Embedded media is extracted to `media_directory`. `columns` maps fields to column names."""
    overrides = dict(columns or {})
    if unknown := overrides.keys() - COLUMN_ALIASES.keys():
        raise CasesError(
            f"--column cannot set {', '.join(sorted(unknown))}; it sets {', '.join(COLUMN_ALIASES)}"
        )
    aliases = {
        field: [normalize_column_name(n) for n in ([overrides[field]] if field in overrides else names)]
        for field, names in COLUMN_ALIASES.items()
    }
    cases: list[Case] = []
    for table in find_tables(source):
        column_names: dict[str, None] = {}
        for row in read_rows(table, lambda names: _find_column(names, aliases["audio"]) is not None):
            row_number = str(len(cases) + 1)
            if isinstance(row, str):
                cases.append(Case(row_number, error=row))
                continue
            column_names |= dict.fromkeys(row)
            if row.get("rejected") is True and "checks_passed" in row:  # Rejected in `bench review`.
                continue
            values = {field: row.get(_find_column(row, names) or "") for field, names in aliases.items()}
            cases.append(_parse_case(values, row_number, table.parent, media_directory))
        _check_columns(table, list(column_names), aliases, overrides)
    return _deduplicate_ids(cases)


def normalize_column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _find_column(names: Iterable[str], aliases: list[str]) -> str | None:
    names_by_key = {normalize_column_name(name): name for name in names}
    return next((names_by_key[alias] for alias in aliases if alias in names_by_key), None)


def _check_columns(
    table: Path, names: list[str], aliases: dict[str, list[str]], overrides: dict[str, str]
) -> None:
    if not names:
        raise CasesError(f"{table} contains no cases")
    found = {field for field in COLUMN_ALIASES if _find_column(names, aliases[field])}
    required = {"audio", "text", *overrides}
    # An unrecognized column may be the frame.
    if not found & {"frame", "terms", "caption"} and len(names) > len(found):
        required.add("frame")
    if "level" in found:
        required.add("keyword")
    if missing := sorted(required - found):
        raise CasesError(
            f"{table}: cannot identify the {missing[0]} column. Its columns are {', '.join(names)}; "
            f"select one with --column {missing[0]}=NAME"
        )


def _parse_case(values: Row, row_number: str, table_directory: Path, media_directory: Path) -> Case:
    case_id = _parse_text(values["id"]) or row_number
    case = Case(
        case_id,
        text=_parse_text(values["text"]) or "",
        keyword=_parse_text(values["keyword"]),
        level=_parse_level(_parse_text(values["level"])),
        caption=_parse_text(values["caption"]),
        language=_parse_text(values["language"]),
        synthetic=str(values["synthetic"]).lower() in ("true", "1", "yes"),
    )
    try:
        audio = _resolve_media(values["audio"], table_directory, media_directory / f"{row_number}.audio")
        if audio is None or values["text"] is None:
            raise ValueError(f"the row has no {'text' if audio else 'audio'}")
        frame = _resolve_media(values["frame"], table_directory, media_directory / f"{row_number}.frame")
        return replace(case, audio=audio, frame=frame, terms=_parse_terms(values["terms"]))
    except ValueError as error:
        return replace(case, error=str(error))


def _parse_text(value: Any) -> str | None:
    if isinstance(value, list):
        value = value[0] if value else None
    return None if value is None else str(value).strip() or None


def _parse_level(value: str | None) -> str | None:
    """An unknown level is returned unchanged, and is reported in its own row."""
    if value is None:
        return None
    words = re.sub(r"[_-]", " ", value.lower())
    if matching_levels := [level for level, pattern in _LEVEL_PATTERNS.items() if re.search(pattern, words)]:
        return matching_levels[-1]
    match = re.fullmatch(r"(?:l|lv|level)?\s*0?([123])(?:[.,]0+)?", words)
    return LEVELS[int(match[1]) - 1] if match else value


def _parse_terms(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            value = [term.strip(" '\"") for term in re.split(r"[,;|\n]", value.strip("[]"))]
    terms = value if isinstance(value, list) else [value]
    return tuple(str(term) for term in terms if term)


def _resolve_media(value: Any, table_directory: Path, extraction_path: Path) -> Path | None:
    if isinstance(value, list):
        value = value[0] if value else None
    if isinstance(value, dict):  # The hub's Audio and Image features.
        value = value.get("bytes") or value.get("path")
    if isinstance(value, str) and value.startswith("data:"):
        value = base64.b64decode(value.partition(",")[2])
    if isinstance(value, bytes):
        extraction_path.write_bytes(value)
        return extraction_path
    if not value:
        return None
    name = str(value).strip().replace("\\", "/")
    # Tables under data/ often give paths from the data set's root.
    return next(
        (path for path in (table_directory / name, table_directory.parent / name) if path.exists()),
        table_directory / name,
    )


def _deduplicate_ids(cases: list[Case]) -> list[Case]:
    counts: Counter[str] = Counter()
    unique_cases = []
    for case in cases:
        counts[case.id] += 1
        unique_cases.append(
            case if counts[case.id] == 1 else replace(case, id=f"{case.id}#{counts[case.id]}")
        )
    return unique_cases
