"""Which terms the screen has shown and when, so that terms outlive their slide."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from screenasr.terms.casing import choose_spelling
from screenasr.terms.term import Reading, Term
from screenasr.text.lexicon import normalize_key
from screenasr.utils.units import Seconds

LOOKAHEAD_SECONDS: Seconds = 30.0


@dataclass(frozen=True)
class HistoryConfig:
    """How long terms stay active.

    Attributes:
        max_active_terms: The highest-weighted terms that are returned.
        max_observations: Observations of hidden terms that are kept.
        retention_seconds: How long after it leaves the screen a term is dropped.
        off_screen_share: Share of its weight that a term keeps when it leaves the screen.
        half_life_seconds: Decay of that share.
        min_share: Lower bound of that share.
        max_weight_ratio: A visible term whose weight changes by this factor starts a new observation.
        max_readings: Distinct readings that are kept for a term.
    """

    max_active_terms: int = 1500
    max_observations: int = 20_000
    retention_seconds: Seconds = 1800.0
    off_screen_share: float = 0.4
    half_life_seconds: Seconds = 60.0
    min_share: float = 0.03
    max_weight_ratio: float = 2.5
    max_readings: int = 16


@dataclass
class TermObservation:
    term: Term
    key: str
    readings: tuple[Reading, ...]
    start: Seconds
    end: Seconds = math.inf


class TermHistory:
    """One thread may call `observe_terms` while another calls `get_terms`."""

    def __init__(self, config: HistoryConfig = HistoryConfig()) -> None:
        self.version = 0
        self._config = config
        self._lock = threading.Lock()
        self._visible: dict[str, TermObservation] = {}
        self._hidden: list[TermObservation] = []

    def observe_terms(self, terms: Iterable[Term], time: Seconds) -> bool:
        """From `time` on, the screen shows these terms and no others. Returns whether that is a change."""
        current, ratio = {term.text: term for term in terms}, self._config.max_weight_ratio
        with self._lock:
            removed = [
                text
                for text, observation in self._visible.items()
                if text not in current
                or not 1 / ratio < current[text].weight / observation.term.weight < ratio
            ]
            for text in removed:
                self._hidden.append(self._visible.pop(text))
                self._hidden[-1].end = time
            del self._hidden[: -self._config.max_observations]
            changed = bool(removed) or len(current) > len(self._visible)
            for text, term in current.items():
                if observation := self._visible.get(text):
                    observation.readings = self._merge_readings([term.readings, observation.readings])
                else:
                    self._visible[text] = TermObservation(term, normalize_key(text), term.readings, time)
            self.version += changed
        return changed

    def get_terms(self, start: Seconds, end: Seconds) -> list[Term]:
        """The terms for speech between two times, weighted by how close in time they were shown."""
        with self._lock:
            observations = [*self._hidden, *self._visible.values()]
        by_key: dict[str, list[tuple[float, TermObservation]]] = defaultdict(list)
        for observation in observations:
            if weight := observation.term.weight * self._compute_decay(observation, start, end):
                by_key[observation.key].append((weight, observation))
        groups = [sorted(group, key=lambda pair: (-pair[0], -pair[1].start)) for group in by_key.values()]
        groups.sort(key=lambda group: -group[0][0])
        return [self._merge_observations(group, end) for group in groups[: self._config.max_active_terms]]

    def _compute_decay(self, observation: TermObservation, start: Seconds, end: Seconds) -> float:
        config, distance = self._config, max(observation.start - end, start - observation.end)
        if distance < 0 or (distance == 0 and observation.start == end):
            return 1.0
        if observation.start > end + LOOKAHEAD_SECONDS or distance > config.retention_seconds:
            return 0.0
        return max(
            config.off_screen_share * math.pow(0.5, distance / config.half_life_seconds), config.min_share
        )

    def _merge_observations(self, group: Sequence[tuple[float, TermObservation]], end: Seconds) -> Term:
        """`group` holds one key's observations with their weights, the highest first."""
        weight, strongest = group[0]
        term, text, readings = strongest.term, strongest.term.text, strongest.readings
        if len(group) > 1:
            seconds_shown: dict[str, Seconds] = defaultdict(float)
            for _, each in group:
                seconds_shown[each.term.text] += min(each.end, end + LOOKAHEAD_SECONDS) - each.start
            text = choose_spelling(seconds_shown)
            readings = self._merge_readings(each.readings for _, each in group[: self._config.max_readings])
        return Term(
            text,
            weight,
            term.spoken,
            term.source,
            term.neighbours,
            term.origin,
            term.score_image_match,
            readings,
        )

    def _merge_readings(self, groups: Iterable[Sequence[Reading]]) -> tuple[Reading, ...]:
        """A line that stays on screen counts once, however often it is read."""
        distinct = {reading.line: reading for reading in chain.from_iterable(groups)}
        return tuple(islice(distinct.values(), self._config.max_readings))
