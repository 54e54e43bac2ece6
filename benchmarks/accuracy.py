"""Gains and harms of context: real and synthetic cases, mismatched frames, and LibriSpeech biasing lists."""

import random
from dataclasses import replace
from pathlib import Path

from common import create_parser, load_whisper, read_audio, read_cases, time_call
from screenasr import Captioner
from screenasr.bench.journal import Journal
from screenasr.bench.metrics import AUDIO, CONTEXT, Result, summarize_results
from screenasr.bench.report import format_table
from screenasr.bench.runner import BenchmarkRunner, pick_mismatched_context
from screenasr.bench.synthetic.drawing import draw_editor
from screenasr.bench.systems import CaseContext, LocalSystem
from screenasr.media.images import load_frame_image
from screenasr.pipeline import stream_state
from screenasr.utils.files import get_cache_directory
from screenasr.vision.ocr.incremental import IncrementalOcr


def draw_editor_frames(count):
    """Draws dense 1080p editor frames of the standard library's source."""
    directory = get_cache_directory() / "editors"
    directory.mkdir(parents=True, exist_ok=True)
    sources = [
        path for path in sorted(Path(random.__file__).parent.glob("*.py")) if path.stat().st_size > 30_000
    ]
    for source in random.Random(0).sample(sources, count):
        lines = [line for line in source.read_text("utf-8").splitlines() if line.strip()][150:196]
        draw_editor(source.name, lines, size=(1920, 1080), text_size=15).save(
            directory / f"{source.stem}.png"
        )
        yield directory / f"{source.stem}.png"


def load_case_sets(data, synthetic_directory):
    clips = read_cases(data / "talks/clips.jsonl")
    frames = [CaseContext(clip.frame) for clip in clips]
    dense_frames = [*draw_editor_frames(9), *sorted((data / "screenshots").glob("*.[pj]*g"))]
    librispeech_cases = read_cases(data / "librispeech/test-clean.jsonl")
    distractors, rng = (data / "librispeech/distractors.txt").read_text().split(), random.Random(0)
    return {
        "cases": read_cases(data / "talks/cases.jsonl"),
        "synthetic": read_cases(synthetic_directory / "test.jsonl"),
        "own-frame": clips,
        "wrong-frame": [
            replace(clip, frame=pick_mismatched_context(frames, index).frame)
            for index, clip in enumerate(clips)
        ],
        "dense-frame": [
            replace(clip, frame=dense_frames[index % len(dense_frames)]) for index, clip in enumerate(clips)
        ],
        "lists": librispeech_cases,
        "lists-other": read_cases(data / "librispeech/test-other.jsonl"),
        "lists-2000": [
            replace(case, terms=(*case.terms, *rng.sample(distractors, 1900))) for case in librispeech_cases
        ],
    }


def evaluate_whisper(captioner, cases):
    """Runs faster-whisper with its defaults, and with the OCR text as hotwords."""
    whisper = load_whisper()

    def transcribe_with_frame(audio, frame):
        lines = IncrementalOcr(captioner.ocr).read_frame(load_frame_image(frame).grey, 0) or []
        return whisper(audio, hotwords=" ".join(line.text for line in lines))

    for case in cases:
        audio = read_audio(case.audio)
        runs = {
            AUDIO: time_call(whisper, audio),
            CONTEXT: time_call(transcribe_with_frame, audio, case.frame),
        }
        texts, seconds = ({name: run[part] for name, run in runs.items()} for part in (0, 1))
        yield Result(case, texts, seconds, len(audio) / 16_000)


def print_results(title, results):
    rows = format_table(summarize_results(list(results)))
    print(f"\n{title}")
    for row in [rows[0], *rows[-2:]]:
        print(" | ".join(row[1:]), flush=True)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("synth", type=Path, help="the output of `screenasr bench synth`")
    parser.add_argument("--model", default="tdt")
    parser.add_argument("--sets", nargs="+", help="by default, all")
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--peer", action="store_true", help="also run faster-whisper on the real cases")
    arguments = parser.parse_args()
    # Finals do not depend on partials, which would take most of the time.
    stream_state.PARTIAL_INTERVAL = None
    captioner, journal = Captioner(arguments.model), Journal(None)
    for name, cases in load_case_sets(arguments.data, arguments.synth).items():
        if name in (arguments.sets or [name]):
            print_results(
                name, BenchmarkRunner(LocalSystem(captioner, arguments.live)).run_cases(cases, journal)
            )
            if arguments.peer and name == "cases":
                print_results("cases, faster-whisper small int8", evaluate_whisper(captioner, cases))


if __name__ == "__main__":
    main()
