"""Writes a report as a self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av
import jinja2

from screenasr.bench import paper
from screenasr.bench.metrics import Result
from screenasr.bench.report import format_headline, format_table
from screenasr.bench.scoring import diff_words
from screenasr.errors import MediaError
from screenasr.media.images import decode_image
from screenasr.media.recording import Recording
from screenasr.utils.files import write_atomically
from screenasr.utils.units import SAMPLE_RATE

_THUMBNAIL_SIZE = (800, 800)


def write_html_report(path: Path, report: dict[str, Any], results: Sequence[Result]) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "data"), autoescape=True)
    chunks = environment.get_template("report.html").generate(
        report=report,
        results=results,
        headline=format_headline(report["summary"]),
        table=format_table(report["summary"]),
        paper=paper.compute_family_gains(),
        same_data=paper.DATASET_ID.lower() in report["settings"]["cases"].lower().replace("--", "/"),
        word_diff=diff_words,
        frame_url=_encode_frame_url,
        audio_url=_encode_audio_url,
    )
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
        file.writelines(chunks)


def _encode_data_url(media_type: str, data: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data.getvalue()).decode()}"


def _encode_frame_url(path: Path) -> str | None:
    try:
        image = decode_image(path).convert("RGB")
    except MediaError:
        return None
    image.thumbnail(_THUMBNAIL_SIZE)
    image.save(data := io.BytesIO(), "JPEG", quality=65)
    return _encode_data_url("image/jpeg", data)


def _encode_audio_url(path: Path) -> str | None:
    """Encodes as MP3, which every browser plays, at 4 kB per second."""
    try:
        with av.open(data := io.BytesIO(), "w", "mp3") as container:
            stream = container.add_stream("libmp3lame", SAMPLE_RATE, layout="mono", bit_rate=32_000)
            assert isinstance(stream, av.AudioStream)
            for block in Recording(path).iter_audio_blocks(10.0):
                frame = av.AudioFrame.from_ndarray(block[None], "fltp", "mono")
                frame.sample_rate = SAMPLE_RATE
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
    except MediaError:
        return None
    return _encode_data_url("audio/mpeg", data)
