"""Fits the candidate scorer, reports its held-out results, and writes biasing/weights.json.

Every candidate that the search reaches is an example, labelled against the reference as written. Each fold
(a speaker, or a part of a set) is transcribed again with weights that were fitted without it.
"""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from common import create_parser
from fitting.examples import label_candidates
from fitting.model_cache import install_model_cache
from fitting.regression import GROUPS, Dataset
from fitting.trials import load_trials
from screenasr import Captioner
from screenasr.bench.edits import Verdict, get_original_words, judge_edits, tokenize_words
from screenasr.bench.metrics import AUDIO, CONTEXT, Result, summarize_results
from screenasr.bench.report import format_table
from screenasr.biasing import scorer
from screenasr.biasing.scorer import (
    SECOND_PASS,
    SPELLING,
    SUBSTITUTION,
    CandidateScorer,
    ScorerConfig,
    get_source_group,
    load_weights,
)
from screenasr.biasing.spelling import list_spellings
from screenasr.utils.files import get_cache_directory

# Generated context is far more adversarial than real context, and "cases" repeats clips of "own-frame".
SET_WEIGHTS = {"hard-slide": 0.5, "glossary": 0.5, "recordings-glossary": 0.5, "cases": 0.0}
# Where the data have few examples, a weight stays near its value here.
PRIOR_WEIGHTS = {
    "log_weight": 0.5,
    "log_list_weight": -0.5,
    "is_inflected": -1.0,
    "changes_inflection": -8.0,  # The labels never count it as correct.
    "displaced_weight": -1.0,
    "is_read_once": -0.5,
    "is_clipped": -2.0,
    "is_small_text": -1.0,
    "ocr_uncertainty": -0.5,
    "adds_number": -3.0,
    "is_declared_form": 20.0,
    "is_verbalized": 2.0,
    "splits_user_phrase": 3.0,
    "dropped_capital_zipf": -1.5,
    "is_heading_uppercase": -4.0,
}
# The concepts and packs are in American spelling, whatever the speaker's is.
PRIOR = dict.fromkeys(GROUPS, PRIOR_WEIGHTS) | {"inferred": PRIOR_WEIGHTS | {"is_regional_spelling": -8.0}}
MIN_LOGIT = -10.0  # An incorrect candidate that scores lower has no influence on the fit.


class UtteranceRecorder(CandidateScorer):
    """Searches a little wider than the present weights would, and changes nothing."""

    def __init__(self, language_model):
        super().__init__(load_weights(), language_model, ScorerConfig(min_logit=ScorerConfig.min_logit - 0.5))
        self.utterances = []

    def choose_edits(self, utterance, is_final):
        self.utterances.append(utterance)
        return []


def collect_utterances(captioner, trial):
    captioner.scorer = recorder = UtteranceRecorder(captioner.scorer.language_model)
    trial.transcribe(captioner)
    return recorder.utterances


def collect_examples(trial, utterances):
    reference, weight = tokenize_words(trial.case.text.split()), SET_WEIGHTS.get(trial.set_name, 1.0)
    return [
        (trial.fold, example._replace(weight=example.weight * weight))
        for utterance in (utterances if weight else ())
        for example in label_candidates(utterance, reference)
    ]


def build_substitution_dataset(examples):
    return Dataset(
        (fold, get_source_group(each.candidate), each.features, each.is_correct, each.weight)
        for fold, each in examples
    )


def build_spelling_dataset(examples):
    """A row is the difference between a correct spelling's features and an incorrect one's."""
    return Dataset(
        (
            fold,
            get_source_group(each.candidate),
            {name: correct.get(name, 0.0) - wrong.get(name, 0.0) for name in correct.keys() | wrong.keys()},
            True,
            each.weight / len(each.correct_spellings),
        )
        for fold, each in examples
        for correct in map(each.spellings.get, each.correct_spellings)
        for text, wrong in each.spellings.items()
        if text not in each.correct_spellings
    )


