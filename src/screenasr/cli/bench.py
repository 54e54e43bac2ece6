"""screenasr bench"""

import hashlib
import json
import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from screenasr.cli import bench_build, bench_edits, common
from screenasr.cli.common import check_writable, print_status, sanitize_terminal_text
from screenasr.cli.model_options import with_model_options
from screenasr.config import ModelConfig
from screenasr.errors import CasesError, RemoteError
from screenasr.utils.files import get_cache_directory, write_text
from screenasr.utils.progress import create_progress_bar

if TYPE_CHECKING:
    from screenasr.bench.cases import Case
    from screenasr.bench.metrics import Result

app = typer.Typer(
    description="Run ScreenASR-Bench, and build cases in its format.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

JsonFile = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", description="Write the report as JSON.")
]
HtmlFile = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", description="Write the report as a self-contained HTML page."),
]

_MAX_PRINTED_SKIPS = 10
_PROGRESS_INTERVAL_CASES = 25


@app.command("run")
@with_model_options
def run_benchmark(
    models: ModelConfig,
    cases: common.Cases,
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
    column: common.Columns = None,
    control: Annotated[
        bool, typer.Option("--control", description="Also run each case with another case's context.")
    ] = False,
    live: Annotated[bool, typer.Option("--live", description="Use the streaming path.")] = False,
    overwrite: common.Overwrite = False,
    system: Annotated[
        Literal["screenasr", "whisper", "transcription", "chat"],
        typer.Option(description="transcription and chat call --model at --url."),
    ] = "screenasr",
    url: Annotated[str | None, typer.Option(description="An OpenAI-compatible endpoint.")] = None,
    condition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="caption|image", description="A condition to compare with audio alone. May be repeated."
        ),
    ] = None,
    family: Annotated[
        str | None, typer.Option(metavar="ASR|LALM|Omni", description="The model family in `bench compare`.")
    ] = None,
    jobs: Annotated[
        int, typer.Option(ge=1, le=64, description="The maximum number of concurrent requests.")
    ] = 4,
    timeout: Annotated[
        float, typer.Option(ge=0.1, description="The timeout per request, in seconds.")
    ] = 120.0,
    ray: common.Ray = None,
) -> None:
    """Transcribe each case from its audio alone, and with its context."""
    with _open_benchmark(cases, column, (json_file, html_file), overwrite) as loaded_cases:
        from screenasr.bench.journal import Journal
        from screenasr.cli.bench_systems import SystemOptions, create_runner

        options = SystemOptions(system, url, family, condition or [], control, live, ray, jobs, timeout)
        runner = create_runner(options, models, loaded_cases)
        run_id = hashlib.sha256(repr((Path(cases).resolve(), runner.settings)).encode()).hexdigest()[:16]
        journal = Journal(get_cache_directory() / f"bench-{run_id}.jsonl")
        if journal.resumed_count:
            print_status(f"Resuming: {journal.resumed_count} hypotheses are in the journal")
        results: list[Result] = []
        with create_progress_bar() as progress_bar:
            for result in progress_bar.track(
                runner.run_cases(loaded_cases, journal), len(loaded_cases), description="Transcribing"
            ):
                results.append(result)
                if not sys.stderr.isatty() and len(results) % _PROGRESS_INTERVAL_CASES == 0:
                    print_status(f"{len(results)} of {len(loaded_cases)} cases")
        _write_reports(results, {"cases": cases, **runner.settings}, json_file, html_file)
        if failed_count := sum(result.skipped == "failed" for result in results):
            raise RemoteError(
                f"{failed_count} cases failed and are not scored; rerun the command to retry them"
            )
        journal.delete_file()


@app.command("score")
def score_hypotheses(
    cases: common.Cases,
    hypotheses: Annotated[Path, typer.Argument(description="A report, or rows of id, audio and context.")],
    json_file: JsonFile = None,
    html_file: HtmlFile = None,
    column: common.Columns = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Score another system's hypotheses."""
    from screenasr.bench.hypotheses import match_hypotheses

    with _open_benchmark(cases, column, (json_file, html_file), overwrite) as loaded_cases:
        settings = {"cases": cases, "hypotheses": str(hypotheses)}
        _write_reports(match_hypotheses(loaded_cases, hypotheses), settings, json_file, html_file)


@app.command("compare")
def show_comparison(
    reports: Annotated[
        list[Path], typer.Argument(metavar="REPORT...", description="Reports written by --json.")
    ],
) -> None:
    """Print the paper's two tables: recall by system, and NVG by family."""
    from screenasr.bench.compare import compare_reports

    note, recall_table, gain_table = compare_reports(reports)
    print(note)
    for rows in (recall_table, gain_table):
        print()
        _print_table(rows)


app.command("edits")(bench_edits.list_edits)
app.command("build")(bench_build.build_cases)
app.command("review")(bench_build.review_cases)
app.command("stats")(bench_build.show_statistics)
app.command("synth")(bench_build.write_synthetic_cases)


@contextmanager
def _open_benchmark(
    source: str, columns: list[str] | None, outputs: Sequence[Path | None], overwrite: bool
) -> Generator[list[Case]]:
    with common.open_cases(source, columns) as cases:
        for path in filter(None, outputs):
            check_writable(path, overwrite)
        yield cases


def _write_reports(
    results: Sequence[Result], settings: dict[str, Any], json_file: Path | None, html_file: Path | None
) -> None:
    from screenasr.bench.html_report import write_html_report
    from screenasr.bench.report import build_report, format_headline, format_table

    report = build_report(results, settings)
    if json_file:
        write_text(json_file, json.dumps(report, ensure_ascii=False, indent=1) + "\n")
    if html_file:
        write_html_report(html_file, report, results)
    skipped = [result for result in results if result.skipped]
    for result in skipped[:_MAX_PRINTED_SKIPS]:
        print_status(f"skipped {result.case.id}: {result.reason}")
    if len(skipped) > _MAX_PRINTED_SKIPS:
        print_status(f"and {len(skipped) - _MAX_PRINTED_SKIPS} more, which --json and --html list")
    print(format_headline(report["summary"]))
    if len(skipped) == len(results):
        raise CasesError("no case could be scored")
    _print_table(format_table(report["summary"]))


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            sanitize_terminal_text(
                "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            )
        )
