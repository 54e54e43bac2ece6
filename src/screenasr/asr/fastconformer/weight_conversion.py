"""Converts a `transformers` checkpoint to the tensors that the encoder and decoders load."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from screenasr.asr.fastconformer.encoder import LAYER_NORMS, MAX_FRAMES, SUBSAMPLING_CONVOLUTIONS
from screenasr.nn.linear import Weights, quantize_weight

type NamedTensors = Iterator[tuple[str, Tensor]]

_BATCH_NORM_EPSILON = 1e-5


class WeightConverter:
    """Fuses projections and folds constants. Quantizes the linear layers unless `max_int8_weight` is None."""

    def __init__(self, source: Weights, config: dict[str, Any], max_int8_weight: int | None) -> None:
        self._source, self._config, self._max_int8_weight = source, config, max_int8_weight
        self._encoder_config = config["encoder_config"]

    def __iter__(self) -> NamedTensors:
        hidden_size = self._encoder_config["hidden_size"]
        yield from self._convert_subsampling(hidden_size**0.5 if self._encoder_config["scale_input"] else 1.0)
        distances = torch.arange(MAX_FRAMES - 1, -MAX_FRAMES, -1)
        angles = distances[:, None] / 10000 ** (torch.arange(0, hidden_size, 2) / hidden_size)
        positions = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
        for index in range(self._encoder_config["num_hidden_layers"]):
            yield from self._convert_layer(f"encoder.layers.{index}", positions)
        if self._config["model_type"] == "parakeet_ctc":
            yield from self._convert_linear("ctc_head")
        else:
            yield from self._convert_transducer()

    def _read_tensor(self, name: str) -> Tensor:
        return self._source[name].float()

    def _read_bias(self, name: str) -> Tensor | None:
        return self._read_tensor(f"{name}.bias") if f"{name}.bias" in self._source else None

    def _copy_parameters(self, name: str) -> NamedTensors:
        for part in ("weight", "bias"):
            yield f"{name}.{part}", self._read_tensor(f"{name}.{part}")

    def _emit_linear(self, name: str, weight: Tensor, bias: Tensor | None) -> NamedTensors:
        if self._max_int8_weight:
            weight, scale = quantize_weight(weight, self._max_int8_weight)
            yield f"{name}.scale", scale
        yield f"{name}.weight", weight
        if bias is not None:
            yield f"{name}.bias", bias

    def _convert_linear(self, name: str, multiplier: float = 1.0) -> NamedTensors:
        weight, bias = self._read_tensor(f"{name}.weight").flatten(1), self._read_bias(name)
        if multiplier != 1.0:
            weight, bias = weight * multiplier, None if bias is None else bias * multiplier
        yield from self._emit_linear(name, weight, bias)

    def _convert_subsampling(self, multiplier: float) -> NamedTensors:
        for index in SUBSAMPLING_CONVOLUTIONS:
            yield from self._copy_parameters(f"encoder.subsampling.layers.{index}")
        name = "encoder.subsampling.linear"
        # The convolutions' output is channels-last. This layer is not quantized: it is small, and its input
        # has outliers.
        weight = self._read_tensor(f"{name}.weight").unflatten(
            1, (self._encoder_config["subsampling_conv_channels"], -1)
        )
        yield f"{name}.weight", weight.transpose(1, 2).flatten(1) * multiplier
        yield f"{name}.bias", self._read_tensor(f"{name}.bias") * multiplier

    def _convert_layer(self, layer: str, positions: Tensor) -> NamedTensors:
        for norm in LAYER_NORMS:
            yield from self._copy_parameters(f"{layer}.{norm}")
        for feed_forward in ("feed_forward1", "feed_forward2"):
            yield from self._convert_linear(f"{layer}.{feed_forward}.linear1")
            yield from self._convert_linear(f"{layer}.{feed_forward}.linear2", multiplier=0.5)
        yield from self._convert_attention(f"{layer}.self_attn", positions)
        yield from self._convert_convolution(f"{layer}.conv")

    def _convert_attention(self, name: str, positions: Tensor) -> NamedTensors:
        parts = [f"{name}.{part}_proj" for part in "qkv"]
        biases = [bias for part in parts if (bias := self._read_bias(part)) is not None]
        weight = torch.cat([self._read_tensor(f"{part}.weight") for part in parts])
        yield from self._emit_linear(f"{name}.qkv", weight, torch.cat(biases) if biases else None)
        yield from self._convert_linear(f"{name}.o_proj")
        content_bias = self._read_tensor(f"{name}.bias_u")
        yield f"{name}.content_bias", content_bias[:, None]
        yield f"{name}.position_bias", self._read_tensor(f"{name}.bias_v")[:, None]
        keys = (positions @ self._read_tensor(f"{name}.relative_k_proj.weight").T).unflatten(
            1, content_bias.shape
        )
        yield f"{name}.positions", keys.transpose(0, 1) * content_bias.shape[1] ** -0.5

    def _convert_convolution(self, name: str) -> NamedTensors:
        yield from self._convert_linear(f"{name}.pointwise_conv1")
        yield from self._convert_linear(f"{name}.pointwise_conv2")
        variance = self._read_tensor(f"{name}.norm.running_var")
        multiplier = self._read_tensor(f"{name}.norm.weight") / (variance + _BATCH_NORM_EPSILON).sqrt()
        shift = -self._read_tensor(f"{name}.norm.running_mean")
        if (bias := self._read_bias(f"{name}.depthwise_conv")) is not None:
            shift = shift + bias
        yield f"{name}.taps", self._read_tensor(f"{name}.depthwise_conv.weight")[:, 0].T * multiplier
        yield f"{name}.shift", shift * multiplier + self._read_tensor(f"{name}.norm.bias")

    def _convert_transducer(self) -> NamedTensors:
        for name in ("encoder_projector", "decoder.decoder_projector", "joint.head"):
            yield from self._convert_linear(name)
        yield "decoder.embedding", self._read_tensor("decoder.embedding.weight")
        for index in range(self._config["num_decoder_layers"]):
            for connection in ("ih", "hh"):
                weight, bias = (
                    self._read_tensor(f"decoder.lstm.{part}_{connection}_l{index}")
                    for part in ("weight", "bias")
                )
                yield from self._emit_linear(f"decoder.lstm.{index}.{connection}", weight, bias)
