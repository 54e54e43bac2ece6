"""SigLIP's image and text encoders, on the same linear layers as ASR. Each loads on first use."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image as Pillow
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional

from screenasr.nn.device import DeviceConfig, TensorFile
from screenasr.nn.linear import FloatLinear, Int8Linear, Linear, detect_int8_weight_limit, quantize_weight
from screenasr.utils.heap import trim_heap
from screenasr.utils.hub import download_files
from screenasr.utils.units import FloatArray, ImageArray

REPOSITORY = "google/siglip2-base-patch16-224"
_LAYER_COUNT = 12
_HEAD_COUNT = 12
_PATCH_PIXELS = 16
_IMAGE_PIXELS = 224
_MAX_TOKENS = 64


class _WeightLoader:
    def __init__(self, path: Path, prefix: str, device_config: DeviceConfig) -> None:
        self._file, self._prefix, self._device_config = TensorFile(path), prefix, device_config
        self._int8_limit = detect_int8_weight_limit() if device_config.precision == "int8" else None

    def __getitem__(self, name: str) -> Tensor:
        return self._device_config.move_tensor(self._file[f"{self._prefix}.{name}"])

    def load_parameters(self, *names: str) -> tuple[Tensor, Tensor]:
        """Returns the weight and bias of one layer, or concatenates those of layers that share an input."""
        weight, bias = (torch.cat([self[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
        return weight, bias

    def create_linear(self, weight: Tensor, bias: Tensor, sparse: bool = False) -> Linear:
        return (
            Int8Linear(*quantize_weight(weight, self._int8_limit), bias, sparse)
            if self._int8_limit
            else FloatLinear(weight, bias)
        )


def _apply_layer_norm(x: Tensor, weights: tuple[Tensor, Tensor]) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], *weights, eps=1e-6)


def _compute_attention(queries: Tensor, keys: Tensor, values: Tensor, batch_size: int) -> Tensor:
    heads = (
        x.unflatten(0, (batch_size, -1)).unflatten(2, (_HEAD_COUNT, -1)).transpose(1, 2)
        for x in (queries, keys, values)
    )
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(len(queries), -1)


class _Mlp:
    def __init__(self, weights: _WeightLoader, name: str, norm_name: str) -> None:
        self._norm = weights.load_parameters(f"{name}.{norm_name}")
        self._up_projection = weights.create_linear(*weights.load_parameters(f"{name}.mlp.fc1"))
        self._down_projection = weights.create_linear(
            *weights.load_parameters(f"{name}.mlp.fc2"), sparse=True
        )

    def __call__(self, x: Tensor) -> Tensor:
        """Adds the block's output to `x` in place."""
        # The exact GELU is within 0.001 of the model's tanh form, and three times as fast.
        self._down_projection.add_to(
            x, functional.gelu(self._up_projection(_apply_layer_norm(x, self._norm)))
        )
        return x


class _EncoderLayer:
    def __init__(self, weights: _WeightLoader, index: int) -> None:
        name = f"encoder.layers.{index}"
        self._norm = weights.load_parameters(f"{name}.layer_norm1")
        self._qkv_projection = weights.create_linear(
            *weights.load_parameters(*(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        )
        self._output_projection = weights.create_linear(
            *weights.load_parameters(f"{name}.self_attn.out_proj")
        )
        self._mlp = _Mlp(weights, name, "layer_norm2")
        trim_heap()

    def __call__(self, x: Tensor, batch_size: int) -> Tensor:
        queries, keys, values = self._qkv_projection(_apply_layer_norm(x, self._norm)).chunk(3, 1)
        self._output_projection.add_to(x, _compute_attention(queries, keys, values, batch_size))
        return self._mlp(x)


class _Transformer:
    def __init__(self, weights: _WeightLoader, final_norm_name: str) -> None:
        self._position_embedding = weights["embeddings.position_embedding.weight"]
        self._layers = [_EncoderLayer(weights, index) for index in range(_LAYER_COUNT)]
        self._norm = weights.load_parameters(final_norm_name)

    def __call__(self, embeddings: Tensor) -> Tensor:
        x = (embeddings + self._position_embedding).flatten(0, 1)
        for layer in self._layers:
            x = layer(x, len(embeddings))
        return _apply_layer_norm(x, self._norm).view_as(embeddings)


class _ImageEncoder:
    def __init__(self, weights: _WeightLoader) -> None:
        self._patch_embedding = weights.load_parameters("embeddings.patch_embedding")
        self._transformer = _Transformer(weights, "post_layernorm")
        weight, bias = (weights[f"head.attention.in_proj_{part}"] for part in ("weight", "bias"))
        width = weight.shape[1]
        self._query = functional.linear(weights["head.probe"][0], weight[:width], bias[:width])
        self._kv_projection = weights.create_linear(weight[width:], bias[width:])
        self._output_projection = FloatLinear(*weights.load_parameters("head.attention.out_proj"))
        self._mlp = _Mlp(weights, "head", "layernorm")

    def __call__(self, pixels: Tensor) -> Tensor:
        patches = (
            functional.conv2d(pixels, *self._patch_embedding, stride=_PATCH_PIXELS).flatten(2).mT.contiguous()
        )
        keys, values = self._kv_projection(self._transformer(patches).flatten(0, 1)).chunk(2, 1)
        pooled = _compute_attention(self._query.expand(len(pixels), -1), keys, values, len(pixels))
        return self._mlp(self._output_projection(pooled))


class Siglip:
    def __init__(self, device_config: DeviceConfig) -> None:
        self._device_config = device_config
        self._path, self._tokenizer_path = download_files(
            REPOSITORY, ["model.safetensors", "tokenizer.model"]
        )
        sample = TensorFile(self._path)["text_model.head.weight"].numpy()
        self.fingerprint = hashlib.sha256(sample.tobytes()).hexdigest()

    @cached_property
    def _image_encoder(self) -> _ImageEncoder:
        return _ImageEncoder(_WeightLoader(self._path, "vision_model", self._device_config))

    @cached_property
    def _text_encoder(self) -> tuple[SentencePieceProcessor, _Transformer, Linear]:
        weights = _WeightLoader(self._path, "text_model", self._device_config)
        tokenizer = SentencePieceProcessor(str(self._tokenizer_path))  # A tenth of tokenizer.json's memory.
        return (
            tokenizer,
            _Transformer(weights, "final_layer_norm"),
            FloatLinear(*weights.load_parameters("head")),
        )

    @torch.inference_mode()
    def embed_images(self, images: Sequence[ImageArray]) -> FloatArray:
        resized = [
            Pillow.fromarray(image).resize((_IMAGE_PIXELS, _IMAGE_PIXELS), Pillow.Resampling.BILINEAR)
            for image in images
        ]
        pixels = torch.from_numpy(np.array(resized)).permute(0, 3, 1, 2) / 127.5 - 1
        return self._image_encoder(self._device_config.move_tensor(pixels)).float().cpu().numpy()

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        tokenizer, transformer, head = self._text_encoder
        encoded = [[*tokenizer.encode(text.lower())[: _MAX_TOKENS - 1], tokenizer.eos_id()] for text in texts]
        ids = torch.tensor([row + [tokenizer.pad_id()] * (_MAX_TOKENS - len(row)) for row in encoded])
        with safe_open(
            self._path, "pt"
        ) as file:  # Memory-mapped: the table is 790 MB, and few rows are read.
            embeddings = file.get_tensor("text_model.embeddings.token_embedding.weight")[ids]
        return head(transformer(self._device_config.move_tensor(embeddings))[:, -1]).float().cpu().numpy()
