"""screenasr bench build, review, stats and synth: the commands that create and inspect cases."""

import secrets
import threading
import webbrowser
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from screenasr.cli import common
from screenasr.cli.common import check_writable, print_error, print_status, sanitize_terminal_text
from screenasr.cli.model_options import load_captioner, with_model_options
from screenasr.config import ModelConfig
from screenasr.errors import CasesError, MediaError, ModelError
from screenasr.utils.progress import create_progress_bar

if TYPE_CHECKING:
    from screenasr.bench.build.annotators import Annotators
    from screenasr.captioner import Captioner


@with_model_options
def build_cases(
    models: ModelConfig,
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")],
    subtitles: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="By default, a sidecar file or the embedded track."),
    ] = None,
    recognizer: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", description="An additional recognizer. By default, ctc and whisper."),
    ] = None,
    url: Annotated[
        str | None, typer.Option(description="The OpenAI-compatible endpoint of the next three options.")
    ] = None,
    llm: Annotated[
        str | None, typer.Option(metavar="NAME", description="Normalizes text and filters keywords.")
    ] = None,
    vision_model: Annotated[
        str | None, typer.Option(metavar="NAME", description="Selects frames and levels.")
    ] = None,
    image_model: Annotated[
        str | None, typer.Option(metavar="NAME", description="Generates a missing frame.")
    ] = None,
) -> None:
    """Build cases from videos and their subtitles. Rerun the command to resume."""
    from screenasr.bench.build.builder import CaseBuilder
    from screenasr.bench.build.case_store import CaseStore

    if subtitles and len(videos) > 1:
        raise CasesError("--subtitles requires a single video; use sidecar files for several")
    annotators, store = _create_annotators(url, llm, vision_model, image_model), CaseStore(output)
    check_writable(store.table_path, overwrite=True)
    models = replace(models, language=models.language or "en")
    primary = load_captioner(models)
    builder = CaseBuilder(
        output, [primary, *_load_additional_captioners(models, recognizer)], annotators, str(primary.language)
    )
    has_failed = False
    for video in videos:
        try:
            with create_progress_bar() as progress_bar:
                task = progress_bar.add_task(sanitize_terminal_text(video.name), total=None)
                for completed, total in builder.build_cases(video, subtitles):
                    progress_bar.update(task, completed=completed, total=total)
        except (CasesError, MediaError) as error:
            print_error(f"{video}: {error}")
            has_failed = True
    if builder.outcome_counts:
        print_status(
            "segments: "
            + ", ".join(f"{count} {outcome}" for outcome, count in builder.outcome_counts.most_common())
        )
        print_status(
            f"{store.table_path} has {len(store.read_rows())} cases; next: screenasr bench review {output}"
        )
    raise typer.Exit(int(has_failed))


def _create_annotators(url: str | None, *names: str | None) -> Annotators:
    from screenasr.bench.build.annotators import Annotators
    from screenasr.utils.openai_client import OpenAiClient

    if bool(url) != any(names):
        raise CasesError("--url must be set together with --llm, --vision-model or --image-model")
    return Annotators(*(OpenAiClient(url, name) if url and name else None for name in names))


def _load_additional_captioners(models: ModelConfig, model_names: list[str] | None) -> list[Captioner]:
    captioners = []
    for name in model_names or [name for name in ("ctc", "whisper") if name != models.model]:
        try:
            captioners.append(
                load_captioner(
                    ModelConfig(name, models.language, models.device, models.precision, no_scene=True)
                )
            )
        except ModelError as error:
            if model_names:
                raise
            print_status(f"continuing without {name}: {error}")
    return captioners


def review_cases(
    directory: Annotated[Path, typer.Argument(metavar="DIR", description="The output of `bench build`.")],
    port: Annotated[int, typer.Option(ge=0, le=65535, description="0 selects a free port.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", description="Only print the URL.")] = False,
) -> None:
    """Accept, correct or reject each case, on a local page."""
    import uvicorn

    from screenasr.bench.build.case_store import CaseStore
    from screenasr.bench.build.review import create_review_app
    from screenasr.server.access import create_listener
    from screenasr.server.settings import Settings

    settings = Settings(
        port=port, token=secrets.token_urlsafe()
    )  # Other local users can also connect to loopback.
    app, listener = create_review_app(CaseStore(directory), settings), create_listener(settings)
    url = f"http://{settings.host}:{listener.getsockname()[1]}/#{settings.token}"
    print_status(f"Each decision is saved immediately; Ctrl-C stops. Review at {url}")
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off")).run([listener])


def show_statistics(cases: common.Cases, column: common.Columns = None) -> None:
    """Print histograms of the cases' levels and durations."""
    from screenasr.bench.stats import format_statistics

    with common.open_cases(cases, column) as loaded_cases:
        for line in format_statistics(loaded_cases):
            print(sanitize_terminal_text(line))


def write_synthetic_cases(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR")] = Path("synth"),
    count: Annotated[int, typer.Option(ge=1, le=10_000, description="The number of cases per level.")] = 420,
    level: Annotated[
        list[str] | None,
        typer.Option(metavar="ETE|EVE|ISE", description="By default ETE, or with --photos all three."),
    ] = None,
    photos: Annotated[Path | None, typer.Option(metavar="DIR", description="Labelled photographs.")] = None,
    seed: Annotated[int, typer.Option(ge=0, le=2**31 - 1)] = 0,
    overwrite: common.Overwrite = False,
) -> None:
    """Generate synthetic cases, in a tuning split and a test split."""
    from screenasr.bench.cases import LEVELS
    from screenasr.bench.synthetic.generator import SPLITS, synthesize_cases
    from screenasr.bench.synthetic.photo_cases import load_photos

    levels = list(dict.fromkeys(map(str.upper, level or (LEVELS if photos else LEVELS[:1]))))
    if unknown := set(levels) - set(LEVELS):
        raise CasesError(f"unknown level {unknown.pop()}; the levels are {', '.join(LEVELS)}")
    case_ids = synthesize_cases(output, count, seed, levels, load_photos(photos) if photos else ())
    for split in SPLITS:
        check_writable(output / f"{split}.jsonl", overwrite)
    with create_progress_bar() as progress_bar:
        written_ids = list(progress_bar.track(case_ids, count * len(levels), description="Synthesizing"))
    print_status(f"wrote {len(written_ids)} cases; next: screenasr bench run {output / 'test.jsonl'}")
