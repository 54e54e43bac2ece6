"""Creates NeMo models locally, with random weights or those of a `transformers` Parakeet."""

import screenasr  # noqa: F401  It turns off telemetry, so it precedes the other libraries.

# isort: split
import json

import nemo.collections.asr as asr
import torch
from omegaconf import OmegaConf
from safetensors.torch import load_file
from sentencepiece import sentencepiece_model_pb2

from screenasr.asr.fastconformer.checkpoint import MODEL_ALIASES
from screenasr.asr.fastconformer.nemo import convert_parameter_name
from screenasr.utils.hub import download_files

MODULES = "nemo.collections.asr.modules"
CLASSES = {
    "ctc": "EncDecCTCModelBPE",
    "rnnt": "EncDecRNNTBPEModel",
    "tdt": "EncDecRNNTBPEModel",
    "hybrid": "EncDecHybridRNNTCTCBPEModel",
}
DURATIONS = [0, 1, 2, 3, 4]


def write_tokenizer(directory, name):
    """Rebuilds the SentencePiece model from a tokenizer.json, whose pieces are in merge order."""
    tokenizer = json.loads(download_files(MODEL_ALIASES[name], ["tokenizer.json"])[0].read_bytes())
    ids, model = tokenizer["model"]["vocab"], sentencepiece_model_pb2.ModelProto()
    model.trainer_spec.model_type = model.trainer_spec.BPE
    for piece in sorted(ids, key=ids.get):
        model.pieces.add(piece=piece, score=-ids[piece], type=2 if piece == "<unk>" else 1)
    (directory / "tokenizer.model").write_bytes(model.SerializeToString())
    (directory / "vocab.txt").write_text("\n".join(ids))


def make_model(
    model_type, directory, tokenizer_name="ctc", hidden_size=64, mel_count=80, lstm_layers=1, **encoder
):
    write_tokenizer(directory, tokenizer_name)
    encoder = {"n_layers": 2, "d_model": 64, "n_heads": 4, "subsampling_conv_channels": 16} | encoder
    width = encoder["d_model"]
    ctc = {"_target_": f"{MODULES}.ConvASRDecoder", "feat_in": width, "num_classes": -1, "vocabulary": []}
    config = {
        "sample_rate": 16000,
        "tokenizer": {"dir": str(directory), "type": "bpe"},
        "preprocessor": {
            "_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor",
            "window_size": 0.025,
            "features": mel_count,
        },
        "encoder": {
            "_target_": f"{MODULES}.ConformerEncoder",
            "feat_in": mel_count,
            "subsampling": "dw_striding",
            "subsampling_factor": 8,
            "conv_kernel_size": 9,
            **encoder,
        },
        "decoder": ctc,
    }
    if model_type != "ctc":
        config |= {
            "model_defaults": {"enc_hidden": width, "pred_hidden": hidden_size},
            "decoder": {
                "_target_": f"{MODULES}.RNNTDecoder",
                "prednet": {"pred_hidden": hidden_size, "pred_rnn_layers": lstm_layers},
            },
            "joint": {
                "_target_": f"{MODULES}.RNNTJoint",
                "jointnet": {"joint_hidden": hidden_size, "activation": "relu", "dropout": 0.2},
            },
            "decoding": {"strategy": "greedy_batch", "greedy": {"max_symbols": 10}},
            "loss": {"loss_name": "pytorch"},
        }
    if model_type == "tdt":
        config["joint"]["num_extra_outputs"] = len(DURATIONS)
        config["decoding"] |= {"model_type": "tdt", "durations": DURATIONS}
        config["loss"] = {"loss_name": "tdt_pytorch", "tdt_pytorch_kwargs": {"durations": DURATIONS}}
    if model_type == "hybrid":
        config["aux_ctc"] = {"ctc_loss_weight": 0.3, "decoder": ctc, "decoding": {"strategy": "greedy"}}
    return getattr(asr.models, CLASSES[model_type])(OmegaConf.create(config)).eval()


@torch.no_grad()
def create_parakeet_tdt(directory):
    sizes = {"n_layers": 24, "d_model": 1024, "n_heads": 8, "subsampling_conv_channels": 256}
    model = make_model("tdt", directory, "tdt", 640, 128, 2, **sizes, xscaling=False, use_bias=False)
    weights = load_file(download_files(MODEL_ALIASES["tdt"], ["model.safetensors"])[0])
    for name, tensor in model.state_dict().items():
        if not name.startswith("preprocessor"):
            tensor.copy_(weights[convert_parameter_name(name)])
    return model
