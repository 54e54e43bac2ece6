"""Linear layers: the only module whose code depends on the precision."""

import os
import platform
from collections.abc import Callable, Mapping
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from screenasr.errors import summarize_error

# oneDNN caches a kernel for each shape, and nearly every utterance has a new length. At the default
# capacity of 1,024 kernels, memory would grow for hours.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")

type Weights = Mapping[str, Tensor]

_TYPICAL_ROW_COUNT = 128  # oneDNN chooses a weight layout for this batch size.
_ZERO_POINT = 128
_MIN_ACTIVATION = -0.2785  # SiLU's minimum, which is below those of GELU and ReLU.
_ROW_TRAILER_BYTES = 8  # Each quantized row ends with its scale and its minimum, as float32.
_MAX_8_BIT_WEIGHT, _MAX_7_BIT_WEIGHT = 127, 63


class Linear(Protocol):
    def __call__(self, x: Tensor) -> Tensor: ...

    def add_to(self, accumulator: Tensor, x: Tensor) -> None:
        """`accumulator += self(x)`, in fewer passes over memory."""


class FloatLinear:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # torch's default is MKL, which runs at a third of oneDNN's speed on AMD CPUs.
        self._uses_onednn = weight.is_cpu and weight.dtype == torch.float32 and has_onednn_operators()
        self._weight = _pack_float_weight(weight) if self._uses_onednn else weight
        self._bias = bias

    def __call__(self, x: Tensor) -> Tensor:
        if self._uses_onednn:
            return _apply_packed_weight(x, self._weight, self._bias)
        return torch.nn.functional.linear(x, self._weight, self._bias)

    def add_to(self, accumulator: Tensor, x: Tensor) -> None:
        accumulator += self(x)


def _pack_float_weight(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROW_COUNT)
    return packed


def _apply_packed_weight(x: Tensor, packed_weight: Tensor, bias: Tensor | None) -> Tensor:
    output: Tensor = torch.ops.mkldnn._linear_pointwise(x, packed_weight, bias, "none", [], "")
    return output


