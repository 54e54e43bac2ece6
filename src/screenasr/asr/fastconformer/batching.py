"""Batch layouts for attention and convolution, the two operations that must not mix a batch's items.

On a CPU, items are processed sequentially, with no padding. On a GPU, kernel launches would dominate, so
items are padded into one tensor, and the number of kernels does not depend on the batch size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

# Takes queries (heads, batch, queries, head size), keys and values (2, heads, batch, keys, head size), and
# a padding mask.
type AttentionFunction = Callable[[Tensor, Tensor, Tensor | None], Tensor]
# Takes rows with context on both sides, and returns the rows without it.
type ConvolutionFunction = Callable[[Tensor], Tensor]


@dataclass
class EncoderCache:
    """The state of an utterance's first `frame_count` frames, which are not recomputed. Keyed by layer."""

    frame_count: int = 0
    keys_values: dict[int, Tensor] = field(default_factory=dict)
    convolution_states: dict[int, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchItem:
    rows: slice
    cache: EncoderCache
    frames_to_cache: int  # The number of leading rows to add to the cache.


class Batch(Protocol):
    def apply_attention(self, layer_index: int, qkv: Tensor, attend: AttentionFunction) -> Tensor:
        """Maps (3, heads, rows, head size) to (heads, rows, head size)."""

    def apply_convolution(
        self, layer_index: int, x: Tensor, padding: Tensor, convolve: ConvolutionFunction
    ) -> Tensor: ...


class PackedBatch:
    def __init__(self, items: Sequence[BatchItem]) -> None:
        self._items = items

    def apply_attention(self, layer_index: int, qkv: Tensor, attend: AttentionFunction) -> Tensor:
        results = []
        for item in self._items:
            cache, keys_values = item.cache, qkv[1:, :, item.rows]
            if cache.frame_count:
                keys_values = torch.cat([cache.keys_values[layer_index], keys_values], dim=2)
            if item.frames_to_cache:
                cache.keys_values[layer_index] = keys_values[:, :, : cache.frame_count + item.frames_to_cache]
            results.append(attend(qkv[0, :, None, item.rows], keys_values[:, :, None], None)[:, 0])
        return _concatenate_tensors(results, 1)

    def apply_convolution(
        self, layer_index: int, x: Tensor, padding: Tensor, convolve: ConvolutionFunction
    ) -> Tensor:
        results = []
        for item in self._items:
            padded = torch.cat(
                [item.cache.convolution_states.get(layer_index, padding), x[item.rows], padding]
            )
            if item.frames_to_cache:
                item.cache.convolution_states[layer_index] = padded[
                    item.frames_to_cache : item.frames_to_cache + len(padding)
                ].clone()
            results.append(convolve(padded))
        return _concatenate_tensors(results, 0)


class PaddedBatch:
    """Items are padded on the left, so that their ends align and they share relative positions."""

    def __init__(self, items: Sequence[BatchItem], padding_frames: int, device: torch.device) -> None:
        self._items, self._items_to_cache = items, [item for item in items if item.frames_to_cache]
        row_count = items[-1].rows.stop
        queries = [torch.arange(item.rows.start, item.rows.stop) for item in items]
        # Indices from `row_count` on refer to what is appended to the new rows: the cached keys and values
        # in `apply_attention`, or the zero padding and the convolution states in `apply_convolution`.
        cache_ranges = pairwise(accumulate((item.cache.frame_count for item in items), initial=row_count))
        keys = [
            torch.cat([torch.arange(*cache_range), rows])
            for cache_range, rows in zip(cache_ranges, queries, strict=True)
        ]
        context_rows = torch.arange(row_count, row_count + padding_frames * (len(items) + 1))
        padding, *states = context_rows.split(padding_frames)
        windows = [torch.cat([state, rows, padding]) for state, rows in zip(states, queries, strict=True)]
        self._query_indices, self._key_indices, self._window_indices = (
            pad_sequence(indices, True, -1, padding_side="left").to(device)
            for indices in (queries, keys, windows)
        )
        self._padding_mask = (self._key_indices < 0)[:, None]
        self._valid_rows = (self._query_indices >= 0).flatten().nonzero()[:, 0]

        empty = torch.empty(0, dtype=torch.int64)  # torch.cat rejects an empty list.
        cached_keys, new_states = [empty], [empty]
        for item, item_keys, window in zip(items, keys, windows, strict=True):
            if item.frames_to_cache:
                cached_keys.append(item_keys[: item.cache.frame_count + item.frames_to_cache])
                new_states.append(window[item.frames_to_cache : item.frames_to_cache + padding_frames])
        self._cached_key_indices = torch.cat(cached_keys).to(device)
        self._state_indices = torch.cat(new_states).to(device)

    def apply_attention(self, layer_index: int, qkv: Tensor, attend: AttentionFunction) -> Tensor:
        cached = [item.cache.keys_values[layer_index] for item in self._items if item.cache.frame_count]
        keys_values = torch.cat([qkv[1:], *cached], dim=2)
        if self._items_to_cache:
            # With views instead of copies, one stream's cache would retain the whole batch.
            sizes = [item.cache.frame_count + item.frames_to_cache for item in self._items_to_cache]
            copies = torch.ops.aten.split_with_sizes_copy(
                keys_values[:, :, self._cached_key_indices], sizes, 2
            )
            for item, copy in zip(self._items_to_cache, copies, strict=True):
                item.cache.keys_values[layer_index] = copy
        output = attend(
            qkv[0][:, self._query_indices], keys_values[:, :, self._key_indices], self._padding_mask
        )
        return output.flatten(1, 2)[:, self._valid_rows]

    def apply_convolution(
        self, layer_index: int, x: Tensor, padding: Tensor, convolve: ConvolutionFunction
    ) -> Tensor:
        rows = torch.cat(
            [x, padding, *(item.cache.convolution_states.get(layer_index, padding) for item in self._items)]
        )
        if self._items_to_cache:
            copies = torch.ops.aten.split_with_sizes_copy(
                rows[self._state_indices], [len(padding)] * len(self._items_to_cache)
            )
            for item, copy in zip(self._items_to_cache, copies, strict=True):
                item.cache.convolution_states[layer_index] = copy
        return convolve(rows[self._window_indices]).flatten(0, 1)[self._valid_rows]


def _concatenate_tensors(parts: list[Tensor], dimension: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dimension)
