"""Times every feature through every interface, on inputs that were not used for tuning."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import screencasts
from common import create_parser, read_cases, time_call
from routes import compare_routes
from screenasr import Captioner
from screenasr.bench.synthetic.voices import write_wav
from screenasr.media.recording import Recording
from screenasr.terms.extraction import extract_terms
from screenasr.text.lexicon import get_lexicon, normalize_key
from screenasr.text.text_line import split_lines
from screenasr.vision.ocr.cache import LineCache

SCREENS = [
    ("slides", 1080, 30, 120),
    ("terminal", 1080, 30, 120),
    ("editor", 1080, 30, 120),
    ("motion", 720, 30, 60),
    ("slides", 2160, 60, 30),
    ("editor", 2160, 60, 30),
]


def time_command(*arguments):
    command = [sys.executable, "-m", "screenasr", *map(str, arguments)]
    return time_call(subprocess.run, command, check=True, capture_output=True)[1]


def time_screens(data, _):
    captioner = Captioner()
    captioner.warm_up()
    for spec in SCREENS:
        path = screencasts.get_screencast(data, *spec)
        captioner.caption(
            path, screen=False
        )  # A warm-up, so that neither timed run includes new input shapes.
        audio_seconds, screen_seconds = (
            time_call(captioner.caption, path, screen=screen)[1] for screen in (False, True)
        )
        print(
            f"{path.stem:24} audio {audio_seconds:5.1f} s, with the screen {screen_seconds:5.1f} s: "
            f"{screen_seconds / audio_seconds:.2f}x",
            flush=True,
        )


def measure_term_recall(data, _):
    """Counts the true terms found in 30 s, versus those found by full OCR of every second."""
    captioner, lexicon = Captioner(scene=False), get_lexicon("en")
    for spec in SCREENS[1:3]:
        stream, full_ocr_terms = captioner.stream(live=False), []
        for frame in Recording(screencasts.get_screencast(data, *spec)).iter_frames():
            if frame.time < 30:
                stream.push_frame(frame.image, frame.time)
                full_ocr_terms += extract_terms(
                    captioner.ocr.read_lines(frame.image.grey, LineCache()), lexicon
                )
        source = [
            *screencasts.read_source_lines("argparse.py")[:320],
            *screencasts.read_source_lines("tarfile.py")[:200],
        ]
        true_terms = {
            normalize_key(term.text)
            for term in extract_terms(split_lines("\n".join(source)), lexicon)
            if " " not in term.text
        }
        incremental_count, full_count = (
            len(true_terms & {normalize_key(term.text) for term in terms})
            for terms in (stream.active_terms, full_ocr_terms)
        )
        print(
            f"{spec[0]:10} {incremental_count} true terms, of {full_count} by full OCR: "
            f"{incremental_count / full_count:.1%}",
            flush=True,
        )


def time_models(data, directory):
    write_wav(path := directory / "speech.wav", screencasts.load_speech(data, 120))
    distractors = (data / "librispeech/distractors.txt").read_text().split()
    for name in ("tdt", "ctc"):
        captioner = Captioner(name)
        captioner.caption(path)
        times = {
            count: time_call(captioner.caption, path, terms=random.Random(count).sample(distractors, count))[
                1
            ]
            for count in (0, 100, 10_000)
        }
        print(
            name,
            ", ".join(f"{count} terms {120 / seconds:.0f}x" for count, seconds in times.items()),
            flush=True,
        )


def time_commands(data, directory):
    audio = screencasts.load_speech(data, 1500)
    (directory / "clips").mkdir()
    for index in range(500):
        write_wav(directory / f"clips/{index}.wav", audio[index * 48_000 : (index + 1) * 48_000])
    video = screencasts.get_screencast(data, "slides", 1080, 30, 3)
    print(f"--help {min(time_command('--help') for _ in range(3)):.2f} s")
    print(f"a 3 s clip {time_command('caption', directory / 'clips/0.wav', '-o', '-'):.1f} s")
    print(f"a 3 s video {time_command('caption', video, '-o', '-'):.1f} s")
    print(f"500 clips of 3 s {time_command('caption', directory / 'clips', '-o', directory / 'out/'):.1f} s")
    print(f"bench run, 40 cases {time_command('bench', 'run', data / 'talks/cases.jsonl'):.1f} s", flush=True)


def time_build(data, directory):
    talk = data / "talks/gauge-talk.mp4"
    seconds = time_command(
        "bench", "build", talk, "--subtitles", talk.with_suffix(".txt"), "-o", directory / "set"
    )
    print(f"bench build, 11.7 min: {seconds:.0f} s, {len(read_cases(directory / 'set'))} cases", flush=True)


def measure_footprint(data, _):
    """Runs footprint.py: the talk, and the talk repeated to 2 h."""
    subprocess.run([sys.executable, Path(__file__).with_name("footprint.py"), data], check=True)


PARTS = {
    "screens": time_screens,
    "term_recall": measure_term_recall,
    "models": time_models,
    "commands": time_commands,
    "compare_routes": compare_routes,
    "build": time_build,
    "footprint": measure_footprint,
}


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for name in arguments.parts:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            PARTS[name](arguments.data, Path(directory))


if __name__ == "__main__":
    main()
