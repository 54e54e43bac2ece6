"""Builds a run's JSON report, and the table that the terminal and the HTML page share."""

from collections.abc import Sequence
from typing import Any

from screenasr.bench.metrics import CONDITIONS, Metrics, Result, summarize_results

REPORT_VERSION = 1
_COLUMN_TITLES = {
    "wer": "WER",
    "recall": "Recall",
    "delta": "Δ",
    "nvg": "NVG",
    "b_wer": "B-WER",
    "u_wer": "U-WER",
    "fixes": "Fixes",
    "damages": "Damages",
    "undecided": "Undecided",
    "better": "Better",
    "worse": "Worse",
    "false_insertions": "False terms",
    "speed": "× real time",
}


def build_report(results: Sequence[Result], settings: dict[str, Any]) -> dict[str, Any]:
    cases = [
        {
            "id": result.case.id,
            "level": result.case.level,
            "keyword": result.case.keyword,
            "text": result.case.text,
            "hypotheses": result.hypotheses,
            **({"skipped": result.skipped, "reason": result.reason} if result.skipped else {}),
        }
        for result in results
    ]
    return {
        "version": REPORT_VERSION,
        "settings": settings,
        "summary": summarize_results(results),
        "cases": cases,
    }


def format_headline(summary: Metrics) -> str:
    skipped = ", ".join(f"{count} {kind}" for kind, count in summary["skipped"].items())
    kind = "synthetic cases" if summary["synthetic"] else "cases"
    return f"{summary['overall']['n']} of {summary['total']} {kind} scored" + (
        skipped and f"; skipped: {skipped}"
    )


def format_table(summary: Metrics) -> list[list[str]]:
    """Returns the header, then a row per level and condition. Empty columns are omitted."""
    rows = [
        (name, group["n"], condition, group[condition])
        for name, group in {**summary["levels"], "All": summary["overall"]}.items()
        for condition in CONDITIONS
        if condition in group
    ]
    columns = [column for column in _COLUMN_TITLES if any(row[3].get(column) is not None for row in rows)]
    if "delta" in columns and "nvg" not in columns:
        columns.insert(columns.index("delta") + 1, "nvg")
    return [["Level", "n", "Condition", *(_COLUMN_TITLES[column] for column in columns)]] + [
        [name, str(count), condition, *(_format_cell(metrics, column) for column in columns)]
        for name, count, condition, metrics in rows
    ]


def _format_cell(metrics: Metrics, column: str) -> str:
    value = metrics.get(column)
    if value is None:
        return "undefined" if column == "nvg" and metrics.get("delta") is not None else ""
    if isinstance(value, int):
        return str(value)
    text = f"{value:.2f}" if column.endswith("wer") else f"{value:.1f}"
    interval = metrics.get(f"{column}_interval")
    return f"{text} [{interval[0]:.0f}, {interval[1]:.0f}]" if interval else text
