"""On a GPU: batches versus stock `transformers` bf16, and one decoding step of many live streams."""

import screenasr  # noqa: F401  It turns off telemetry, so it precedes the other libraries.

# isort: split
import numpy as np
import torch
import transformers

from common import create_parser, read_audio, read_cases, time_call
from screenasr import Captioner
from screenasr.asr.backend import DecodeRequest
from screenasr.asr.fastconformer.checkpoint import MODEL_ALIASES
from screenasr.pipeline.rescoring import recognize_batch
from screenasr.pipeline.stream_state import PARTIAL_INTERVAL, decode_streams


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--clips", type=int, default=240)
    parser.add_argument("--streams", type=int, default=300)
    arguments = parser.parse_args()
    cases = read_cases(arguments.data / "librispeech/test-clean.jsonl")[: arguments.clips]
    clips = sorted((read_audio(case.audio)[: 28 * 16_000] for case in cases), key=len)
    duration, captioner = sum(map(len, clips)) / 16_000, Captioner(device=arguments.device, precision="bf16")
    captioner.backend.encoder.uses_padding = True
    processor = transformers.AutoProcessor.from_pretrained(MODEL_ALIASES["tdt"])
    baseline = transformers.ParakeetForTDT.from_pretrained(MODEL_ALIASES["tdt"], dtype=torch.bfloat16).to(
        arguments.device
    )

    def run_baseline(batch):
        inputs = processor(batch, sampling_rate=16_000, return_tensors="pt").to(
            baseline.device, torch.bfloat16
        )
        return processor.batch_decode(baseline.generate(**inputs).sequences)

    def run_screenasr(batch):
        return recognize_batch(captioner.backend, captioner.scorer, [DecodeRequest(clip) for clip in batch])

    for name, system in {"screenasr": run_screenasr, "transformers bf16": run_baseline}.items():
        system(clips[:2])
        for size in sorted({min(size, len(clips)) for size in (16, 64, 256)}):
            seconds = sum(
                time_call(system, clips[offset : offset + size])[1] for offset in range(0, len(clips), size)
            )
            print(f"{name}, batches of {size}: {duration / seconds:.0f}x real time", flush=True)

    streams, speech, step = (
        [captioner.stream() for _ in range(arguments.streams)],
        np.concatenate(clips),
        int(PARTIAL_INTERVAL * 16_000),
    )
    for index, stream in enumerate(streams):
        stream.set_terms(cases[index % len(cases)].terms)

    def advance_streams(offset):
        for index, stream in enumerate(streams):
            stream.queue_audio(
                speech.take(range(offset + index * 50_000, offset + index * 50_000 + step), mode="wrap")
            )
        decode_streams(streams)

    step_seconds = np.mean([time_call(advance_streams, step * index)[1] for index in range(30)])
    print(
        f"{len(streams)} streams, with separate terms: "
        f"{step_seconds:.2f} s for each {PARTIAL_INTERVAL} s of audio"
    )


if __name__ == "__main__":
    main()
