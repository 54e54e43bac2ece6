"""The benchmark's metrics, in percent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from screenasr.bench.cases import LEVELS, Case
from screenasr.bench.edits import count_verdicts, judge_edits
from screenasr.bench.scoring import Score, find_false_insertions, score_hypothesis
from screenasr.utils.units import Seconds

AUDIO, CONTEXT, CONTROL = "audio", "context", "control"
CAPTION, IMAGE = "caption", "image"  # The paper's two kinds of context.
CONDITIONS = (AUDIO, CONTEXT, CAPTION, IMAGE, CONTROL)
_BOOTSTRAP_RESAMPLES = 2000

Metrics = dict[str, Any]


@dataclass(frozen=True)
class Result:
    case: Case
    hypotheses: dict[str, str] = field(default_factory=dict)  # By condition.
    seconds: dict[str, Seconds] = field(default_factory=dict)
    duration: Seconds = 0.0
    skipped: str | None = None  # "language", "unreadable", "failed" or "missing".
    reason: str | None = None

    def compute_score(self, condition: str) -> Score:
        return score_hypothesis(
            self.case.text, self.hypotheses[condition], self.case.keyword, self.case.terms
        )


def compute_nvg(audio_recall: float, vision_recall: float) -> float | None:
    """Normalized visual gain: the percentage of audio-only keyword misses that vision recovers.

    Returns None if `audio_recall` is 100.
    """
    return None if audio_recall >= 100 else 100 * (vision_recall - audio_recall) / (100 - audio_recall)


def summarize_results(results: Sequence[Result]) -> Metrics:
    scored = [result for result in results if not result.skipped]
    levels = {result.case.level for result in scored if result.case.level}
    ordered_levels = [level for level in LEVELS if level in levels] + sorted(levels - set(LEVELS))
    skip_types = [result.skipped for result in results if result.skipped]
    return {
        "total": len(results),
        "skipped": {skip_type: skip_types.count(skip_type) for skip_type in sorted(set(skip_types))},
        "synthetic": any(result.case.synthetic for result in results),
        "overall": _summarize_group(scored),
        "levels": {
            level: _summarize_group([result for result in scored if result.case.level == level])
            for level in ordered_levels
        },
    }


def _summarize_group(results: Sequence[Result]) -> Metrics:
    conditions = list(results[0].hypotheses) if results else []
    scores = {condition: [result.compute_score(condition) for result in results] for condition in conditions}
    metrics: Metrics = {"n": len(results)}
    for condition in conditions:
        metrics[condition] = _compute_accuracy(results, scores[condition], condition)
        if condition != AUDIO and AUDIO in scores:
            metrics[condition] |= _compute_gain(scores[AUDIO], scores[condition]) | _compute_harm(
                results, scores, condition
            )
    return metrics


def _compute_percentage(numerator: float, denominator: float) -> float | None:
    return round(100 * numerator / denominator, 2) if denominator else None


def _compute_accuracy(results: Sequence[Result], scores: Sequence[Score], condition: str) -> Metrics:
    recalled = [score.recalled for score in scores if score.recalled is not None]
    biased_scores = [score for score, result in zip(scores, results, strict=True) if result.case.terms]
    elapsed_seconds = sum(result.seconds.get(condition, 0.0) for result in results)
    return {
        "wer": _compute_percentage(
            sum(score.error_count for score in scores), sum(score.word_count for score in scores)
        ),
        "keywords": len(recalled),
        "recall": _compute_percentage(sum(recalled), len(recalled)),
        "b_wer": _compute_percentage(
            sum(score.biased_error_count for score in biased_scores),
            sum(score.biased_word_count for score in biased_scores),
        ),
        "u_wer": _compute_percentage(
            sum(score.error_count - score.biased_error_count for score in biased_scores),
            sum(score.word_count - score.biased_word_count for score in biased_scores),
        ),
        "speed": round(sum(result.duration for result in results) / elapsed_seconds, 1)
        if elapsed_seconds
        else None,
    }


def _compute_gain(baseline: Sequence[Score], biased: Sequence[Score]) -> Metrics:
    """Includes 95% confidence intervals from a paired bootstrap over cases."""
    pairs = [
        (first.recalled, second.recalled)
        for first, second in zip(baseline, biased, strict=True)
        if first.recalled is not None
    ]
    if not pairs:
        return dict.fromkeys(("delta", "delta_interval", "nvg", "nvg_interval", "recall_interval"))
    # A case has one of four outcomes, so resampling cases is drawing from a multinomial.
    outcomes = np.array([(False, False), (False, True), (True, False), (True, True)])
    counts = np.array([pairs.count(tuple(outcome)) for outcome in outcomes.tolist()])
    resamples = np.random.default_rng(0).multinomial(len(pairs), counts / len(pairs), _BOOTSTRAP_RESAMPLES)
    audio_recall, vision_recall = (counts @ outcomes * 100 / len(pairs)).tolist()
    recalls = resamples @ outcomes * 100 / len(pairs)
    gain = compute_nvg(audio_recall, vision_recall)
    return {
        "recall_interval": _compute_interval(recalls[:, 1].tolist()),
        "delta": round(vision_recall - audio_recall, 2),
        "delta_interval": _compute_interval((recalls[:, 1] - recalls[:, 0]).tolist()),
        "nvg": None if gain is None else round(gain, 2),
        "nvg_interval": _compute_interval([compute_nvg(*pair) for pair in recalls.tolist()]),
    }


def _compute_interval(resamples: Sequence[float | None]) -> list[float] | None:
    defined = [resample for resample in resamples if resample is not None]
    return [round(float(bound), 2) for bound in np.percentile(defined, [2.5, 97.5])] if defined else None


def _compute_harm(results: Sequence[Result], scores: dict[str, list[Score]], condition: str) -> Metrics:
    pairs = list(zip(scores[AUDIO], scores[condition], strict=True))
    inserted = [
        find_false_insertions(result.case.text, result.hypotheses[AUDIO], result.hypotheses[condition])
        for result in results
    ]
    edits = [
        edit
        for result in results
        for edit in judge_edits(
            result.case.text, *(result.hypotheses[each].split() for each in (AUDIO, condition))
        )
    ]
    return {
        **count_verdicts(edits),
        "better": sum(biased.error_count < baseline.error_count for baseline, biased in pairs),
        "worse": sum(biased.error_count > baseline.error_count for baseline, biased in pairs),
        "keywords_lost": sum(bool(baseline.recalled and not biased.recalled) for baseline, biased in pairs),
        "false_insertions": sum(map(len, inserted)),
    }
