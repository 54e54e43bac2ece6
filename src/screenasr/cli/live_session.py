"""Sends live sources to a client, and displays and saves its captions."""

import json
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from screenasr.cli.common import print_status, sanitize_terminal_text
from screenasr.errors import MediaError
from screenasr.media.sources import Microphone, Playback, ScreenCapture
from screenasr.server.serialization import convert_word
from screenasr.subtitles.formats import render
from screenasr.transcript import Caption, Transcript
from screenasr.utils.files import write_text
from screenasr_client import Client, ClientError, Error, Event, Final, Partial, Progress

_SAVE_INTERVAL_FACTOR = 20  # Times the last save's duration, which limits saving to 5% of the time.


def run_session(
    client: Client,
    audio_source: Playback | Microphone,
    frame_source: Playback | ScreenCapture | None,
    jsonl: bool,
    output: Path | None,
) -> None:
    stop_event = threading.Event()

    def send_audio() -> None:
        try:
            for block in audio_source.iter_audio(stop_event):
                client.send_audio(block)
        finally:
            stop_event.set()
            frame_future.exception()  # Waits, because no frame may be sent after the close.
            client.close()

    def send_frames() -> None:
        try:
            for image, timestamp in frame_source.iter_frames(stop_event) if frame_source else ():
                try:
                    client.send_frame(image, timestamp)
                except ClientError as error:
                    if error.code != "bad_frame":
                        raise
                    # A photograph on a 5K display can exceed the message size limit.
                    client.send_frame(image.reduce(2), timestamp)
        except MediaError as error:
            print_status(f"{error}; continuing with audio only")

    with ThreadPoolExecutor(2) as executor, client, _stop_on_signal(stop_event):
        for rejection in client.rejected:
            print_status(f"cannot use the term {rejection.term!r}: {rejection.reason}")
        if isinstance(audio_source, Playback):
            audio_source.start_clock()
        if jsonl:
            print(json.dumps({"type": "ready"}), flush=True)
        frame_future = executor.submit(send_frames)
        audio_future = executor.submit(send_audio)
        try:
            (_print_json_lines if jsonl else _display_captions)(
                _filter_captions(save_incrementally(client, output) if output else client)
            )
        finally:
            stop_event.set()
        audio_future.result()
        frame_future.result()
    if isinstance(audio_source, Microphone) and audio_source.overflow_count:
        print_status(f"the microphone's input buffer overflowed {audio_source.overflow_count} times")


@contextmanager
def _stop_on_signal(stop_event: threading.Event) -> Iterator[None]:
    """The first signal ends the audio and waits for the last finals. A second one exits immediately."""

    def handle_signal(*_: object) -> None:
        if stop_event.is_set():
            raise KeyboardInterrupt
        stop_event.set()

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def save_incrementally(events: Iterable[Event], path: Path) -> Iterator[Event]:
    """Passes `events` through, and rewrites the whole file so that it is always valid.

    A failed write is retried at the next event. On Windows it fails while a reader has the file open.
    """
    segments: list[Caption] = []
    duration, saved_count, next_save_at, has_warned = 0.0, 0, 0.0, False

    def render_transcript() -> str:
        return render(Transcript(tuple(segments), duration), path.suffix.lower().lstrip("."))

    try:
        for event in events:
            if isinstance(event, Final):
                segments.append(Caption(tuple(map(convert_word, event.words))))
            if isinstance(event, Final | Progress):
                duration = event.offset
            if saved_count < len(segments) and (started_at := time.monotonic()) >= next_save_at:
                try:
                    write_text(path, render_transcript())
                    saved_count = len(segments)
                except OSError as error:
                    if not has_warned:
                        print_status(f"cannot write {path}: {error.strerror}; retrying")
                    has_warned = True
                next_save_at = started_at + _SAVE_INTERVAL_FACTOR * (time.monotonic() - started_at)
            yield event
    finally:
        _write_with_fallback(path, render_transcript())


def _write_with_fallback(path: Path, text: str) -> None:
    """Falls back to an unused name if `path` is locked, because a live session cannot be repeated."""
    try:
        write_text(path, text)
    except PermissionError as error:
        numbered_paths = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
        write_text(fallback_path := next(each for each in numbered_paths if not each.exists()), text)
        print_status(f"cannot write {path}: {error.strerror}; wrote {fallback_path} instead")


def _filter_captions(events: Iterable[Event]) -> Iterator[Partial | Final]:
    shedding = "nothing"
    for event in events:
        if isinstance(event, Partial | Final):
            yield event
        elif isinstance(event, Error):
            print_status(event.message)
        elif isinstance(event, Progress) and event.shedding != shedding:
            shedding = event.shedding
            print_status(f"the server is {event.lag:.1f} s behind, and is shedding {shedding}")


def _print_json_lines(captions: Iterable[Partial | Final]) -> None:
    for caption in captions:
        print(json.dumps(caption.model_dump(include={"type", "text", "start", "end"})), flush=True)


def _display_captions(captions: Iterable[Partial | Final]) -> None:
    console = Console(soft_wrap=not Console().is_terminal)
    with Live(console=console, auto_refresh=False, transient=True) as live_display:
        for caption in captions:
            stable_count = caption.stable if isinstance(caption, Partial) else len(caption.words)
            text = Text(" ").join(
                Text(
                    sanitize_terminal_text(word.text),
                    "dim" if index >= stable_count else "bold cyan" if word.source else "",
                )
                for index, word in enumerate(caption.words)
            )
            live_display.update(text if isinstance(caption, Partial) else "", refresh=True)
            if isinstance(caption, Final):
                console.print(text)
