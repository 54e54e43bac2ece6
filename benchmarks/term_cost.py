"""The recognition time that long term lists add, and the time to activate a new screen's terms."""

import random
from statistics import median

from common import create_parser, read_audio, read_cases, time_call
from screenasr import Captioner
from screenasr.biasing.scorer import load_scorer
from screenasr.biasing.trie import TermTrie
from screenasr.terms.history import TermHistory
from screenasr.terms.term import OCR, Term
from screenasr.text.lexicon import get_lexicon


def activate_terms(history, terms, vocabulary):
    history.observe_terms(terms, 0)
    TermTrie(history.get_terms(0, 1), vocabulary, get_lexicon("en"), load_scorer("text")).get_arcs(
        "", opens_word=True
    )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--model", default="tdt")
    arguments = parser.parse_args()
    captioner = Captioner(arguments.model)
    captioner.warm_up()
    words = (arguments.data / "librispeech/distractors.txt").read_text().split()
    random.Random(0).shuffle(words)

    screens = [
        [Term(word, source=OCR) for word in words[-start - 500 :][:500]] for start in range(0, 4500, 500)
    ]
    for state in ("never seen", "seen before"):
        seconds = [
            time_call(activate_terms, TermHistory(), terms, captioner.backend.vocabulary)[1]
            for terms in screens
        ]
        print(f"swap in 500 terms, {state}: median {1000 * median(seconds):.1f} ms")

    streams = {size: captioner.stream(live=False) for size in (0, 100, 1000, 10_000)}
    setup_seconds = {size: time_call(stream.set_terms, words[:size])[1] for size, stream in streams.items()}
    total_seconds = dict.fromkeys(streams, 0.0)
    for case in read_cases(arguments.data / "librispeech/test-clean.jsonl")[::3]:
        audio = read_audio(case.audio)
        for size in random.sample(list(streams), len(streams)):
            total_seconds[size] += time_call(lambda s=streams[size], a=audio: s.push_audio(a) + s.flush())[1]
    for size, seconds in total_seconds.items():
        print(
            f"{size:6} terms: {seconds:.1f} s ({seconds / total_seconds[0] - 1:+.0%}), "
            f"set in {setup_seconds[size]:.2f} s"
        )


if __name__ == "__main__":
    main()
