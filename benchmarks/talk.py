"""A whole screen recording: screenasr with and without the screen, versus faster-whisper on its audio."""

from collections import Counter

from common import compute_wer, create_parser, load_whisper, read_audio, time_call
from screenasr import Captioner
from screenasr.bench.scoring import find_false_insertions


def main():
    talk = create_parser(__doc__).parse_args().data / "talks/gauge-talk.mp4"
    reference = talk.with_suffix(".txt").read_text()
    captioner, load_seconds = time_call(Captioner)
    whisper, whisper_load_seconds = time_call(load_whisper)
    print(f"load: screenasr {load_seconds:.1f} s, faster-whisper {whisper_load_seconds:.1f} s")
    systems = {
        "screenasr, audio alone": lambda: captioner.caption(talk, screen=False).text,
        "screenasr, with the screen": lambda: captioner.caption(talk).text,
        "faster-whisper small int8": lambda: whisper(read_audio(talk)),
        "the same, greedy, with VAD": lambda: whisper(read_audio(talk), beam_size=1, vad_filter=True),
    }
    duration, texts = len(read_audio(talk)) / 16_000, []
    for name, transcribe in systems.items():
        text, seconds = time_call(transcribe)
        texts.append(text)
        wer = compute_wer([reference], [text])
        print(f"{name:28} {seconds:6.1f} s {duration / seconds:5.1f}x  WER {wer:.2f}")
    baseline_words, biased_words = (Counter(word.strip(".,?") for word in text.split()) for text in texts[:2])
    print("the screen wrote:", dict(biased_words - baseline_words))
    print("not in the script:", find_false_insertions(reference, *texts[:2]))


if __name__ == "__main__":
    main()
