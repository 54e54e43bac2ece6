"""Reads a .nemo archive as a `transformers` checkpoint, without running its code or extracting it."""

import pickle
import re
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import torch
import yaml
from sentencepiece import SentencePieceProcessor

from screenasr.errors import ModelError
from screenasr.nn.linear import Weights

# For each setting of each configuration section: NeMo's default, and the supported values.
_SUPPORTED_SETTINGS: dict[str, dict[str, tuple[Any, list[Any]]]] = {
    "preprocessor": {
        "sample_rate": (16000, [16000]), "window_size": (0.02, [0.025]), "window_stride": (0.01, [0.01]),
        "window": ("hann", ["hann"]), "normalize": ("per_feature", ["per_feature"]), "log": (True, [True]),
        "preemph": (0.97, [0.97]), "lowfreq": (0, [0]), "highfreq": (None, [None, 8000]),
        "n_fft": (None, [None, 512]),
        "frame_splicing": (1, [1]), "mag_power": (2, [2]), "exact_pad": (False, [False]),
    },
    "encoder": {
        "subsampling": ("striding", ["dw_striding"]), "subsampling_factor": (4, [8]),
        "causal_downsampling": (False, [False]), "self_attention_model": ("rel_pos", ["rel_pos"]),
        "att_context_size": (None, [None, [-1, -1]]), "conv_norm_type": ("batch_norm", ["batch_norm"]),
        "conv_context_size": (None, [None]), "reduction": (None, [None]), "feat_out": (-1, [-1]),
    },
    "tokenizer": {"type": (None, ["bpe"])},
}  # fmt: skip
_PARAMETER_RENAMES = (
    (r"encoder\.pre_encode\.conv\.", "encoder.subsampling.layers."),
    (r"encoder\.pre_encode\.out\.", "encoder.subsampling.linear."),
    (r"self_attn\.linear_([qkv])\.", r"self_attn.\1_proj."),
    (r"self_attn\.linear_out\.", "self_attn.o_proj."),
    (r"self_attn\.linear_pos\.", "self_attn.relative_k_proj."),
    (r"self_attn\.pos_bias_", "self_attn.bias_"),
    (r"conv\.batch_norm\.", "conv.norm."),
    (r"^decoder\.decoder_layers\.0\.", "ctc_head."),
    (r"decoder\.prediction\.embed\.", "decoder.embedding."),
    (r"decoder\.prediction\.dec_rnn\.lstm\.", "decoder.lstm."),
    (r"joint\.enc\.", "encoder_projector."),
    (r"joint\.pred\.", "decoder.decoder_projector."),
    (r"joint\.joint_net\.\d\.", "joint.head."),
)
_MAX_METADATA_BYTES = 50_000_000


def read_config(path: Path) -> tuple[dict[str, Any], list[str]]:
    """Returns the configuration in the `transformers` format, and the tokenizer's pieces."""
    with tarfile.open(path) as archive:
        config = yaml.safe_load(_open_member(archive, "model_config.yaml").read(_MAX_METADATA_BYTES))
        _validate_config(config)
        name = config["tokenizer"]["model_path"].removeprefix("nemo:")
        tokenizer = SentencePieceProcessor(model_proto=_open_member(archive, name).read(_MAX_METADATA_BYTES))
    pieces = [tokenizer.id_to_piece(token) for token in range(len(tokenizer))]
    encoder = config["encoder"]
    channels = encoder.get("subsampling_conv_channels", -1)
    converted_config: dict[str, Any] = {
        "model_type": "parakeet_ctc",
        "pad_token_id": len(pieces),
        "encoder_config": {
            "hidden_size": encoder["d_model"],
            "num_hidden_layers": encoder["n_layers"],
            "num_mel_bins": encoder["feat_in"],
            "scale_input": encoder.get("xscaling", True),
            "subsampling_conv_channels": channels if channels > 0 else encoder["d_model"],
        },
    }
    if "joint" in config:  # A hybrid model uses its transducer, as it does by default in NeMo.
        converted_config |= {
            "model_type": "parakeet_tdt",
            "blank_token_id": len(pieces),
            "num_decoder_layers": config["decoder"]["prednet"]["pred_rnn_layers"],
            "durations": _get_durations(config),
        }
    return converted_config, pieces


def read_weights(path: Path) -> Weights:
    with tarfile.open(path) as archive:
        try:
            state_dict = torch.load(_open_member(archive, "model_weights.ckpt"), "cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise ModelError(f"{path} contains pickled code, which is unsafe to load") from None
    if any("adapter" in name for name in state_dict):
        raise ModelError("NeMo adapters are not implemented")
    return {convert_parameter_name(name): tensor for name, tensor in state_dict.items()}


def convert_parameter_name(name: str) -> str:
    for pattern, replacement in _PARAMETER_RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _open_member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    for member in archive:
        if member.isfile() and PurePosixPath(member.name).name == PurePosixPath(name).name:
            return cast(IO[bytes], archive.extractfile(member))
    raise ValueError(f"the archive does not contain {name}")


def _get_durations(config: dict[str, Any]) -> list[int]:
    """The TDT durations; empty for RNNT."""
    extra_output_count = config["joint"].get("num_extra_outputs", 0)
    durations = config.get("decoding", {}).get("durations") or config.get("model_defaults", {}).get(
        "tdt_durations"
    )
    if extra_output_count and len(durations or []) != extra_output_count:
        raise ModelError("multi-blank transducers are not implemented")
    return list(durations) if extra_output_count else []


def _validate_config(config: dict[str, Any]) -> None:
    def get_class_name(section: str) -> str:
        return str((config.get(section) or {}).get("_target_", "nothing")).rpartition(".")[2]

    model_class = str(config.get("target", "model")).rpartition(".")[2]
    supported_classes = {
        "encoder": ["ConformerEncoder"],
        "decoder": ["RNNTDecoder" if "joint" in config else "ConvASRDecoder"],
    }
    supported_classes |= {"joint": ["RNNTJoint"]} if "joint" in config else {}
    unsupported_features = [
        f"{get_class_name(section)} as its {section}"
        for section, class_names in supported_classes.items()
        if get_class_name(section) not in class_names
    ]
    unsupported_features += [
        f"{section}.{setting} = {value}"
        for section, settings in _SUPPORTED_SETTINGS.items()
        for setting, (default, supported) in settings.items()
        if (value := (config.get(section) or {}).get(setting, default)) not in supported
    ]
    if not unsupported_features and "joint" in config:
        joint, decoder = config["joint"]["jointnet"], config["decoder"]
        requirements = {
            f"a joint with {joint['activation']}": joint["activation"] == "relu",
            "joint_hidden != pred_hidden": joint["joint_hidden"] == decoder["prednet"]["pred_hidden"],
            "a normalized decoder": not decoder.get("normalization_mode"),
            "blank_as_pad = False": decoder.get("blank_as_pad", True),
            "language prompts": "Prompt" not in model_class,
        }
        unsupported_features += [
            feature for feature, is_satisfied in requirements.items() if not is_satisfied
        ]
    if unsupported_features:
        raise ModelError(
            f"this {model_class} has {unsupported_features[0]}; "
            "only offline FastConformer CTC, RNNT and TDT are implemented"
        )
