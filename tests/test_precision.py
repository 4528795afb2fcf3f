import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from test_vision import CAT, FP32
from torch import nn

from threem.errors import ConfigError
from threem.features.extractor import Extractor
from threem.models.layers.over_steps import over_steps
from threem.presets import make_config
from threem.pretrained.prepared import PreparedLayers
from threem.runtime import Runtime
from threem.runtime.onednn import ZERO, Int8Conv, Int8Linear, Int8Matmul, can_pack, quantise

x86 = pytest.mark.skipif(not can_pack(), reason="int8 needs an x86 processor")


def error(found, expected):
    return float(((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max())


@x86
@torch.no_grad()
def test_int8_is_close_for_rows_of_any_size_and_with_outliers():
    torch.manual_seed(0)
    layer, x = nn.Linear(512, 256, bias=False), torch.randn(3, 4, 512) * torch.logspace(-6, 6, 4)[:, None]
    x[..., 7] *= 100  # unrotated, it would leave the other inputs a step or two, and double the error
    assert error(Int8Linear(**quantise(layer))(x), layer(x)) < 0.03


@x86
@torch.no_grad()
def test_int8_does_not_overflow_where_every_product_is_the_largest():
    layer, x = nn.Linear(256, 256), torch.zeros(2, 256)
    layer.weight.zero_()[:, ::64], x[0, ::64] = 1, 1  # rotated, all are equal; and the second row is all zero
    assert error(Int8Linear(**quantise(layer))(x), layer(x)) < 1e-4


@x86
@pytest.mark.parametrize("kernel", [Int8Matmul, Int8Conv])
@pytest.mark.parametrize("count", [1, 3, 200])
def test_both_int8_kernels_give_the_exact_sums(kernel, count):
    torch.manual_seed(0)
    weight = torch.randint(-63, 64, (300, 256), dtype=torch.int8)
    rows = torch.randint(256, (count, 256), dtype=torch.uint8)
    sums = kernel(weight, torch.full((300,), 0.5))(rows)
    assert torch.equal(sums, (rows.float() - ZERO) @ weight.float().T / 2)


@x86
def test_gradients_pass_through_a_network_that_trains_under_int8():
    layer, x = nn.Linear(256, 256), torch.ones(1, 256, requires_grad=True)
    expected = layer.weight.detach().sum(0, keepdim=True)
    Runtime.choose("cpu", "int8").freeze_and_pack(nn.Sequential(layer), int8=False)(x).sum().backward()
    torch.testing.assert_close(x.grad, expected)


@x86
def test_a_gradient_through_int8_is_close():
    torch.manual_seed(0)
    layer, x, upstream = nn.Linear(512, 256), torch.randn(4, 512, requires_grad=True), torch.randn(4, 256)
    Int8Linear(**quantise(layer))(x).backward(upstream)
    assert error(x.grad, upstream @ layer.weight.detach()) < 0.04


@x86
def test_the_real_describer_sees_the_same_in_int8():
    config = make_config(settings={"backbone": "describer"})
    [exact], [quick] = (Extractor(config, runtime).extract([CAT]) for runtime in (FP32, Runtime.choose("cpu", "int8")))
    grids = (torch.from_numpy(one.grid).float() for one in (exact, quick))
    assert torch.cosine_similarity(*grids).mean() > 0.99
    assert not np.array_equal(exact.grid, quick.grid)
    assert sum("cat" in caption for caption in quick.dense) >= 3


@x86
def test_with_avx2_alone_the_default_is_int8_and_never_emulated_bf16():
    code = "from threem.runtime import Runtime; print(Runtime.choose('cpu').precision)"
    env = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip() == "int8"


def test_int8_is_refused_where_it_cannot_run(monkeypatch):
    monkeypatch.setattr("threem.runtime.can_pack", lambda: False)
    assert Runtime.choose("cpu").precision == "fp32"
    with pytest.raises(ConfigError, match="x86"):
        Runtime.choose("cpu", "int8")


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.05)])
def test_a_layer_over_steps_gets_the_gradient_that_autograd_gives(precision, tolerance):
    torch.manual_seed(0)
    layer, first, gradients = nn.Linear(8, 8), torch.randn(4, 8), []
    for wrap in (lambda layer: layer, over_steps):
        with Runtime.choose("cpu", precision).autocast():
            product, x, loss = wrap(layer), first, 0
            for rows in (4, 3, 1):
                x = product(x[:rows]).tanh()
                loss = loss + x.float().square().sum()
        gradients.append(torch.autograd.grad(loss, list(layer.parameters())))
    torch.testing.assert_close(*gradients, atol=tolerance, rtol=tolerance)


def test_onednn_works_wherever_it_should_and_is_left_out_where_it_fails(monkeypatch):
    assert can_pack() == torch.backends.cpu.get_cpu_capability().startswith("AVX")
    monkeypatch.setattr(Int8Linear, "product", lambda *_: torch.ops.onednn.renamed_in_a_later_release())
    assert not can_pack.__wrapped__()


@x86
@torch.no_grad()
def test_prepared_weights_are_read_back_unless_their_source_changed_or_they_are_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    layer, x, reads = nn.Linear(256, 256), torch.randn(3, 256), []

    def output(adapter):
        prepared = PreparedLayers("test", {"adapter": adapter}, Runtime.choose("cpu", "int8"))
        return prepared.linear("qkv.0", lambda: reads.append(adapter) or layer, int8=True)(x)

    first = output("a")
    assert torch.equal(output("a"), first)
    assert reads == ["a"]
    [file] = tmp_path.rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:-99] + bytes(99))
    assert torch.equal(output("a"), first)
    output("b")
    assert reads == ["a", "a", "b"]
