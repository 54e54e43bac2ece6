"""SmolLM2, a small causal language model, on the same linear layers as the speech encoder."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from screenasr.nn.device import DeviceConfig, TensorFile
from screenasr.nn.linear import FloatLinear, Int8Linear, Linear, detect_int8_weight_limit, quantize_weight
from screenasr.utils.heap import trim_heap
from screenasr.utils.hub import download_files

REPOSITORY = "HuggingFaceTB/SmolLM2-135M"
_LAYER_COUNT, _QUERY_HEADS, _KEY_HEADS, _HEAD_SIZE = 30, 9, 3, 64
_ROPE_BASE, _NORM_EPSILON = 100_000, 1e-5


class _Weights:
    def __init__(self, path: Path, device_config: DeviceConfig) -> None:
        self.file, self._device_config = TensorFile(path), device_config
        self._int8_limit = detect_int8_weight_limit() if device_config.precision == "int8" else None

    def load_tensor(self, *names: str) -> Tensor:
        """Several names give the fused weight of layers that share an input."""
        return self._device_config.move_tensor(
            torch.cat([self.file[f"model.{name}.weight"] for name in names])
        )

    def load_linear(self, *names: str) -> Linear:
        weight = self.load_tensor(*names)
        if self._int8_limit:
            return Int8Linear(*quantize_weight(weight, self._int8_limit), None)
        return FloatLinear(weight, None)


def _apply_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, _NORM_EPSILON)


class _Layer:
    def __init__(self, weights: _Weights, index: int) -> None:
        name = f"layers.{index}"
        self._attention_norm = weights.load_tensor(f"{name}.input_layernorm")
        self._qkv = weights.load_linear(*(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        self._output = weights.load_linear(f"{name}.self_attn.o_proj")
        self._mlp_norm = weights.load_tensor(f"{name}.post_attention_layernorm")
        self._gate_up = weights.load_linear(f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj")
        self._down = weights.load_linear(f"{name}.mlp.down_proj")

    def update_states(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> None:
        heads = (
            self._qkv(_apply_rms_norm(x, self._attention_norm)).view(len(x), -1, _HEAD_SIZE).transpose(0, 1)
        )
        rotated, values = heads[None].split([_QUERY_HEADS + _KEY_HEADS, _KEY_HEADS], 1)
        rotated = torch.addcmul(rotated * cos, rotated.roll(_HEAD_SIZE // 2, -1), sin)
        queries, keys = rotated.split([_QUERY_HEADS, _KEY_HEADS], 1)
        attended = functional.scaled_dot_product_attention(queries, keys, values, mask, enable_gqa=True)
        self._output.add_to(x, attended[0].transpose(0, 1).reshape(len(x), -1))
        gate, up = self._gate_up(_apply_rms_norm(x, self._mlp_norm)).chunk(2, 1)
        self._down.add_to(x, functional.silu(gate).mul_(up))


class _Transformer:
    def __init__(self, path: Path, device_config: DeviceConfig) -> None:
        weights, self._device_config = _Weights(path, device_config), device_config
        self._embeddings = weights.file["model.embed_tokens.weight"]
        self._head = weights.load_linear("embed_tokens")
        self._layers = [_Layer(weights, index) for index in range(_LAYER_COUNT)]
        self._norm = weights.load_tensor("norm")
        trim_heap()

    def predict_tokens(self, tokens: Tensor, positions: Tensor, mask: Tensor, rows: Tensor) -> Tensor:
        """Log-probabilities of the token that follows each of `rows`."""
        angles = positions[:, None] * _ROPE_BASE ** -(torch.arange(0, _HEAD_SIZE, 2) / _HEAD_SIZE)
        cos, sin = angles.cos().repeat(1, 2), torch.cat([-angles.sin(), angles.sin()], 1)
        bias = torch.zeros(mask.shape).masked_fill_(~mask, -torch.inf)
        x, cos, sin, bias = map(self._device_config.move_tensor, (self._embeddings[tokens], cos, sin, bias))
        for layer in self._layers:
            layer.update_states(x, cos, sin, bias)
        return self._head(_apply_rms_norm(x[rows], self._norm)).float().log_softmax(1).cpu()


class SmolLm:
    def __init__(self, device_config: DeviceConfig) -> None:
        """The weights are read at the first query, since audio alone never needs them."""
        self._device_config = device_config
        self._weights_path, self._tokenizer_path = download_files(
            REPOSITORY, ["model.safetensors", "tokenizer.json"]
        )

    @cached_property
    def _model(self) -> tuple[_Transformer, Tokenizer]:
        return _Transformer(self._weights_path, self._device_config), Tokenizer.from_file(
            str(self._tokenizer_path)
        )

    @torch.inference_mode()
    def score_continuations(self, prompt: str, continuations: Sequence[str]) -> list[float]:
        """The log-probability of each continuation, in one pass over a tree of shared prefixes."""
        transformer, tokenizer = self._model
        nodes: dict[tuple[int, int], int] = {}  # From a parent row and a token to the token's row.

        def add_path(parent: int, tokens: Sequence[int]) -> list[int]:
            return [parent, *(parent := nodes.setdefault((parent, token), len(nodes)) for token in tokens)]

        prompt_end = add_path(-1, tokenizer.encode(prompt).ids)[-1]
        targets = [tokenizer.encode(text).ids for text in continuations]
        paths = [add_path(prompt_end, tokens[:-1]) for tokens in targets]  # A last token is no input.
        mask = torch.eye(len(nodes), dtype=torch.bool)
        for (parent, _), row in nodes.items():
            if parent >= 0:
                mask[row] |= mask[parent]
        scores = transformer.predict_tokens(
            torch.tensor([token for _, token in nodes]),
            mask.sum(1) - 1,
            mask,
            torch.arange(prompt_end, len(nodes)),
        )
        return [
            float(scores[torch.tensor(path) - prompt_end, tokens].sum())
            for path, tokens in zip(paths, targets, strict=True)
        ]
