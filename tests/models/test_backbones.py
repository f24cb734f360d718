"""Every backbone, on small random checkpoints of the real architectures."""

from itertools import repeat

import chronos
import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import T5Config, T5ForConditionalGeneration

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.forecasts import QUANTILE_COLUMNS
from fedchronos.forecasting.recipes import Plain
from fedchronos.models.backbone import LEVELS, load_backbone
from fedchronos.models.loading import load_for_peft, load_pipeline
from fedchronos.models.source import find_model
from fedchronos.runs import Run
from fedchronos.training.trainer import train
from fedchronos_cli import api

SIZE = {"d_model": 16, "d_ff": 32, "d_kv": 8, "num_heads": 2, "num_layers": 2}
PATCHES = {"context_length": 512, "input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16}
PATCHED = PATCHES | {
    "quantiles": [0.05, *LEVELS, 0.95],
    "use_reg_token": True,
    "use_arcsinh": True,
    "max_output_patches": 4,
}
TOKENS = {
    "tokenizer_class": "MeanScaleUniformBins",
    "tokenizer_kwargs": {"low_limit": -15.0, "high_limit": 15.0},
    "context_length": 64,
    "prediction_length": 64,
    "n_tokens": 4096,
    "n_special_tokens": 2,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "use_eos_token": True,
    "model_type": "seq2seq",
    "num_samples": 20,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
}


def t5(**changes):
    return T5ForConditionalGeneration(
        T5Config(**SIZE, vocab_size=4096, decoder_start_token_id=0, chronos_config=TOKENS | changes)
    )


def chronos2():
    config = chronos.chronos2.config.Chronos2CoreConfig(**SIZE, initializer_factor=1.0, chronos_config=PATCHED)
    config.chronos_pipeline_class = "Chronos2Pipeline"
    return chronos.Chronos2Model(config)


def chronos3():
    return chronos.Chronos3Model(chronos.Chronos3Config(**SIZE, chronos_config=PATCHED))


def roughened(model):
    """A new model has gains of 1 and biases of 0, which would hide a mistake in either."""
    for weight in model.parameters():
        if weight.ndim == 1:
            weight.data += torch.randn_like(weight) / 5
    return model


@pytest.fixture(scope="module")
def folders(tmp_path_factory, small_model):
    saved = {"bolt": small_model}
    for make in (t5, chronos2, chronos3):
        torch.manual_seed(0)
        saved[make.__name__] = tmp_path_factory.mktemp(make.__name__)
        roughened(make()).save_pretrained(saved[make.__name__])
    return saved


@pytest.fixture(params=["t5", "bolt", "chronos2"])
def folder(request, folders):
    return folders[request.param]


def load(folder):
    return load_backbone(find_model(str(folder)), "cpu")


def windows():
    series = 50 + torch.randn(4, 128, generator=torch.Generator().manual_seed(0)).cumsum(1)
    series[0, ::3] = series[1, :50] = series[2, 10:60] = series[3, 20:40] = torch.nan
    return series[:, :64], series[:, 64:]


def some_adapters(backbone, count):
    return torch.randn(count, backbone.layout.size, generator=torch.Generator().manual_seed(0)) / 10


def test_the_loss_falls_and_only_the_adapter_changes(folder):
    backbone, (context, target) = load(folder), windows()
    start = backbone.layout.fresh(0)
    before = backbone.loss(context, target, torch.tensor(start)[None])
    (update,), _ = train(Plain(backbone, 64), start, [repeat({"context": context, "target": target})], [1e-2] * 30)
    assert backbone.loss(context, target, torch.tensor(start + update)[None]).mean() < 0.95 * before.mean()
    assert torch.equal(backbone.loss(context, target, torch.tensor(start)[None]), before)


def test_sites_in_one_pass_do_not_mix(folder):
    backbone, (context, target) = load(folder), windows()
    adapters = some_adapters(backbone, 2)
    alone = [backbone.loss(*parts) for parts in zip(context.split(2), target.split(2), adapters.split(1), strict=True)]
    torch.testing.assert_close(backbone.loss(context, target, adapters), torch.cat(alone), rtol=1e-4, atol=0)


def test_the_layout_is_pefts_in_pefts_order(folder):
    backbone, stock = load(folder), get_peft_model(load_for_peft(folder), LoraConfig(r=8, target_modules=["q", "v"]))
    trained = [(name, weight.shape) for name, weight in stock.named_parameters() if weight.requires_grad]
    assert [(name.replace(".default", ""), shape) for name, shape in trained] == list(backbone.layout.shapes.items())
    for module, _, _ in backbone.layout.modules:
        assert torch.equal(backbone.base_weight(module), stock.base_model.model.get_submodule(module).weight)


def under_peft(backbone, folder, adapter, place):
    backbone.layout.write(adapter[0].detach().numpy(), place, str(folder))
    return PeftModel.from_pretrained(load_for_peft(folder), place, is_trainable=True, torch_device="cpu").eval()


def assert_same_gradient(ours, adapter, theirs, stock):
    (gradient,) = torch.autograd.grad(ours, adapter)
    parts = torch.autograd.grad(theirs, [weight for weight in stock.parameters() if weight.requires_grad])
    wanted = torch.cat([part.flatten() for part in parts])
    assert (gradient[0] - wanted).norm() < 1e-3 * wanted.norm()


def test_chronos2_has_the_librarys_forecast_and_gradient_under_peft(folders, tmp_path):
    backbone, (context, _) = load(folders["chronos2"]), windows()
    context, adapter = context[:, 3:], some_adapters(backbone, 1).requires_grad_()
    stock = under_peft(backbone, folders["chronos2"], adapter, tmp_path)
    ours = backbone.quantiles(context, adapter)
    theirs = stock(context=context, num_output_patches=4).quantile_preds[:, 1:-1].mT
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-2)
    our_error, their_error = ((part - 50).asinh().mean() for part in (ours, theirs))
    assert_same_gradient(our_error, adapter, their_error, stock)