class Int8Linear:
    """int8 weights with per-channel scales, and uint8 activations quantized dynamically per row.

    A row's output depends on that row alone, so batching never changes a stream's transcript.
    """

    def __init__(self, weight: Tensor, scale: Tensor, bias: Tensor | None, sparse: bool = False) -> None:
        """Set `sparse` if the input comes from SiLU, GELU or ReLU.

        Zero is then represented exactly; otherwise the rounding errors of the many zeros would add up.
        """
        self._sparse = sparse
        self._packed_weight = torch.ops.onednn.qlinear_prepack(weight, [_TYPICAL_ROW_COUNT, weight.shape[1]])
        self._weight_scale, self._bias = scale, bias
        self._weight_zero_points = torch.zeros(len(scale), dtype=torch.int64)
        self._weight_sums = weight.sum(1, dtype=torch.int32) * scale
        self._qlinear: Callable[..., Tensor] = torch.ops.onednn.qlinear_pointwise.default
        # This embedding-table operator is torch's only kernel that fuses per-row min/max and quantization.
        self._quantize_rows: Callable[[Tensor], Tensor] = (
            torch.ops.quantized.embedding_bag_byte_prepack.default
        )

    def multiply_quantized(self, quantized: Tensor) -> Tensor:
        """`quantized` must be uint8: for int8, oneDNN uses a reference kernel that is 1,000 times slower."""
        return self._qlinear(
            quantized, 1.0, _ZERO_POINT, self._packed_weight, self._weight_scale, self._weight_zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip

    def __call__(self, x: Tensor) -> Tensor:
        quantized, scale, offset = self._quantize_input(x)
        return self._add_offset_and_bias(self.multiply_quantized(quantized).mul_(scale), offset)

    def add_to(self, accumulator: Tensor, x: Tensor) -> None:
        quantized, scale, offset = self._quantize_input(x)
        self._add_offset_and_bias(accumulator.addcmul_(self.multiply_quantized(quantized), scale), offset)

    def _quantize_input(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns (quantized, scale, offset), such that x ≈ scale * (quantized - 128) + offset."""
        if self._sparse:
            scale = x.amax(1, keepdim=True).clamp_min_(0).sub_(_MIN_ACTIVATION).div_(254)
            inverse_scale = scale.reciprocal()
            zero_point = (inverse_scale * -_MIN_ACTIVATION).ceil_()
            quantized = (x * inverse_scale).add_(zero_point + 0.5).to(torch.uint8)  # The cast truncates.
            return quantized, scale, (_ZERO_POINT - zero_point).mul_(scale)
        rows = self._quantize_rows(x)
        scale, minimum = rows[:, -_ROW_TRAILER_BYTES:].view(torch.float32).split(1, 1)
        return rows[:, :-_ROW_TRAILER_BYTES].contiguous(), scale, minimum.add(scale, alpha=_ZERO_POINT)

    def _add_offset_and_bias(self, output: Tensor, offset: Tensor) -> Tensor:
        output.addcmul_(offset, self._weight_sums)
        return output if self._bias is None else output.add_(self._bias)


def load_linear(weights: Weights, name: str, sparse: bool = False) -> Linear:
    weight, bias = weights[f"{name}.weight"], weights.get(f"{name}.bias")
    if weight.dtype == torch.int8:
        return Int8Linear(weight, weights[f"{name}.scale"], bias, sparse)
    return FloatLinear(weight, bias)


def quantize_weight(weight: Tensor, max_weight: int) -> tuple[Tensor, Tensor]:
    """Returns int8 weights within ±`max_weight`, and the scale of each output channel."""
    scale = weight.abs().amax(1).clamp_min(1e-12) / max_weight
    return (weight / scale[:, None]).round().to(torch.int8), scale


def is_x86_64() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


def has_onednn_operators() -> bool:
    return is_x86_64() and probe_onednn_operators() is None


def has_native_bf16() -> bool:
    return has_onednn_operators() and bool(torch.cpu._is_avx512_bf16_supported())


@cache
def probe_onednn_operators() -> str | None:
    """Runs every private torch operator that this module uses. Returns the first failure, or None.

    Any torch release may remove these operators, or change their signatures or their semantics.
    """
    weight, x = torch.arange(64 * 64.0).sin().view(64, 64), torch.arange(4 * 64.0).cos().view(4, 64)
    bias = torch.ones(64)
    try:
        torch.cpu._is_avx512_bf16_supported()
        outputs = [
            Int8Linear(*quantize_weight(weight, _MAX_7_BIT_WEIGHT), bias)(x),
            _apply_packed_weight(x, _pack_float_weight(weight), bias),
        ]
        expected = torch.nn.functional.linear(x, weight, bias)
        is_accurate = all((output - expected).norm() < 0.05 * expected.norm() for output in outputs)
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        return f"{type(error).__name__}: {summarize_error(error)}"
    return None if is_accurate else "their output differs from torch.nn.functional.linear"


def detect_int8_weight_limit() -> int:
    """The largest weight magnitude that this CPU multiplies exactly.

    Without VNNI, pairs of products are summed in 16 bits, and saturate unless the weights fit in 7 bits.
    A trial is more reliable than the CPU flags, which oneDNN can be configured to ignore.
    """
    ones = torch.ones(64, 64)
    max_activations = torch.full((64, 64), 255, dtype=torch.uint8)
    output = Int8Linear(*quantize_weight(ones, _MAX_8_BIT_WEIGHT), None).multiply_quantized(max_activations)
    is_exact = output.allclose(ones * 64 * (255 - _ZERO_POINT), rtol=1e-3)
    return _MAX_8_BIT_WEIGHT if is_exact else _MAX_7_BIT_WEIGHT
