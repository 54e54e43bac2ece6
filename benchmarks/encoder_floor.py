"""The encoder versus its int8 matrix products alone, and whole files versus an ONNX Runtime int8 export."""

import screenasr  # noqa: F401  It turns off telemetry, so it precedes the other libraries.

# isort: split
import shutil

import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic

from common import compute_wer, create_parser, read_audio, read_cases, time_call
from screenasr import Captioner
from screenasr.asr.fastconformer.checkpoint import MODEL_ALIASES
from screenasr.asr.fastconformer.encoder import EncoderInput
from screenasr.nn.linear import Int8Linear
from screenasr.utils.files import get_cache_directory


def record_matrix_products(backend, features):
    """Returns a function that repeats only the matrix products of one forward pass."""
    calls, multiply = [], Int8Linear.multiply_quantized
    Int8Linear.multiply_quantized = lambda *operands: calls.append(operands) or multiply(*operands)
    backend.encoder([EncoderInput(features)])
    Int8Linear.multiply_quantized = multiply
    return lambda: [multiply(*operands) is None for operands in calls]


@torch.inference_mode()
def compare_with_matrix_products(backend, audio):
    for seconds in (5, 15, 28):
        features = backend.feature_extractor(audio[: seconds * 16_000])
        runs = (
            lambda f=features: backend.encoder([EncoderInput(f)]),
            record_matrix_products(backend, features),
        )
        encoder_seconds, product_seconds = np.median(
            [[time_call(run)[1] for run in runs] for _ in range(5)], axis=0
        )
        print(
            f"{seconds:2} s: encoder {encoder_seconds:.3f} s, products alone {product_seconds:.3f} s: "
            f"{product_seconds / encoder_seconds:.0%}",
            flush=True,
        )


class Encoder(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.encoder, self.project = model.encoder, model.encoder_projector

    def forward(self, features):
        return self.project(self.encoder(features).last_hidden_state)


class DecoderStep(torch.nn.Module):
    """The prediction and joint networks in one graph, as in onnx-asr."""

    def __init__(self, model):
        super().__init__()
        self.decoder, self.head = model.decoder, model.joint.head

    def forward(self, frame, token, hidden, cell):
        output, (hidden, cell) = self.decoder.lstm(self.decoder.embedding(token), (hidden, cell))
        return self.head(torch.relu(frame + self.decoder.decoder_projector(output[0, 0]))), hidden, cell


def load_onnx_sessions():
    """Exports the model with dynamic int8 quantization, unless it is cached, and opens its sessions."""
    directory = get_cache_directory() / "tdt-onnx"
    if not (directory / "step.onnx").exists():
        (directory / "float").mkdir(parents=True, exist_ok=True)
        model = transformers.ParakeetForTDT.from_pretrained(
            MODEL_ALIASES["tdt"], attn_implementation="eager"
        ).eval()
        state = torch.zeros(2, 1, 640)
        for name, module, inputs, axes in (
            ("encoder", Encoder(model), {"features": torch.randn(1, 500, 128)}, {"features": {1: "time"}}),
            (
                "step",
                DecoderStep(model),
                {
                    "frame": torch.zeros(640),
                    "token": torch.tensor([[0]]),
                    "hidden": state,
                    "cell": state.clone(),
                },
                {},
            ),
        ):
            source = str(directory / f"float/{name}.onnx")
            torch.onnx.export(
                module,
                tuple(inputs.values()),
                source,
                input_names=list(inputs),
                dynamic_axes=axes,
                dynamo=False,
            )
            quantize_dynamic(
                source, directory / f"{name}.onnx", ["MatMul", "Gemm", "LSTM"], weight_type=QuantType.QInt8
            )
        shutil.rmtree(directory / "float")
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = torch.get_num_threads()
    # Spinning threads would slow the screenasr run that follows.
    session_options.add_session_config_entry("session.force_spinning_stop", "1")
    return [
        onnxruntime.InferenceSession(directory / f"{name}.onnx", session_options)
        for name in ("encoder", "step")
    ]


def transcribe_with_onnx(sessions, backend, path):
    (encoder, step), blank = sessions, backend.decoder.blank
    frames = encoder.run(None, {"features": backend.feature_extractor(read_audio(path)).numpy()[None]})[0][0]
    state = dict.fromkeys(("hidden", "cell"), np.zeros((2, 1, 640), np.float32)) | {
        "token": np.array([[blank]])
    }
    frame_index, symbol_count, text = 0, 0, ""
    while frame_index < len(frames):
        logits, hidden, cell = step.run(None, state | {"frame": frames[frame_index]})
        token, duration = int(logits[: blank + 1].argmax()), int(logits[blank + 1 :].argmax())
        if token != blank:
            state, text = (
                {"hidden": hidden, "cell": cell, "token": np.array([[token]])},
                text + backend.vocabulary.pieces[token],
            )
        symbol_count = (
            0 if (frame_step := max(duration, token == blank or symbol_count > 9)) else symbol_count + 1
        )
        frame_index += frame_step
    return text.replace("▁", " ")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--every", type=int, default=4, help="use every Nth clip")
    arguments = parser.parse_args()
    cases = read_cases(*sorted((arguments.data / "librispeech").glob("test-*.jsonl")))[:: arguments.every]
    captioner = Captioner()
    compare_with_matrix_products(
        captioner.backend, np.concatenate([read_audio(case.audio) for case in cases[:9]])
    )
    sessions, duration = load_onnx_sessions(), sum(len(read_audio(case.audio)) for case in cases) / 16_000
    systems = {
        "screenasr": lambda path: captioner.caption(path).text,
        "ONNX Runtime int8": lambda path: transcribe_with_onnx(sessions, captioner.backend, path),
    }
    runs = [[time_call(system, case.audio) for system in systems.values()] for case in cases]
    for name, system_runs in zip(systems, zip(*runs, strict=True), strict=True):
        texts, seconds = zip(*system_runs, strict=True)
        wer = compute_wer([case.text for case in cases], texts)
        print(f"{name:18} {duration / sum(seconds):5.1f}x  WER {wer:.2f}")


if __name__ == "__main__":
    main()