def test_t5_has_the_librarys_cross_entropy_and_gradient_under_peft(folders, tmp_path):
    backbone, (context, target) = load(folders["t5"]), windows()
    adapter, tokenizer = some_adapters(backbone, 1).requires_grad_(), load_pipeline(folders["t5"]).tokenizer
    tokens, visible, scale = tokenizer.context_input_transform(context)
    labels, known = tokenizer.label_input_transform(target, scale)
    stock = under_peft(backbone, folders["t5"], adapter, tmp_path)
    theirs = stock(input_ids=tokens, attention_mask=visible, labels=labels.masked_fill(~known, -100)).loss
    ours = (backbone.loss(context, target, adapter) * known.sum(1)).sum() / known.sum()
    torch.testing.assert_close(ours, theirs)
    assert_same_gradient(ours, adapter, theirs, stock)


def test_t5_samples_the_librarys_path_when_only_one_token_is_allowed(tmp_path):
    torch.manual_seed(0)
    model = t5(top_k=1, num_samples=2)
    model.shared.weight.data /= 20  # or the likeliest token is always the one just fed
    model.shared.weight.data[:2] = 0  # keeps the special tokens from being the likeliest
    model.save_pretrained(tmp_path)
    backbone, (context, _) = load(tmp_path), windows()
    ours = backbone.quantiles(context, torch.tensor(backbone.layout.fresh(0))[None])
    assert len(ours[0, :, 4].unique()) > 3
    torch.testing.assert_close(ours[..., 4], load_pipeline(tmp_path).predict(context)[:, 0])


def assert_forecasts(table):
    quantiles = table[QUANTILE_COLUMNS].to_numpy()
    assert len(table) == 64
    assert (quantiles > 0).all()
    assert (np.diff(quantiles) >= 0).all()


def one_series(prices):
    return prices[(prices["market"] == prices["market"].iloc[0]) & (prices["commodity"] == "Onion")].tail(100)


@pytest.mark.parametrize("preset", [None, "paper"])
def test_each_backbone_federates_with_noise_and_forecasts(folder, prices, tmp_path, preset):
    quick = {"rounds": 1, "local_steps": 1, "batch_size": 2, "context": 64}
    record = api.train(prices, tmp_path, model=folder, preset=preset, **quick)
    run = Run.open(tmp_path)
    assert record.privacy.releases == 1
    assert run.prior.card.until is None  # the shipped prior belongs to another model
    assert not np.array_equal(run.adapter, run.prior.starter)
    assert_forecasts(api.forecast(one_series(prices), tmp_path))


def test_chronos3_forecasts_each_series_alone_and_refuses_to_train(folders, prices, tmp_path):
    backbone, (context, _) = load(folders["chronos3"]), windows()
    together, alone = (backbone.quantiles(some, torch.empty(1, 0)) for some in (context, context[:1]))
    torch.testing.assert_close(together[:1], alone, rtol=1e-3, atol=1e-2)
    assert_forecasts(api.forecast(one_series(prices), model=folders["chronos3"]))
    with pytest.raises(FedChronosError, match="cannot be fine-tuned"):
        api.train(prices, tmp_path, model=folders["chronos3"])


def test_the_papers_model_has_the_papers_adapter(tmp_path):
    size = {"d_model": 256, "d_ff": 1024, "d_kv": 64, "num_heads": 4, "num_layers": 4}
    T5ForConditionalGeneration(T5Config(**size, vocab_size=4096, chronos_config=TOKENS)).save_pretrained(tmp_path)
    assert load(tmp_path).layout.size == 98_304
