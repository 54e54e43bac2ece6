"""Computes the paper's two tables from several reports."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from screenasr.bench.cases import Case
from screenasr.bench.metrics import AUDIO, CONTROL, Metrics, Result, summarize_results
from screenasr.bench.report import REPORT_VERSION
from screenasr.errors import CasesError
from screenasr.utils.files import read_text

Table = list[list[str]]

_MAX_REPORT_BYTES = 500_000_000


def compare_reports(paths: Sequence[Path]) -> tuple[str, Table, Table]:
    """Rescores only the cases common to all reports, so that no system benefits from its failures."""
    reports = [_read_report(path) for path in paths]
    common_cases = set.intersection(*(set(results) for _, results in reports))
    if not common_cases:
        raise CasesError("these reports have no scored case in common")
    summaries = [
        summarize_results([result for case, result in results.items() if case in common_cases])
        for _, results in reports
    ]
    levels = list(summaries[0]["levels"]) or ["All"]
    recall_table = [
        [
            "Family",
            "System",
            "Condition",
            *(f"{level} {name}" for level in levels for name in ("WER", "recall")),
        ]
    ]
    gains: dict[str, list[list[float | None]]] = defaultdict(list)
    for path, (settings, results), summary in zip(paths, reports, summaries, strict=True):
        family, groups = (
            str(settings.get("family", "ASR")),
            list(summary["levels"].values()) or [summary["overall"]],
        )
        name = f"{settings['model']} ({path.stem})" if "model" in settings else path.stem
        for condition in next(iter(results.values())).hypotheses:
            level_metrics: list[Metrics] = [group[condition] for group in groups]
            recall_table.append(
                [
                    family,
                    name,
                    condition,
                    *(_format_cell(metrics[key]) for metrics in level_metrics for key in ("wer", "recall")),
                ]
            )
            if condition not in (AUDIO, CONTROL):
                gains[family].append([metrics.get("nvg") for metrics in level_metrics])
    gain_table = [["NVG", *levels]] + [
        [family, *(_format_cell(_compute_mean(column)) for column in zip(*rows, strict=True))]
        for family, rows in gains.items()
    ]
    excluded_count = len(set().union(*(results for _, results in reports))) - len(common_cases)
    return (
        f"{len(common_cases)} cases in common; {excluded_count} missing from some report are excluded",
        recall_table,
        gain_table,
    )


def _read_report(path: Path) -> tuple[dict[str, Any], dict[Case, Result]]:
    try:
        report = json.loads(read_text(path, _MAX_REPORT_BYTES, CasesError))
        if report["version"] > REPORT_VERSION:
            raise CasesError(f"{path} has a version above {REPORT_VERSION}; upgrade screenasr")
        scored_rows = [row for row in report["cases"] if not row.get("skipped")]
        cases = [
            Case(row["id"], row["text"], keyword=row["keyword"], level=row["level"]) for row in scored_rows
        ]
        results = {
            case: Result(case, dict(row["hypotheses"])) for case, row in zip(cases, scored_rows, strict=True)
        }
        return dict(report["settings"]), results
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CasesError(f"{path} is not a report; `bench run --json` writes one") from error


def _compute_mean(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return mean(defined) if defined else None


def _format_cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
