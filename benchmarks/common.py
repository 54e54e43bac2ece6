"""Shared by the benchmarks: argument parsing, word error rates, timing and peer systems."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from screenasr.asr.whisper import convert_whisper_model
from screenasr.bench.cases import load_cases
from screenasr.bench.scoring import score_hypothesis
from screenasr.media.recording import Recording


def create_parser(description):
    argument_parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    argument_parser.add_argument(
        "data", type=Path, help="the evaluation data; docs/benchmarks.md gives its layout"
    )
    return argument_parser


def read_cases(*tables):
    with tempfile.TemporaryDirectory() as media_directory:
        return [case for table in tables for case in load_cases(str(table), Path(media_directory))]


def read_audio(path):
    return Recording(path).read_audio()


def compute_wer(references, hypotheses):
    scores = [
        score_hypothesis(reference, hypothesis, None, ())
        for reference, hypothesis in zip(references, hypotheses, strict=True)
    ]
    return 100 * sum(score.error_count for score in scores) / sum(score.word_count for score in scores)


def time_call(function, *arguments, **options):
    start_time = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start_time


def read_process_usage(pid):
    """Returns the process's CPU seconds and resident MB. Linux only."""
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / 100, int(fields[23]) * 4096 / 1e6


@contextmanager
def run_server():
    command = [sys.executable, "-m", "screenasr", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, next(line for line in server.stderr if line.startswith("Listening")).split()[-1]
        finally:
            server.terminate()


def get_whisper_directory():
    return str(convert_whisper_model("small"))


def load_whisper():
    import torch
    from faster_whisper import WhisperModel

    model = WhisperModel(
        get_whisper_directory(), "cpu", compute_type="int8", cpu_threads=torch.get_num_threads()
    )

    def transcribe(audio, **options):
        return " ".join(
            segment.text.strip() for segment in model.transcribe(audio, language="en", **options)[0]
        )

    return transcribe
