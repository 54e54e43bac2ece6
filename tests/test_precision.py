"""Linear layers, and the choice of precision when torch's private operators are unusable."""

import pytest
import torch

from screenasr.errors import ModelError
from screenasr.nn import device
from screenasr.nn.device import resolve_device_config
from screenasr.nn.linear import (
    FloatLinear,
    Int8Linear,
    detect_int8_weight_limit,
    is_x86_64,
    probe_onednn_operators,
    quantize_weight,
)

pytestmark = pytest.mark.skipif(not is_x86_64(), reason="int8 needs an x86-64 CPU")

PRIVATE_OPERATORS = [
    "ops.onednn.qlinear_prepack",
    "ops.onednn.qlinear_pointwise",
    "ops.mkldnn._reorder_linear_weight",
    "ops.mkldnn._linear_pointwise",
    "ops.quantized.embedding_bag_byte_prepack",
    "cpu._is_avx512_bf16_supported",
]


@pytest.fixture(autouse=True)
def clear_probe_caches():
    def clear_caches():
        probe_onednn_operators.cache_clear()
        device._log_fallback_once.cache_clear()

    clear_caches()
    yield
    clear_caches()


class OperatorNamespace:
    """A torch namespace with one operator replaced, or removed if `replacement` is None.

    Deleting the attribute would have no effect, because `torch.ops` resolves names on demand.
    """

    def __init__(self, namespace, name, replacement):
        self._namespace, self._name, self._replacement = namespace, name, replacement

    def __getattr__(self, name):
        if name != self._name:
            return getattr(self._namespace, name)
        if self._replacement is None:
            raise AttributeError(f"no attribute {name!r}")
        return self._replacement


def replace_operator(monkeypatch, path, replacement):
    *_, namespace_name, name = path.split(".")
    parent = torch.ops if path.startswith("ops.") else torch
    if replacement:
        replacement.default = replacement
    namespace = OperatorNamespace(getattr(parent, namespace_name), name, replacement)
    monkeypatch.setattr(parent, namespace_name, namespace)


def make_layer_inputs():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in [(5, 96), (32, 96), (32,)]]


def test_auto_is_int8_and_logs_nothing_when_the_operators_work(caplog):
    assert probe_onednn_operators() is None
    assert [resolve_device_config("cpu", name).precision for name in ("auto", "int8")] == ["int8", "int8"]
    assert caplog.messages == []


@pytest.mark.parametrize("is_missing", [True, False], ids=["missing", "rejects-call"])
@pytest.mark.parametrize("path", PRIVATE_OPERATORS)
def test_an_unusable_operator_falls_back_to_fp32_with_one_log_line(path, is_missing, monkeypatch, caplog):
    name = path.rpartition(".")[2]

    def reject_call(*_):
        raise RuntimeError(f"{name}() expected at most 1 argument\nDeclaration: {name}(Tensor x)")

    replace_operator(monkeypatch, path, None if is_missing else reject_call)
    assert resolve_device_config("cpu", "fp32").precision == "fp32"
    with pytest.raises(ModelError, match=f"^cannot use precision 'int8': .*{name}.*; use fp32"):
        resolve_device_config("cpu", "int8")
    assert caplog.messages == []

    assert [resolve_device_config("cpu", "auto").precision for _ in range(2)] == ["fp32", "fp32"]
    x, weight, bias = make_layer_inputs()
    assert torch.allclose(FloatLinear(weight, bias)(x), x @ weight.T + bias, atol=1e-4)
    [record] = caplog.records
    assert record.levelname == "WARNING"
    assert record.message.startswith("Falling back to fp32")
    assert name in record.message
    assert "\n" not in record.message


def test_an_operator_with_incorrect_output_is_unusable(monkeypatch):
    qlinear = torch.ops.onednn.qlinear_pointwise.default
    replace_operator(monkeypatch, "ops.onednn.qlinear_pointwise", lambda *arguments: 2 * qlinear(*arguments))
    with pytest.raises(ModelError, match="output differs"):
        resolve_device_config("cpu", "int8")


def test_the_probe_runs_once(monkeypatch):
    assert resolve_device_config("cpu", "auto").precision == "int8"
    replace_operator(monkeypatch, PRIVATE_OPERATORS[0], None)
    assert resolve_device_config("cpu", "auto").precision == "int8"


def test_arm_defaults_to_fp32_without_a_warning(monkeypatch, caplog):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert resolve_device_config("cpu", "auto").precision == "fp32"
    assert caplog.messages == []
    with pytest.raises(ModelError, match="'int8' needs an x86-64 CPU"):
        resolve_device_config("cpu", "int8")


@pytest.mark.parametrize(
    ("device_name", "precision", "message"),
    [
        ("gpu", "auto", "unknown device 'gpu'"),
        ("cuda:999", "auto", "no CUDA device 'cuda:999'"),
        ("cpu", "fp8", "unknown precision 'fp8'"),
    ],
)
def test_invalid_options_are_rejected(device_name, precision, message):
    with pytest.raises(ModelError, match=message):
        resolve_device_config(device_name, precision)


@pytest.mark.parametrize("sparse", [False, True])
def test_int8_approximates_fp32_with_independent_rows(sparse):
    x, weight, bias = make_layer_inputs()
    x = torch.nn.functional.silu(x) if sparse else x
    layer = Int8Linear(*quantize_weight(weight, detect_int8_weight_limit()), bias, sparse)
    output, expected = layer(x), x @ weight.T + bias
    assert (output - expected).norm() < 0.03 * expected.norm()
    assert torch.allclose(layer(x[2:3]), output[2:3], atol=1e-4)
    layer.add_to(accumulator := torch.ones_like(output), x)
    assert torch.allclose(accumulator, output + 1, atol=1e-4)
