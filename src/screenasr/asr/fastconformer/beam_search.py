"""Beam search over a term trie, constrained to leave and rejoin the greedy path.

Each beam starts at one word of the greedy path and follows the trie. A hypothesis becomes a candidate only
if it spells a whole term and then rejoins the path, so a term list cannot change any other word.
All beams advance together, in shared decoder batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from screenasr.asr.backend import SpanQuery
from screenasr.asr.fastconformer.decoders import Decoder
from screenasr.asr.fastconformer.greedy_search import GreedyAlignment
from screenasr.biasing.candidates import Candidate
from screenasr.biasing.pruning import MAX_ACOUSTIC_COST
from screenasr.text.tokens import Vocabulary
from screenasr.utils.units import FloatArray

_BATCH_SIZE = 128  # Hypotheses per decoder call; more would not fit in the CPU cache.


@dataclass(frozen=True)
class BeamConfig:
    """Pruning of the beam search.

    Attributes:
        beam_size: Hypotheses kept for each query.
        first_token_share: Share of a per-branch threshold that a term's first token may use.
        length_bonus: Nats per matched character; offsets a longer prefix's acoustic cost in pruning.
        duration_margin: A TDT duration is followed if it scores within this many nats of the best.
        rejoin_frames: Largest distance from the greedy path's next token at which a hypothesis rejoins.
        max_gap_frames: Most blank frames inside a term.
        max_onset_frames: Most blank frames before a term's first token.
    """

    beam_size: int = 12
    first_token_share: float = 0.75
    length_bonus: float = 1.5
    duration_margin: float = 2.0
    rejoin_frames: int = 3
    max_gap_frames: int = 8
    max_onset_frames: int = 2


class BeamHypothesis(NamedTuple):
    priority: float
    score: float
    frame: int
    prefix: str  # The normalized characters matched so far.
    word_count: int
    last_token: int  # May be blank.
    emission_frame: int  # Of the last non-blank token.
    state: FloatArray
    is_state_stale: bool  # `state` does not include `last_token` yet.


class SpanBeam:
    """The hypotheses of one query."""

    def __init__(
        self, query: SpanQuery, decoder: Decoder, vocabulary: Vocabulary, config: BeamConfig
    ) -> None:
        self.alignment: GreedyAlignment = query.hypothesis.alignment
        self.candidates: list[Candidate] = []
        self._query, self._trie = query, query.trie
        self._decoder, self._vocabulary, self._config = decoder, vocabulary, config
        self._pending: dict[tuple[int, str, int], BeamHypothesis] = {}
        # A term may start at the word's first step, or at a blank step just before it.
        first_step = self.alignment.words[query.first_word].first_step
        for index in (first_step, first_step - 1):
            step = self.alignment.steps[index]
            if index == first_step or (index >= 0 and not step.emits):
                score = self.alignment.score_before_step[index]
                root = BeamHypothesis(
                    0, score, step.frame, "", 0, decoder.blank, step.frame, step.state, False
                )
                self.expand_hypothesis(root, step.state, step.token_scores, step.duration_scores.tolist())

    def pop_hypotheses(self) -> list[BeamHypothesis]:
        pending, self._pending = self._pending, {}
        return sorted(pending.values(), key=itemgetter(0), reverse=True)[: self._config.beam_size]

    def expand_hypothesis(
        self, hypothesis: BeamHypothesis, state: FloatArray, scores: FloatArray, duration_scores: list[float]
    ) -> None:
        decoder, vocabulary, config, query = self._decoder, self._vocabulary, self._config, self._query
        _, score, frame, prefix, word_count, last_token, emission_frame, _, _ = hypothesis
        cost = self.alignment.score_before_frame[frame] - score
        arcs = self._trie.get_arcs(prefix, opens_word=not word_count)
        top_score = max(duration_scores)
        durations = [
            (duration, duration_score - top_score)
            for duration, duration_score in zip(decoder.durations, duration_scores, strict=True)
            if duration_score > top_score - config.duration_margin
        ]

        # Extensions by one token of a term.
        thresholds: Any = query.max_cost
        if query.cost_scale:
            share = 1 if prefix else config.first_token_share
            thresholds = np.minimum(arcs.cost_limits * query.cost_scale - 1, MAX_ACOUSTIC_COST) * share
        margins = scores[arcs.tokens] + thresholds
        viable = (margins > cost).nonzero()[0]
        priorities = margins[viable] + config.length_bonus * arcs.lengths[viable] - cost
        ranked = sorted(zip(priorities.tolist(), arcs.tokens[viable].tolist(), strict=True))
        for priority, token in ranked[-config.beam_size :]:
            key = vocabulary.keys[token]
            is_repeat = token == last_token and decoder.merges_repeats
            if is_repeat or (not key and last_token in vocabulary.separator_tokens):
                continue
            new_score, new_count = score + float(scores[token]), word_count + vocabulary.starts_word[token]
            if new_count <= self._trie.max_words:
                for duration, penalty in durations:
                    self._add_hypothesis(BeamHypothesis(
                        priority + penalty, new_score + penalty, frame + duration,
                        prefix + key, new_count, token, frame, state, True,
                    ))  # fmt: skip

        # Extension by a blank, or by a repeated CTC token.
        cost_limit = arcs.max_cost_limit
        if self._is_complete(hypothesis) and self._try_rejoin(hypothesis, scores):
            cost_limit = max(cost_limit, self._trie.pruning.get_cost_limit(self._trie.entries[prefix].bonus))
        repeats = decoder.merges_repeats and scores[last_token] > scores[decoder.blank]
        token = last_token if repeats else decoder.blank
        share = 1 if word_count else config.first_token_share
        threshold = query.max_cost or min(cost_limit * query.cost_scale - 1, MAX_ACOUSTIC_COST) * share
        margin = threshold + float(scores[token]) - cost
        max_frames = config.max_gap_frames if word_count else config.max_onset_frames
        if cost_limit and margin > 0 and frame - emission_frame < max_frames:
            priority, new_score = margin + config.length_bonus * len(prefix), score + float(scores[token])
            for duration, penalty in durations:
                self._add_hypothesis(BeamHypothesis(
                    priority + penalty, new_score + penalty, frame + max(duration, 1),
                    prefix, word_count, token, emission_frame, state, False,
                ))  # fmt: skip

    def _is_complete(self, hypothesis: BeamHypothesis) -> bool:
        entry = self._trie.entries.get(hypothesis.prefix)
        return entry is not None and hypothesis.word_count <= entry.variant.max_words

    def _add_hypothesis(self, hypothesis: BeamHypothesis) -> None:
        if hypothesis.frame < len(self.alignment.frames):
            key = hypothesis.frame, hypothesis.prefix, hypothesis.word_count
            if key not in self._pending or self._pending[key].score < hypothesis.score:
                self._pending[key] = hypothesis
        elif self._is_complete(hypothesis):
            cost = self.alignment.score_before_step[-1] - hypothesis.score
            self._add_candidate(len(self.alignment.words) - 1, hypothesis, cost)

    def _try_rejoin(self, hypothesis: BeamHypothesis, scores: FloatArray) -> bool:
        """Adds a candidate for each nearby word end. Returns whether a later frame could rejoin as well."""
        alignment, frame, tolerance = self.alignment, hypothesis.frame, self._config.rejoin_frames
        for index in range(self._query.first_word, len(alignment.words)):
            next_step = alignment.next_emissions[index]
            word_end = alignment.steps[alignment.words[index].last_step].frame
            if word_end >= frame + tolerance:
                break
            if next_step is not None and abs(alignment.steps[next_step].frame - frame) <= tolerance:
                score = hypothesis.score + float(scores[alignment.steps[next_step].token])
                self._add_candidate(index, hypothesis, alignment.score_before_step[next_step + 1] - score)
            elif next_step is None or alignment.steps[next_step].frame > frame:
                if frame < word_end + tolerance:
                    break
                # Both paths are in a pause, and would only add blanks.
                score = hypothesis.score + float(scores[self._decoder.blank])
                self._add_candidate(index, hypothesis, alignment.score_before_frame[frame + 1] - score)
                return False
        return True

    def _add_candidate(self, last_word: int, hypothesis: BeamHypothesis, cost: float) -> None:
        entry, first_word = self._trie.entries[hypothesis.prefix], self._query.first_word
        if cost < MAX_ACOUSTIC_COST and last_word - first_word < entry.variant.max_words + 2:
            self.candidates.append(Candidate(first_word, last_word + 1, entry, cost))


def run_beam_search(
    queries: Sequence[SpanQuery], decoder: Decoder, vocabulary: Vocabulary, config: BeamConfig = BeamConfig()
) -> list[list[Candidate]]:
    beams = active_beams = [SpanBeam(query, decoder, vocabulary, config) for query in queries]
    while active := [(beam, hypothesis) for beam in active_beams for hypothesis in beam.pop_hypotheses()]:
        active_beams = list(dict.fromkeys(beam for beam, _ in active))
        states = _update_states([hypothesis for _, hypothesis in active], decoder)
        for batch in batched(zip(active, states, strict=True), _BATCH_SIZE, strict=False):
            frames = [beam.alignment.frames[hypothesis.frame] for (beam, hypothesis), _ in batch]
            scores, durations = decoder.score_tokens([state for _, state in batch], frames)
            for ((beam, hypothesis), state), *rows in zip(batch, scores, durations.tolist(), strict=True):
                beam.expand_hypothesis(hypothesis, state, *rows)
    return [beam.candidates for beam in beams]


def _update_states(hypotheses: Sequence[BeamHypothesis], decoder: Decoder) -> list[FloatArray]:
    """Hypotheses that differ only in timing share one step of the prediction network."""
    stale = {(id(each.state), each.last_token): each for each in hypotheses if each.is_state_stale}
    updated: dict[tuple[int, int], FloatArray] = {}
    if stale:
        states, tokens = [each.state for each in stale.values()], [token for _, token in stale]
        updated = dict(zip(stale, decoder.advance_states(states, tokens), strict=True))
    return [
        updated[id(each.state), each.last_token] if each.is_state_stale else each.state for each in hypotheses
    ]
