"""Reads the words of a video's subtitles. Timestamps are ignored, since real files have inaccurate ones."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import langcodes
from av.subtitles.subtitle import AssSubtitle

from screenasr.errors import CasesError
from screenasr.media.container import open_container, read_packets
from screenasr.utils.files import read_text

_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".sbv", ".txt")  # In order of preference.
_MAX_SUBTITLE_BYTES = 20_000_000
_TIMESTAMP = r"\d+(?: ?[:.,;] ?\d+){1,3}"
_TIMING_LINE = re.compile(
    rf"^[ \t]*(?:{_TIMESTAMP}[ \t]*[-–—]+ ?>[ \t]*\d.*|\d+:\d+:[\d.]+,\d+:\d+:[\d.]+ *)$", re.M
)
_ASS_LINE = re.compile(r"^Dialogue:(?:[^,\n]*,){9}(.*)", re.M)
_VTT_METADATA_BLOCK = re.compile(r"(?<=\n\n)(?:NOTE|STYLE|REGION)\b.*(?:\n.+)*")
_MARKUP = re.compile(r"</?(?:[biucv]|font|lang|ruby|rt|\d+:)\b[^<>]*>|\{\\[^{}]*\}|\u2060", re.I)
_NON_SPEECH = re.compile(r"\[[^\[\]]*\]|[♪♫][^♪♫]*[♪♫]?|^\s*(?:>+|[-–])?\s*(?:[A-Z][A-Z .]{1,20}\d?:\s)?")


def read_subtitle_words(video: Path, subtitles: Path | None, language: str) -> list[str]:
    """Reads `subtitles`, else a sidecar file of `video`, else its embedded subtitle track."""
    path = subtitles or _find_sidecar_file(video, language)
    cues = (
        _parse_cues(read_text(path, _MAX_SUBTITLE_BYTES, CasesError))
        if path
        else _read_embedded_cues(video, language)
    )
    if not (words := [word for line in _extract_spoken_lines(cues) for word in line.split()]):
        message = f"no subtitles in '{language}' in the video or a sidecar file; set --subtitles"
        raise CasesError(f"{path} contains no words" if path else message)
    return words


def _find_sidecar_file(video: Path, language: str) -> Path | None:
    name_pattern = re.compile(rf"(?:{re.escape(video.stem)}|{re.escape(video.name)})(?:\.(.+))?")
    candidates = [
        path
        for path in sorted(video.parent.iterdir())
        if path.suffix.lower() in _SUFFIXES
        and (match := name_pattern.fullmatch(path.stem))
        and _matches_language(match[1], language)
    ]
    return min(candidates, key=lambda path: _SUFFIXES.index(path.suffix.lower()), default=None)


def _matches_language(tag: str | None, language: str) -> bool:
    return not tag or (langcodes.tag_is_valid(tag) and langcodes.get(tag).language in (language, None))


def _read_embedded_cues(video: Path, language: str) -> Iterator[str]:
    with open_container(video) as container:
        for track in container.streams.subtitles:
            if track.cctx and _matches_language(track.language, language):
                for packet in read_packets(container, track):
                    parts = (part for part in packet.decode() if isinstance(part, AssSubtitle))
                    yield from (part.dialogue.decode(errors="replace") for part in parts)
                return


def _parse_cues(text: str) -> list[str]:
    text = "\n".join(text.splitlines())
    if dialogue := _ASS_LINE.findall(text):
        return [re.sub(r"\\[Nnh]", "\n", line) for line in dialogue]
    is_vtt = text.startswith("WEBVTT")
    header, *cues = _TIMING_LINE.split(_VTT_METADATA_BLOCK.sub("", text) if is_vtt else text)
    if not cues:  # Plain text without timestamps.
        return [text]
    if is_vtt or re.search(r"^\d+\s*\Z", header, re.M):  # Each text ends with the next cue's identifier.
        identifier_pattern = re.compile(r"(?<=\n\n).+\n\Z" if is_vtt else r"^ *\d+\s*\Z", re.M)
        cues[:-1] = [identifier_pattern.sub("", cue) for cue in cues[:-1]]
    return cues


def _extract_spoken_lines(cues: Iterable[str]) -> Iterator[str]:
    previous_line = None
    for cue in cues:
        plain_lines = html.unescape(_MARKUP.sub("", cue)).splitlines()
        if lines := [speech for line in plain_lines if (speech := _NON_SPEECH.sub(" ", line).strip())]:
            yield from lines[lines[0] == previous_line :]  # Roll-up captions repeat each line.
            previous_line = lines[-1]
