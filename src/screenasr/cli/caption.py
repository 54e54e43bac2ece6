"""screenasr caption"""

import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from screenasr.cli import common
from screenasr.cli.common import check_writable, print_error, print_status, sanitize_terminal_text
from screenasr.cli.model_options import load_captioner, with_model_options
from screenasr.config import ModelConfig
from screenasr.errors import MediaError, ModelError, ScreenASRError, TermsError
from screenasr.subtitles.formats import FORMATS, render
from screenasr.terms.parser import read_terms
from screenasr.terms.term import Term
from screenasr.transcript import Transcript
from screenasr.utils.files import write_text
from screenasr.utils.parallel import map_in_threads
from screenasr.utils.progress import create_progress_bar

if TYPE_CHECKING:
    from screenasr.captioner import Captioner


@with_model_options
def caption_recordings(
    models: ModelConfig,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", description="Video or audio files, or directories.")
    ],
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PATH|DIR|-", description="By default, next to each input."),
    ] = None,
    format: Annotated[
        Literal["srt", "vtt", "txt", "json"] | None,
        typer.Option(description="By default, the output's suffix, or srt."),
    ] = None,
    terms: common.TermsFile = None,
    no_screen: common.NoScreen = False,
    audio_track: common.AudioTrack = None,
    overwrite: common.Overwrite = False,
    ray: common.Ray = None,
) -> None:
    """Caption recordings."""
    suffix = Path(output or "").suffix.lower().lstrip(".")
    output_format = format or (suffix if suffix in FORMATS else "srt")
    user_terms = read_terms(terms) if terms else []
    jobs = _plan_jobs(inputs, output, output_format)
    cluster = None
    if ray:
        from screenasr.cluster import Cluster

        cluster = Cluster(ray, models)

    @cache
    def load_models() -> tuple[Captioner, list[Term]]:
        from screenasr.terms.variants import validate_terms

        captioner = load_captioner(models)
        valid_terms, rejected = validate_terms(user_terms, captioner.backend.vocabulary.alphabet)
        for rejection in rejected:
            print_status(rejection)
        return captioner, valid_terms

    def transcribe_file(source: Path, label: str) -> Transcript:
        from screenasr.media.recording import Recording

        if cluster:
            return cluster.caption_file(source, user_terms, not no_screen, audio_track)
        recording = Recording(source, audio_track)  # Rejects an invalid file before any model is loaded.
        captioner, valid_terms = load_models()
        with create_progress_bar() as progress_bar:
            task = progress_bar.add_task(sanitize_terminal_text(label), total=recording.duration)
            return captioner.caption(
                recording,
                terms=valid_terms,
                screen=not no_screen,
                progress=lambda completed, _: progress_bar.update(task, completed=completed),
            )

    def run_job(numbered_job: tuple[int, tuple[Path, Path | None]]) -> Transcript | Exception:
        number, (source, target) = numbered_job
        try:
            if source.is_dir():
                raise MediaError("contains no audio or video files")
            if target and source.exists():
                _check_target(target, source, overwrite)
            transcript = transcribe_file(source, f"{number}/{len(jobs)} {source.name}")
            if target:  # Written here, so that a slow earlier file cannot delay or lose this output.
                _write_output(render(transcript, output_format), target, overwrite)
        except ModelError, TermsError:
            raise
        except (ScreenASRError, OSError) as error:
            return error
        return transcript

    has_failed = False
    outcomes = map_in_threads(run_job, enumerate(jobs, 1), cluster.max_concurrent_tasks if cluster else 1)
    for (source, target), outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, Exception):
            print_error(f"{source}: {outcome}")
            has_failed = True
            continue
        for note in outcome.notes:
            print_status(f"{source}: {note}")
        if not target:
            sys.stdout.buffer.write(render(outcome, output_format).encode())
            sys.stdout.flush()
    raise typer.Exit(int(has_failed))


def _check_target(target: Path, source: Path, overwrite: bool) -> None:
    if target.exists() and target.samefile(source):
        raise ScreenASRError("the output would replace the recording itself")
    check_writable(target, overwrite)


def _write_output(text: str, target: Path, overwrite: bool) -> None:
    check_writable(target, overwrite)  # The file may have been created during a long job.
    write_text(target, text)
    print_status(f"wrote {target}")


def _plan_jobs(inputs: list[Path], output: str | None, format: str) -> list[tuple[Path, Path | None]]:
    """Returns each input file with its output path. None means standard output."""
    relative_paths = common.find_recordings(inputs)
    if output == "-":
        if len(relative_paths) > 1 and format != "txt":
            raise ScreenASRError(f"standard output takes one recording's {format}; set -o to a directory")
        return [(source, None) for source in relative_paths]
    if output and not Path(output).is_dir() and not output.endswith(("/", "\\")):
        if len(relative_paths) == 1 and not inputs[0].is_dir():
            return [(inputs[0], Path(output))]
        if Path(output).suffix.lstrip(".") in FORMATS:
            raise ScreenASRError(f"{output} is one file, but there are several inputs; set -o to a directory")
    base_paths = {
        source: Path(output) / relative_path if output else source.parent / relative_path.name
        for source, relative_path in relative_paths.items()
    }
    stem_counts = Counter(base_path.with_suffix("") for base_path in base_paths.values())
    # talk.mp4 and talk.wav cannot both have talk.srt.
    targets = {
        source: Path(f"{base_path}.{format}")
        if stem_counts[base_path.with_suffix("")] > 1
        else base_path.with_suffix(f".{format}")
        for source, base_path in base_paths.items()
    }
    if collisions := [target for target, count in Counter(targets.values()).items() if count > 1]:
        raise ScreenASRError(f"two inputs would both be written to {collisions[0]}")
    return list(targets.items())
