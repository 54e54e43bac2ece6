"""screenasr's biasing versus NeMo's boosting tree, with the same weights and lists. Needs NeMo.

NeMo's weight is tuned on test-other, on which the candidate scorer was also fitted. Both then run on
test-clean.
"""

import tempfile
from pathlib import Path

import torch
from omegaconf import OmegaConf

from common import create_parser, read_audio, read_cases, time_call
from nemo_models import create_parakeet_tdt
from screenasr import Captioner
from screenasr.bench.metrics import CONTEXT, Result, summarize_results
from screenasr.bench.systems import CaseContext, LocalSystem

WEIGHTS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)


@torch.inference_mode()
def encode_audio(model, case):
    audio = torch.from_numpy(read_audio(case.audio))[None]
    return model(input_signal=audio, input_signal_length=torch.tensor([audio.shape[1]]))


@torch.inference_mode()
def decode_with_boosting(model, encoded, terms, weight):
    """The tree matches tokens, so each term is passed in the casings that this model can output."""
    phrases = [form for term in terms for form in (term.lower(), term.capitalize())]
    tree = {
        "boosting_tree": {"key_phrases_list": phrases, "use_triton": False},
        "boosting_tree_alpha": weight,
    }
    config = {
        "strategy": "greedy_batch",
        "model_type": "tdt",
        "durations": list(model.cfg.decoding.durations),
    }
    model.change_decoding_strategy(
        OmegaConf.create(config | {"greedy": tree if weight else {}}), verbose=False
    )
    return model.decoding.rnnt_decoder_predictions_tensor(*encoded)[0].text


def print_metrics(name, cases, runs, encoder_seconds=0.0):
    results = [Result(case, {CONTEXT: text}) for case, (text, _) in zip(cases, runs, strict=True)]
    metrics, seconds = (
        summarize_results(results)["overall"][CONTEXT],
        encoder_seconds + sum(seconds for _, seconds in runs),
    )
    rates = "  ".join(f"{key} {metrics[key]:5.2f}" for key in ("b_wer", "u_wer", "wer"))
    print(f"{name:24} {rates}  {seconds:.0f} s", flush=True)
    return metrics["wer"]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--every", type=int, default=1, help="use every Nth test-clean clip")
    arguments = parser.parse_args()
    tuning_cases = read_cases(arguments.data / "librispeech/test-other.jsonl")
    cases = read_cases(arguments.data / "librispeech/test-clean.jsonl")[:: arguments.every]
    with tempfile.TemporaryDirectory() as directory:
        model = create_parakeet_tdt(Path(directory))

        def evaluate_weight(name, cases, encoded, weight):
            runs = [
                time_call(decode_with_boosting, model, frames, c.terms, weight)
                for c, (frames, _) in zip(cases, encoded, strict=True)
            ]
            return print_metrics(
                f"{name}, weight {weight}", cases, runs, sum(seconds for _, seconds in encoded)
            )

        encoded = [time_call(encode_audio, model, case) for case in tuning_cases]
        best_weight = min(
            WEIGHTS, key=lambda weight: evaluate_weight("tuning", tuning_cases, encoded, weight)
        )
        encoded = [time_call(encode_audio, model, case) for case in cases]
        for weight in (0.0, best_weight):
            evaluate_weight("NeMo", cases, encoded, weight)
    system = LocalSystem(Captioner())
    print_metrics(
        "screenasr",
        cases,
        [time_call(lambda c=c: system.transcribe(c.audio, CaseContext(terms=c.terms))[0]) for c in cases],
    )


if __name__ == "__main__":
    main()
