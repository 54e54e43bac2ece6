"""Text histograms of the levels and durations of cases."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from statistics import median

from screenasr.bench.cases import LEVELS, Case
from screenasr.errors import MediaError
from screenasr.media.recording import Recording
from screenasr.utils.units import SAMPLE_RATE

_BIN_SECONDS = 5
_BIN_COUNT = 7
_MAX_BAR_CHARACTERS = 40


def format_statistics(cases: Sequence[Case]) -> Iterator[str]:
    durations, levels = [], Counter(dict.fromkeys(LEVELS, 0))
    for case in cases:
        with suppress(MediaError):
            if case.audio:
                recording = Recording(case.audio)
                durations.append(recording.duration or len(recording.read_audio()) / SAMPLE_RATE)
                levels[case.level or "none"] += 1
    yield f"{len(durations)} cases, and {len(cases) - len(durations)} that cannot be read"
    if not durations:
        return
    yield f"{sum(durations) / 60:.1f} min in total; the median is {median(durations):.1f} s"
    yield from _format_histogram("Level", levels)
    bins = Counter(min(int(duration // _BIN_SECONDS), _BIN_COUNT - 1) for duration in durations)
    labels = [
        *(f"{_BIN_SECONDS * index}-{_BIN_SECONDS * (index + 1)} s" for index in range(_BIN_COUNT - 1)),
        f"{_BIN_SECONDS * (_BIN_COUNT - 1)}+ s",
    ]
    yield from _format_histogram("Duration", {label: bins[index] for index, label in enumerate(labels)})


def _format_histogram(title: str, counts: Mapping[str, int]) -> Iterator[str]:
    yield ""
    yield title
    for label, count in counts.items():
        bar = "#" * -(-_MAX_BAR_CHARACTERS * count // max(counts.values()))
        yield f"{label:>9} {count:6} {count / sum(counts.values()):6.1%}  {bar}".rstrip()
