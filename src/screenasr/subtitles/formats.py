"""Renders a transcript as SRT, WebVTT, text or JSON."""

import html
import json
import re
from collections.abc import Callable

from screenasr.errors import ScreenASRError
from screenasr.subtitles.cues import Cue, make_cues
from screenasr.transcript import Transcript
from screenasr.utils.units import Seconds

# SRT has no escapes. A zero-width word joiner stops players from parsing text as markup or timestamps.
_SRT_MARKUP = re.compile(r"<(?=/?(?:[bius]|br|font)\b[^<>]*>)|\{(?=\\)|(?<=\d )--(?=> \d)", re.IGNORECASE)


def _format_timestamp(time: Seconds, decimal_separator: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours:02}:{minutes:02}:{seconds % 60:02}{decimal_separator}{milliseconds:03}"


def _format_cue(cue: Cue, decimal_separator: str, escape: Callable[[str], str]) -> str:
    start, end = (_format_timestamp(time, decimal_separator) for time in (cue.start, cue.end))
    return f"{start} --> {end}\n" + escape("\n".join(cue.lines)) + "\n\n"


def _render_srt(transcript: Transcript) -> str:
    return "".join(
        f"{number}\n" + _format_cue(cue, ",", lambda text: _SRT_MARKUP.sub("\\g<0>\u2060", text))
        for number, cue in enumerate(make_cues(transcript.words), 1)
    )


def _render_vtt(transcript: Transcript) -> str:
    cues = make_cues(transcript.words)
    return "WEBVTT\n\n" + "".join(
        _format_cue(cue, ".", lambda text: html.escape(text, quote=False)) for cue in cues
    )


def _render_text(transcript: Transcript) -> str:
    return "".join(f"{segment.text}\n" for segment in transcript.segments)


def _render_json(transcript: Transcript) -> str:
    # Imported here so that `--help`, which needs FORMATS, does not import pydantic.
    from screenasr.subtitles.json_transcript import serialize_transcript

    return json.dumps(serialize_transcript(transcript), ensure_ascii=False, indent=1) + "\n"


FORMATS = {"srt": _render_srt, "vtt": _render_vtt, "txt": _render_text, "json": _render_json}


def render(transcript: Transcript, format: str = "srt") -> str:
    if format not in FORMATS:
        raise ScreenASRError(f"unknown format {format!r}; use {', '.join(FORMATS)}")
    return FORMATS[format](transcript)
