"""Every backbone, on small random checkpoints of the real architectures."""

import json
import shutil
from itertools import repeat

import chronos
import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import T5Config, T5ForConditionalGeneration

import fedchronos
from fedchronos_common.artifacts.base_model import find_model
from fedchronos_common.artifacts.runs import Run
from fedchronos_common.errors import FedChronosError
from fedchronos_common.forecasting.forecasts import QUANTILE_COLUMNS
from fedchronos_common.models.library import PeftBackbone, load_pipeline, unadapted_model
from fedchronos_common.models.loading import load_backbone, load_with_library
from fedchronos_common.quantiles import LEVELS
from fedchronos_common.settings import Lora
from fedchronos_common.tasks.prices.recipes import Plain
from fedchronos_common.training.trainer import train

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
    backbone, stock = (
        load(folder),
        get_peft_model(unadapted_model(find_model(str(folder))), LoraConfig(r=8, target_modules=["q", "v"])),
    )
    trained = [(name, weight.shape) for name, weight in stock.named_parameters() if weight.requires_grad]
    assert [(name.replace(".default", ""), shape) for name, shape in trained] == list(backbone.layout.shapes.items())
    for module, _, _ in backbone.layout.modules:
        assert torch.equal(backbone.base_weight(module), stock.base_model.model.get_submodule(module).weight)


def gradient_and_loss(backbone, context, target):
    adapters = some_adapters(backbone, 2).requires_grad_()
    losses = backbone.loss(context, target, adapters)
    return torch.autograd.grad(losses.sum(), adapters)[0], losses


def test_the_fast_layers_have_the_library_paths_loss_gradient_and_forecast(folder):
    fast, library = load(folder), load_with_library(find_model(str(folder)), torch.device("cpu"), Lora())
    assert not isinstance(fast, PeftBackbone) and fast.layout == library.layout
    context, target = windows()
    (ours, our_loss), (theirs, their_loss) = (
        gradient_and_loss(each, context[:, 3:], target) for each in (fast, library)
    )
    torch.testing.assert_close(our_loss, their_loss, rtol=1e-3, atol=0)
    assert (ours - theirs).norm() < 2e-3 * theirs.norm()
    if not fast.sampled:
        forecasts = [each.quantiles(context, some_adapters(fast, 2)) for each in (fast, library)]
        torch.testing.assert_close(*forecasts, rtol=1e-3, atol=1e-2)


def test_another_activation_takes_the_library_path(folder, prices, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "gelu")
    config = json.loads((copy / "config.json").read_text()) | {"feed_forward_proj": "gelu", "dense_act_fn": "gelu"}
    (copy / "config.json").write_text(json.dumps(config))
    assert isinstance(load(copy), PeftBackbone)
    fedchronos.train(prices, tmp_path / "run", model=copy, rounds=1, local_steps=1, batch_size=2, context=64)
    run = Run.open(tmp_path / "run")
    assert not np.array_equal(run.adapter, run.prior.initial_adapter)
    assert_forecasts(fedchronos.forecast(one_series(prices).tail(20), run.folder))


def test_other_lora_targets_train_forecast_and_load_in_peft(small_model, prices, tmp_path):
    lora = {"rank": 2, "targets": ["wi", "o"]}
    fedchronos.pretrain(
        prices, tmp_path / "prior", model=small_model, lora=lora, steps=2, context=64, until="2024-06-30"
    )
    fedchronos.train(prices, tmp_path / "run", prior=tmp_path / "prior", rounds=1, local_steps=1, batch_size=2)
    assert_forecasts(fedchronos.forecast(one_series(prices), tmp_path / "run"))
    model, run = fedchronos.load_adapter(tmp_path / "run"), Run.open(tmp_path / "run")
    assert isinstance(model, PeftModel) and set(model.peft_config["default"].target_modules) == {"o", "wi"}
    factors = torch.cat([weight.flatten() for name, weight in model.named_parameters() if "lora_" in name])
    np.testing.assert_array_equal(factors, run.adapter)
    with pytest.raises(FedChronosError, match="cannot adapt nowhere"):
        fedchronos.pretrain(prices, tmp_path / "other", model=small_model, lora={"targets": ["nowhere"]})


def test_chronos2_reads_covariates_as_its_own_pipeline_does(folders):
    library = load_with_library(find_model(str(folders["chronos2"])), torch.device("cpu"), Lora())
    context, covariates = windows()[0], torch.randn(4, 1, 128, generator=torch.Generator().manual_seed(1))
    ours = library.quantiles_given(context, covariates, torch.tensor(library.layout.fresh(0))[None])
    inputs = [
        {"target": own, "past_covariates": {"x": known[0, :64]}, "future_covariates": {"x": known[0, 64:]}}
        for own, known in zip(context, covariates, strict=True)
    ]
    theirs, _ = load_pipeline(folders["chronos2"]).predict_quantiles(inputs, 64, list(LEVELS))
    torch.testing.assert_close(ours, torch.cat(theirs), rtol=1e-3, atol=1e-2)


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
    record = fedchronos.train(prices, tmp_path, model=folder, preset=preset, **quick)
    run = Run.open(tmp_path)
    assert record.privacy.releases == 1
    assert bool(run.prior.head) == (preset is None)
    assert not np.array_equal(run.adapter, run.prior.initial_adapter)
    assert_forecasts(fedchronos.forecast(one_series(prices), tmp_path))


def test_chronos3_forecasts_each_series_alone_and_refuses_to_train(folders, prices, tmp_path):
    backbone, (context, _) = load(folders["chronos3"]), windows()
    together, alone = (backbone.quantiles(some, torch.empty(1, 0)) for some in (context, context[:1]))
    torch.testing.assert_close(together[:1], alone, rtol=1e-3, atol=1e-2)
    assert_forecasts(fedchronos.forecast(one_series(prices), model=folders["chronos3"]))
    with pytest.raises(FedChronosError, match="cannot be fine-tuned"):
        fedchronos.train(prices, tmp_path, model=folders["chronos3"])


def test_the_papers_model_has_the_papers_adapter(tmp_path):
    size = {"d_model": 256, "d_ff": 1024, "d_kv": 64, "num_heads": 4, "num_layers": 4}
    T5ForConditionalGeneration(T5Config(**size, vocab_size=4096, chronos_config=TOKENS)).save_pretrained(tmp_path)
    assert load(tmp_path).layout.size == 98_304
