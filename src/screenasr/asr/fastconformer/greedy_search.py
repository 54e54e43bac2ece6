"""Greedy decoding. Its path is the unbiased transcript, and the reference for the beam search's costs."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from screenasr.asr.fastconformer.decoders import Decoder
from screenasr.biasing.hypothesis import Hypothesis, HypothesisWord
from screenasr.text.tokens import WORD_BOUNDARY, Vocabulary
from screenasr.utils.units import FloatArray

_MAX_TOKENS_PER_FRAME = 10
_MIN_REPEAT_FRAMES = 2  # A spoken word cannot start again within 160 ms.
_PUNCTUATED_WORD = re.compile(r"([¿¡\"(']*)(.*?)([.,?!:;\")-]*)", re.DOTALL)


class Step(NamedTuple):
    frame: int
    token: int
    emits: bool
    next_frame: int
    state: FloatArray  # The decoder state before `token`.
    token_scores: FloatArray
    duration_scores: FloatArray

    @property
    def score(self) -> float:
        return float(self.token_scores[self.token])


@dataclass
class GreedyPath:
    frames: FloatArray
    next_frame: int
    state: FloatArray
    suppressed_tokens: NDArray[np.intp] | None = None
    steps: list[Step] = field(default_factory=list)


class AlignedWord(NamedTuple):
    word: HypothesisWord
    first_step: int
    last_step: int  # Of its last token that has letters.


class GreedyAlignment:
    """A finished path. Its tables are computed on first use, since an unbiased decode needs none."""

    def __init__(self, path: GreedyPath, words: Sequence[AlignedWord]) -> None:
        self.frames, self.steps, self.words = path.frames, path.steps, words

    @cached_property
    def score_before_step(self) -> list[float]:
        return list(accumulate((step.score for step in self.steps), initial=0.0))

    @cached_property
    def score_before_frame(self) -> list[float]:
        step_frames = [step.frame for step in self.steps]
        return [self.score_before_step[bisect_left(step_frames, at)] for at in range(len(self.frames) + 1)]

    @cached_property
    def next_emissions(self) -> list[int | None]:
        """For each word, the index of the next step that emits a token."""
        successors = dict(pairwise(index for index, step in enumerate(self.steps) if step.emits))
        return [successors.get(word.last_step) for word in self.words]


def run_greedy_search(paths: Sequence[GreedyPath], decoder: Decoder) -> None:
    """Extends every path to its last frame, in lockstep, so that each decoder call is one batch."""
    while active := [path for path in paths if path.next_frame < len(path.frames)]:
        scores = decoder.score_tokens(
            [path.state for path in active], [path.frames[path.next_frame] for path in active]
        )
        emitting = [
            path for path, *rows in zip(active, *scores, strict=True) if _append_step(path, decoder, *rows)
        ]
        if emitting:
            tokens = [path.steps[-1].token for path in emitting]
            states = decoder.advance_states([path.state for path in emitting], tokens)
            for path, state in zip(emitting, states, strict=True):
                path.state = state


def _append_step(
    path: GreedyPath, decoder: Decoder, token_scores: FloatArray, duration_scores: FloatArray
) -> bool:
    """Returns whether the step emitted a token."""
    steps, frame = path.steps, path.next_frame
    if path.suppressed_tokens is not None:
        _suppress_tokens(token_scores, path.suppressed_tokens, decoder.blank)
    token = int(token_scores.argmax())
    is_repeat = decoder.merges_repeats and bool(steps) and steps[-1].token == token
    emits = token != decoder.blank and not is_repeat
    is_frame_full = (
        len(steps) >= _MAX_TOKENS_PER_FRAME - 1 and steps[1 - _MAX_TOKENS_PER_FRAME].frame == frame
    )
    path.next_frame += max(decoder.durations[int(duration_scores.argmax())], int(is_frame_full or not emits))
    steps.append(Step(frame, token, emits, path.next_frame, path.state, token_scores, duration_scores))
    return emits


def _suppress_tokens(scores: FloatArray, tokens: NDArray[np.intp], blank: int) -> None:
    """The best allowed token takes the top score; otherwise blank would win and delete the word."""
    top_score = scores[:blank].max()
    scores[tokens] = -np.inf
    scores[scores[:blank].argmax()] = top_score


def build_hypothesis(path: GreedyPath, vocabulary: Vocabulary) -> Hypothesis:
    aligned = group_words(path.steps, vocabulary)
    return Hypothesis([each.word for each in aligned], GreedyAlignment(path, aligned))


def group_words(steps: Sequence[Step], vocabulary: Vocabulary) -> list[AlignedWord]:
    aligned: list[AlignedWord] = []
    for group in _group_steps(steps, vocabulary):
        text = "".join(vocabulary.pieces[steps[index].token] for index in group).replace(WORD_BOUNDARY, "")
        lettered = [index for index in group if vocabulary.keys[steps[index].token]]
        if lettered and (parts := _PUNCTUATED_WORD.fullmatch(text)) and parts[2]:
            first, last = steps[group[0]], steps[lettered[-1]]
            word = HypothesisWord(
                prefix=parts[1],
                text=parts[2],
                suffix=parts[3],
                start_frame=first.frame,
                end_frame=max(last.next_frame, last.frame + 1),
                log_probability=sum(steps[index].score for index in lettered),
                token_count=len(lettered),
                continues_word=not vocabulary.starts_word[first.token],
            )
            if aligned and _is_decoding_loop(
                aligned[-1].word, word, steps[aligned[-1].first_step : group[-1] + 1]
            ):
                merged = aligned[-1].word._replace(suffix=word.suffix, end_frame=word.end_frame)
                aligned[-1] = aligned[-1]._replace(word=merged, last_step=lettered[-1])
            else:
                aligned.append(AlignedWord(word, group[0], lettered[-1]))
        elif aligned and text:  # Punctuation after a space, as in French.
            word = aligned[-1].word
            aligned[-1] = aligned[-1]._replace(word=word._replace(suffix=f"{word.suffix} {text}"))
    return aligned


def _is_decoding_loop(previous: HypothesisWord, word: HypothesisWord, steps: Sequence[Step]) -> bool:
    """Where a speaker repeats a word, TDT can predict durations of 0 and emit it many times on one frame.

    Numerals are exempt: both "000" of "1 000 000" come from the one spoken word "million".
    """
    return (
        word.start_frame - previous.start_frame < _MIN_REPEAT_FRAMES
        and any(step.next_frame == step.frame for step in steps)
        and word.text.casefold() == previous.text.casefold()
        and not word.text.isdecimal()
        and not word.continues_word
    )


def _group_steps(steps: Sequence[Step], vocabulary: Vocabulary) -> list[list[int]]:
    """The emitting steps of each word. A compound is split at its hyphens, since a term may be one part."""
    groups: list[list[int]] = []
    for index, step in enumerate(steps):
        if step.emits and vocabulary.pieces[step.token]:
            follows_hyphen = (
                groups and len(groups[-1]) > 1 and vocabulary.pieces[steps[groups[-1][-1]].token] == "-"
            )
            if vocabulary.starts_word[step.token] or follows_hyphen or not groups:
                groups.append([])
            groups[-1].append(index)
    return groups
