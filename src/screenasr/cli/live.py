"""screenasr live"""

import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from screenasr.cli import common
from screenasr.cli.model_options import load_captioner, with_model_options
from screenasr.config import ModelConfig
from screenasr.errors import MediaError, ScreenASRError
from screenasr.subtitles.formats import FORMATS
from screenasr.terms.parser import read_terms

_REGION_METAVAR = "X,Y,W,H"


@with_model_options
def caption_live(
    models: ModelConfig,
    server: Annotated[
        str | None, typer.Option(metavar="URL", description="By default, an embedded server is started.")
    ] = None,
    input: Annotated[
        Path | None, typer.Option(metavar="FILE", description="Play a recording in real time.")
    ] = None,
    format: Annotated[
        Literal["text", "jsonl"], typer.Option(description="The format of standard output.")
    ] = "text",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", description="Save .srt, .vtt, .txt or .json incrementally."),
    ] = None,
    terms: common.TermsFile = None,
    microphone: Annotated[
        str | None, typer.Option(metavar="NAME|N", description="By default, the system's input device.")
    ] = None,
    monitor: Annotated[int, typer.Option(description="The monitor's index, from 1.")] = 1,
    region: Annotated[
        str | None,
        typer.Option(metavar=_REGION_METAVAR, description="Capture only this region of the monitor."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar=_REGION_METAVAR, description="Mask this region of the capture."),
    ] = None,
    no_screen: common.NoScreen = False,
    audio_track: common.AudioTrack = None,
    overwrite: common.Overwrite = False,
    token: common.Token = None,
) -> None:
    """Caption the microphone and the screen, or a recording in real time. Ctrl-C stops."""
    from pydantic import ValidationError

    from screenasr.cli.live_session import run_session
    from screenasr.media.recording import Recording
    from screenasr.media.sources import Microphone, Playback, ScreenCapture
    from screenasr_client import Client, ClientError, Term, protocol

    if server and models != ModelConfig(language=models.language):
        raise ScreenASRError("with --server, the model's options belong to `screenasr serve`")
    if input and (region or microphone or monitor != 1):
        raise ScreenASRError("--region, --monitor and --microphone do not apply to --input")
    if output:
        if output.suffix.lower().lstrip(".") not in FORMATS:
            raise ScreenASRError(f"{output} must end in .{', .'.join(FORMATS)}")
        common.check_writable(output, overwrite)
    ignored_regions = [_parse_region(text) for text in ignore or ()]
    user_terms = read_terms(terms) if terms else []
    if len(user_terms) > protocol.MAX_TERMS:
        raise ScreenASRError(f"a live stream takes at most {protocol.MAX_TERMS:,} terms")
    try:
        recording = Recording(input, audio_track) if input else None
    except MediaError as error:
        raise MediaError(f"{input}: {error}") from error
    audio_source = Playback(recording) if recording else Microphone(microphone)
    frame_source: Playback | ScreenCapture | None
    if no_screen:
        frame_source = None
    elif isinstance(audio_source, Playback):
        frame_source = audio_source
    else:
        frame_source = ScreenCapture(monitor, _parse_region(region) if region else None, ignored_regions)

    with ExitStack() as stack:
        if not server:
            from screenasr.server.runner import run_embedded_server
            from screenasr.server.settings import Settings
            from screenasr.server.workers.vision import OCR_THREAD_COUNT

            captioner = load_captioner(models, OCR_THREAD_COUNT)
            token = secrets.token_urlsafe()  # Other local users can connect to loopback.
            server = stack.enter_context(run_embedded_server(captioner, Settings(port=0, token=token))).url
        try:
            client = Client(
                server,
                ignore=ignored_regions if recording else (),  # ScreenCapture masks its own frames.
                token=token,
                sample_rate=audio_source.sample_rate,
                encoding="f32le",
                language=models.language,
                terms=[Term(text=term.text, weight=term.weight, spoken=term.spoken) for term in user_terms],
            )
            run_session(client, audio_source, frame_source, format == "jsonl", output)
        except ClientError as error:
            raise ScreenASRError(str(error)) from error
        except ValidationError as error:
            first_error = error.errors()[0]
            raise ScreenASRError(f"{first_error['loc'][0]}: {first_error['msg']}") from error
    for note in recording.notes if recording else ():
        common.print_status(f"{input}: {note}")


def _parse_region(text: str) -> tuple[int, int, int, int]:
    numbers = [int(part) for part in text.split(",") if part.strip().isdecimal()]
    if len(numbers) != 4 or text.count(",") != 3 or not min(numbers[2:]):
        raise ScreenASRError(
            f"{text!r} is not a region; specify left, top, width and height, as in 0,0,1280,720"
        )
    return numbers[0], numbers[1], numbers[2], numbers[3]
