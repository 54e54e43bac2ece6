"""Audio alone: screenasr versus stock `transformers` fp32 with the same weights, on LibriSpeech.

The two alternate on each clip, so that a drift in the machine's speed affects both.
"""

import screenasr  # noqa: F401  It turns off telemetry, so it precedes the other libraries.

# isort: split
import warnings

import torch
import transformers

from common import compute_wer, create_parser, read_audio, read_cases, time_call
from screenasr import Captioner
from screenasr.asr.fastconformer.checkpoint import MODEL_ALIASES


def load_baseline(name):
    processor = transformers.AutoProcessor.from_pretrained(MODEL_ALIASES[name])
    model_class = transformers.ParakeetForTDT if name == "tdt" else transformers.ParakeetForCTC
    model = model_class.from_pretrained(MODEL_ALIASES[name], dtype=torch.float32)

    @torch.inference_mode()
    def transcribe(path):
        output = model.generate(**processor(read_audio(path), sampling_rate=16_000, return_tensors="pt"))
        return processor.batch_decode(getattr(output, "sequences", output), skip_special_tokens=True)[0]

    return transcribe


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--model", choices=MODEL_ALIASES, default="tdt")
    parser.add_argument("--every", type=int, default=1, help="use every Nth clip")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Using the model-agnostic")
    cases = read_cases(*sorted(arguments.data.glob("librispeech/test-*.jsonl")))[:: arguments.every]
    duration = sum(len(read_audio(case.audio)) for case in cases) / 16_000
    captioner, load_seconds = time_call(Captioner, arguments.model)
    baseline, baseline_load_seconds = time_call(load_baseline, arguments.model)
    runs = [
        (time_call(lambda c=case: captioner.caption(c.audio).text), time_call(baseline, case.audio))
        for case in cases
    ]
    print(f"{len(cases)} clips, {duration:.0f} s, {arguments.model}")
    for name, load_time, results in zip(
        ("screenasr", "transformers"),
        (load_seconds, baseline_load_seconds),
        zip(*runs, strict=True),
        strict=True,
    ):
        texts, seconds = zip(*results, strict=True)
        wer_percent = compute_wer([case.text for case in cases], texts)
        print(
            f"{name:13} load {load_time:4.1f} s   {duration / sum(seconds):5.1f}x real time   "
            f"WER {wer_percent:.2f}"
        )


if __name__ == "__main__":
    main()
