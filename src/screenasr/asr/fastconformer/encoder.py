"""The FastConformer encoder, for complete utterances and for partials.

The items of a batch are concatenated with no padding. Linear layers process all their frames at once, and
only attention and convolution process each item separately.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn import functional

from screenasr.asr.fastconformer.batching import Batch, BatchItem, EncoderCache, PackedBatch, PaddedBatch
from screenasr.nn.linear import Int8Linear, Weights, has_native_bf16, load_linear

MAX_FRAMES = 416  # 33 s. Relative position embeddings are precomputed up to this distance.
SUBSAMPLING = 8
SUBSAMPLING_CONVOLUTIONS = (0, 2, 3, 5, 6)  # Their layer indices in the checkpoint.
LAYER_NORMS = ("norm_feed_forward1", "norm_self_att", "norm_conv", "norm_feed_forward2", "norm_out")
_SUBSAMPLING_BLOCK_FRAMES = 16  # The first convolution's output for one block fits in the CPU cache.
_MAX_GPU_BATCH_FRAMES = 8192


@dataclass(frozen=True)
class EncoderInput:
    features: Tensor
    cache: EncoderCache | None = None
    frames_to_cache: int = 0  # The number of newly computed frames to add to `cache`.


class _RelativePositionAttention:
    def __init__(self, weights: Weights, name: str) -> None:
        self._qkv = load_linear(weights, f"{name}.qkv")
        self._output_projection = load_linear(weights, f"{name}.o_proj")
        self._content_bias, self._position_bias, self._positions = (
            weights[f"{name}.{part}"] for part in ("content_bias", "position_bias", "positions")
        )
        # bf16 attention is twice as fast as fp32, and more precise than the int8 layers around it.
        if isinstance(self._qkv, Int8Linear) and has_native_bf16():
            self._content_bias = self._content_bias.bfloat16()
            self._position_bias = self._position_bias.bfloat16()
            self._positions = self._positions.bfloat16()

    def add_to(self, residual: Tensor, x: Tensor, layer_index: int, batch: Batch) -> None:
        head_count, _, head_size = self._positions.shape
        qkv = (
            self._qkv(x).to(self._positions.dtype).view(len(x), 3, head_count, head_size).permute(1, 2, 0, 3)
        )
        hidden = torch.empty_like(x)
        hidden.view(len(x), head_count, head_size).copy_(
            batch.apply_attention(layer_index, qkv, self._compute_attention).transpose(0, 1)
        )
        self._output_projection.add_to(residual, hidden)

    def _compute_attention(self, queries: Tensor, keys_values: Tensor, padding_mask: Tensor | None) -> Tensor:
        (head_count, batch_size, query_count, head_size), key_count = queries.shape, keys_values.shape[3]
        keys, values = keys_values.flatten(1, 2)
        positions = self._positions[:, MAX_FRAMES - key_count : MAX_FRAMES + query_count - 1]
        position_scores = torch.bmm(queries.flatten(1, 2) + self._position_bias, positions.mT)
        # The score of query i and key j is in column (query_count - 1 - i + j), so a strided view performs
        # the relative shift.
        distance_count = key_count + query_count - 1
        shifted_scores = position_scores.as_strided(
            (head_count * batch_size, query_count, key_count),
            (query_count * distance_count, distance_count - 1, 1),
            query_count - 1,
        )
        content_queries = (queries + self._content_bias[:, None]).flatten(0, 1)
        scores = torch.baddbmm(shifted_scores, content_queries, keys.mT, alpha=head_size**-0.5)
        if padding_mask is not None:
            scores.view(head_count, batch_size, query_count, key_count).masked_fill_(padding_mask, -torch.inf)
        return torch.bmm(scores.softmax(-1), values).view(head_count, batch_size, query_count, head_size)


class _ConvolutionModule:
    def __init__(self, weights: Weights, name: str) -> None:
        self._input_projection = load_linear(weights, f"{name}.pointwise_conv1")
        self._output_projection = load_linear(weights, f"{name}.pointwise_conv2", sparse=True)
        self._kernel_taps = weights[f"{name}.taps"].unbind()
        self._bias = weights[f"{name}.shift"]
        self._padding = self._bias.new_zeros(len(self._kernel_taps) // 2, len(self._bias))

    def add_to(self, residual: Tensor, x: Tensor, layer_index: int, batch: Batch) -> None:
        hidden = batch.apply_convolution(
            layer_index, functional.glu(self._input_projection(x)), self._padding, self._convolve_depthwise
        )
        self._output_projection.add_to(residual, functional.silu(hidden, inplace=True))

    def _convolve_depthwise(self, padded: Tensor) -> Tensor:
        row_count = padded.shape[-2] - 2 * len(self._padding)
        output = torch.addcmul(self._bias, padded[..., :row_count, :], self._kernel_taps[0])
        for offset, tap in enumerate(self._kernel_taps[1:], 1):
            output.addcmul_(padded[..., offset : offset + row_count, :], tap)
        return output


class _FeedForward:
    def __init__(self, weights: Weights, name: str) -> None:
        self._up_projection = load_linear(weights, f"{name}.linear1")
        self._down_projection = load_linear(weights, f"{name}.linear2", sparse=True)

    def add_to(self, residual: Tensor, x: Tensor) -> None:
        self._down_projection.add_to(residual, functional.silu(self._up_projection(x), inplace=True))


class _LayerNorm:
    def __init__(self, weights: Weights, name: str) -> None:
        self._weight, self._bias = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self._weight.shape, self._weight, self._bias)


class _ConformerLayer:
    def __init__(self, weights: Weights, name: str) -> None:
        self._feed_forward1 = _FeedForward(weights, f"{name}.feed_forward1")
        self._attention = _RelativePositionAttention(weights, f"{name}.self_attn")
        self._convolution = _ConvolutionModule(weights, f"{name}.conv")
        self._feed_forward2 = _FeedForward(weights, f"{name}.feed_forward2")
        self._norms = [_LayerNorm(weights, f"{name}.{norm}") for norm in LAYER_NORMS]

    def __call__(self, x: Tensor, layer_index: int, batch: Batch) -> Tensor:
        self._feed_forward1.add_to(x, self._norms[0](x))
        self._attention.add_to(x, self._norms[1](x), layer_index, batch)
        self._convolution.add_to(x, self._norms[2](x), layer_index, batch)
        self._feed_forward2.add_to(x, self._norms[3](x))
        return self._norms[4](x)


class _Subsampling:
    def __init__(self, weights: Weights, name: str) -> None:
        self._convolutions = [
            (
                weights[f"{name}.layers.{index}.weight"].to(memory_format=torch.channels_last),
                weights[f"{name}.layers.{index}.bias"],
            )
            for index in SUBSAMPLING_CONVOLUTIONS
        ]
        self.projection = load_linear(weights, f"{name}.linear")

    def compute_blocks(self, features: Tensor, first_frame: int, block_frames: int) -> list[Tensor]:
        """The input of `projection`, from `first_frame` on.

        Blocks overlap by one frame, so that the output is exact at their boundaries.
        """
        features = features.to(self._convolutions[0][0])
        blocks = []
        for start in range(first_frame, -(-len(features) // SUBSAMPLING), block_frames):
            overlap_frames = min(start, 1)
            block = features[(start - overlap_frames) * SUBSAMPLING : (start + block_frames) * SUBSAMPLING]
            blocks.append(self._subsample_block(block)[overlap_frames:])
        return blocks

    def _subsample_block(self, features: Tensor) -> Tensor:
        x = functional.conv2d(features[None, None], *self._convolutions[0], stride=2, padding=1).relu_()
        for depthwise, pointwise in (self._convolutions[1:3], self._convolutions[3:5]):
            x = functional.conv2d(x, *depthwise, stride=2, padding=1, groups=x.shape[1])
            x = functional.conv2d(x, *pointwise).relu_()
        return x[0].permute(1, 2, 0).flatten(1)


class Encoder:
    def __init__(self, weights: Weights, layer_count: int) -> None:
        self._subsampling = _Subsampling(weights, "encoder.subsampling")
        self._layers = [_ConformerLayer(weights, f"encoder.layers.{index}") for index in range(layer_count)]
        taps = weights["encoder.layers.0.conv.taps"]
        self._padding_frames, self.uses_padding = len(taps) // 2, not taps.is_cpu

    @property
    def max_batch_frames(self) -> int:
        """A larger batch is no faster, and uses more memory."""
        return _MAX_GPU_BATCH_FRAMES if self.uses_padding else MAX_FRAMES

    def __call__(self, inputs: Sequence[EncoderInput]) -> list[Tensor]:
        """Returns, for each input, the encoded frames that were not already in its cache."""
        caches = [encoder_input.cache or EncoderCache() for encoder_input in inputs]
        block_frames = MAX_FRAMES if self.uses_padding else _SUBSAMPLING_BLOCK_FRAMES
        subsampled = [
            torch.cat(
                self._subsampling.compute_blocks(encoder_input.features, cache.frame_count, block_frames)
            )
            for encoder_input, cache in zip(inputs, caches, strict=True)
        ]
        rows = [slice(*bounds) for bounds in pairwise(accumulate(map(len, subsampled), initial=0))]
        items = [
            BatchItem(span, cache, encoder_input.frames_to_cache)
            for span, cache, encoder_input in zip(rows, caches, inputs, strict=True)
        ]
        x = self._subsampling.projection(torch.cat(subsampled))
        batch: Batch = (
            PaddedBatch(items, self._padding_frames, x.device) if self.uses_padding else PackedBatch(items)
        )
        for index, layer in enumerate(self._layers):
            x = layer(x, index, batch)
        for item in items:
            item.cache.frame_count += item.frames_to_cache
        return [x[span] for span in rows]