def build_datasets(examples, language_model):
    """The second-pass datasets hold the examples that a first pass would send on."""
    config = ScorerConfig()
    substitutions = [(fold, each) for fold, each in examples if each.features]
    everything, spelling = build_substitution_dataset(substitutions), build_spelling_dataset(examples)
    weights = {SUBSTITUTION: everything.fit_model(None, PRIOR), SPELLING: spelling.fit_model(None, PRIOR)}
    first_pass, logits = (
        CandidateScorer(weights, language_model),
        everything.compute_logits(weights[SUBSTITUTION]),
    )
    second_pass = []
    for index in np.flatnonzero(logits > config.min_logit - config.second_pass_margin):
        fold, each = substitutions[index]
        spellings = list_spellings(each.utterance, each.candidate)
        features, spellings = first_pass.add_substitution_context(
            each.utterance, each.candidate, each.features, spellings
        )
        second_pass.append((fold, each._replace(features=features, spellings=spellings)))
    respellings = [
        (
            fold,
            each._replace(
                spellings=first_pass.add_spelling_context(each.utterance, each.candidate, each.spellings)
            ),
        )
        for fold, each in examples
        if not each.features
        and each.correct_spellings
        and first_pass.needs_second_pass(each.candidate, each.spellings)
    ]
    relevant = [
        pair
        for pair, logit in zip(substitutions, logits, strict=True)
        if logit > MIN_LOGIT or pair[1].is_correct
    ]
    return {
        SUBSTITUTION: build_substitution_dataset(relevant),
        SPELLING: spelling,
        SUBSTITUTION + SECOND_PASS: build_substitution_dataset(second_pass),
        SPELLING + SECOND_PASS: build_spelling_dataset(second_pass + respellings),
    }


def fit_weights(datasets, held_out_fold=None):
    """A second-pass model starts from its first-pass model, which has seen many more examples."""
    weights = {}
    for name in (SUBSTITUTION, SPELLING):
        weights[name] = datasets[name].fit_model(held_out_fold, PRIOR)
        weights[name + SECOND_PASS] = datasets[name + SECOND_PASS].fit_model(held_out_fold, weights[name])
    return weights


def print_ablations(datasets):
    """How much the held-out log loss rises without each feature. A negative value means that it does harm."""
    for model_name, dataset in datasets.items():

        def compute_loss(excluded, dataset=dataset):
            return sum(
                dataset.compute_losses(dataset.fit_model(fold, PRIOR, excluded))[dataset.folds == fold].sum()
                for fold in set(dataset.folds)
            )

        loss = compute_loss(())
        changes = sorted(((compute_loss((name,)) - loss, name) for name in dataset.names), reverse=True)
        print(
            f"\n{model_name}: loss {loss:.1f}; "
            + ", ".join(f"{name} {change:+.1f}" for change, name in changes)
        )


def print_results(transcripts):
    """`transcripts` holds pairs of a trial and its words."""
    results = defaultdict(list)
    for trial, words in transcripts:
        originals, texts = get_original_words(words), " ".join(word.text for word in words).split()
        results[trial.set_name].append(
            Result(trial.case, {AUDIO: " ".join(originals), CONTEXT: " ".join(texts)})
        )
        for edit in judge_edits(trial.case.text, originals, texts):
            if trial.set_name == "recordings" or edit.verdict == Verdict.DAMAGE:
                print(
                    f"{trial.set_name}: {edit.verdict}: {edit.original} -> {edit.text}", [edit.reference[:50]]
                )
    for name, set_results in results.items():
        print(f"\n{name}", *map(" | ".join, format_table(summarize_results(set_results))), sep="\n")


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "synth", type=Path, help="the output of `screenasr bench synth`, with all three levels"
    )
    parser.add_argument(
        "--cache", type=Path, default=get_cache_directory() / "fitting", help="for models' outputs"
    )
    parser.add_argument("--ablate", action="store_true", help="also refit without each feature")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    install_model_cache(arguments.cache / "outputs.sqlite")
    captioner, trials = Captioner(), load_trials(arguments.data, arguments.synth, arguments.cache)
    language_model = captioner.scorer.language_model
    examples = [
        each for trial in trials for each in collect_examples(trial, collect_utterances(captioner, trial))
    ]
    datasets = build_datasets(examples, language_model)
    Path(scorer.__file__).with_name("weights.json").write_text(
        json.dumps(fit_weights(datasets), indent=1) + "\n"
    )
    scorers = {
        fold: CandidateScorer(fit_weights(datasets, fold), language_model)
        for fold in {trial.fold for trial in trials}
    }
    transcripts = []
    for trial in trials:
        captioner.scorer = scorers[trial.fold]
        transcripts.append((trial, trial.transcribe(captioner)))
    print_results(transcripts)
    if arguments.ablate:
        print_ablations(datasets)


if __name__ == "__main__":
    main()
