import numpy as np
import pytest
import torch
from peft import PeftModel

from fedchronos.errors import FedChronosError
from fedchronos.models.backbone import choose_device, training_dtype
from fedchronos.models.bolt import Bolt
from fedchronos.models.loading import load_for_peft
from fedchronos.models.source import DEFAULT_MODEL, find_model

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def windows(count, context):
    series = 100 + torch.randn(count, context + 64, generator=torch.Generator().manual_seed(0)).cumsum(1)
    series[0, :40] = series[1, 5::3] = torch.nan
    return series[:, :context], series[:, context:]


def adapter_for(backbone, seed):
    noise = np.random.default_rng(seed).normal(0, 0.01, backbone.layout.size).astype(np.float32)
    return backbone.layout.fresh(seed) + noise


def distance(ours, theirs):
    return float((ours.cpu() - theirs).norm().detach() / theirs.norm().detach())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.15)])
def test_outputs_and_gradients_are_those_of_the_library_under_peft(tmp_path, device, dtype, tolerance):
    folder = find_model(DEFAULT_MODEL).folder
    backbone = Bolt(folder, torch.device(device), dtype)
    adapter, (context, target) = adapter_for(backbone, 0), windows(8, 250)
    backbone.layout.write(adapter, tmp_path, DEFAULT_MODEL)
    stock = PeftModel.from_pretrained(load_for_peft(folder), tmp_path, is_trainable=True, torch_device="cpu").eval()
    theirs = stock(context=context, target=target.clone())
    theirs.loss.backward()
    gradient = torch.cat([weight.grad.flatten() for weight in stock.parameters() if weight.requires_grad])

    ours = torch.tensor(adapter, device=device)[None].requires_grad_()
    loss = backbone.loss(context.to(device), target.to(device), ours).mean()
    loss.backward()
    assert len(gradient) == backbone.layout.size == 98_304
    assert distance(backbone.quantiles(context.to(device), ours) - 100, theirs.quantile_preds.mT - 100) < tolerance / 5
    assert distance(loss, theirs.loss) < tolerance / 5
    assert distance(ours.grad[0], gradient) < tolerance


def test_each_site_of_a_pass_gets_its_own_adapter(small_model):
    backbone = Bolt(small_model, torch.device("cpu"), torch.float32)
    adapters, (context, _) = torch.tensor(np.stack([adapter_for(backbone, seed) for seed in range(3)])), windows(6, 64)
    together = backbone.quantiles(context, adapters)
    in_turn = torch.cat(
        [backbone.quantiles(part, one[None]) for part, one in zip(context.split(2), adapters, strict=True)]
    )
    torch.testing.assert_close(together, in_turn, atol=1e-3, rtol=0)
    assert not torch.allclose(together, backbone.quantiles(context, adapters[:1]))


def test_a_constant_context_does_not_explode_the_loss(small_model):
    backbone = Bolt(small_model, torch.device("cpu"), torch.float32)
    adapter = torch.tensor(backbone.layout.fresh(0))[None]
    assert backbone.loss(torch.full((1, 64), 1000.0), torch.full((1, 64), 1010.0), adapter) < 1000


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_trains_in_bfloat16_only_if_it_has_it(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert training_dtype(torch.device("cpu")) == dtype


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "cuda:x"])
def test_a_missing_device_is_named(name):
    with pytest.raises(FedChronosError, match=name):
        choose_device(name)
