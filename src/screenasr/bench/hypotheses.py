"""Matches another system's hypotheses to cases by id."""

from collections.abc import Sequence
from pathlib import Path

from screenasr.bench.cases import Case, normalize_column_name
from screenasr.bench.metrics import CONDITIONS, CONTEXT, Result
from screenasr.bench.tables import read_rows
from screenasr.errors import CasesError

_CONDITION_BY_COLUMN = {name: name for name in CONDITIONS} | {"hypothesis": CONTEXT, "text": CONTEXT}


def match_hypotheses(cases: Sequence[Case], path: Path) -> list[Result]:
    hypotheses_by_id: dict[str, dict[str, str]] = {}
    for row in read_rows(path, lambda names: "id" in map(normalize_column_name, names)):
        if isinstance(row, str):
            raise CasesError(f"{path}: {row}")
        cells = {normalize_column_name(name): value for name, value in row.items()}
        texts = cells["hypotheses"] if isinstance(cells.get("hypotheses"), dict) else cells
        if "id" not in cells:
            raise CasesError(f"{path} needs an id column; its columns are {', '.join(row)}")
        if (case_id := str(cells["id"]).strip()) in hypotheses_by_id:
            raise CasesError(f"{path} has the duplicate id {case_id!r}")
        hypotheses_by_id[case_id] = {
            condition: texts[column]
            for column, condition in reversed(_CONDITION_BY_COLUMN.items())
            if isinstance(texts.get(column), str)
        }
    conditions = [
        condition
        for condition in CONDITIONS
        if any(condition in texts for texts in hypotheses_by_id.values())
    ]
    if not conditions:
        raise CasesError(f"{path} has no hypotheses; expected columns named id, audio and context")
    if not any(case.id in hypotheses_by_id for case in cases):
        raise CasesError(f"no id in {path} is the id of a case")
    return [_create_result(case, hypotheses_by_id.get(case.id, {}), conditions) for case in cases]


def _create_result(case: Case, texts: dict[str, str], conditions: Sequence[str]) -> Result:
    if case.error:
        return Result(case, skipped="unreadable", reason=case.error)
    if missing := [condition for condition in conditions if condition not in texts]:
        return Result(case, skipped="missing", reason=f"no {missing[0]} hypothesis")
    return Result(case, {condition: texts[condition] for condition in conditions})
