"""Other libraries' forecasters, used as their own documentation shows. Each returns [windows, LONGEST] means."""

import logging
import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fedchronos.experiments.loads.test_set import LONGEST, TestSet
from fedchronos_common.artifacts.base_model import find_model
from fedchronos_common.data.timeline import Timeline
from fedchronos_common.errors import FedChronosError
from fedchronos_common.progress import progress
from fedchronos_common.settings import PretrainSettings
from fedchronos_common.tasks.loads.rhythm import filled
from fedchronos_common.tasks.loads.task import LOADS


def chronos_2(test_set: TestSet, model: str, device: torch.device) -> Tensor:
    """Forecast all the hours at once, each window alone. The mean of its even quantiles errs less than its median."""
    from fedchronos_common.models.library import load_pipeline

    pipeline = load_pipeline(find_model(model).folder)
    pipeline.model.to(device)
    levels = [level / 20 for level in range(1, 20)]
    parts = [
        torch.cat(pipeline.predict_quantiles(list(some), LONGEST, levels, cross_learning=False)[0]).mean(-1)
        for some in progress(test_set.context.split(32), "Chronos-2")
    ]
    return torch.cat(parts).cpu()


def neuralforecast() -> Any:
    try:
        import neuralforecast.losses.pytorch
        import neuralforecast.models
    except ImportError:
        raise FedChronosError(
            "lstm, autoformer and tft need neuralforecast: install FedChronos with its extra [study], "
            "or choose other methods"
        ) from None
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    return neuralforecast


def _frame(rows: list[Tensor]) -> pd.DataFrame:
    lengths = list(map(len, rows))
    return pd.DataFrame(
        {
            "unique_id": np.arange(len(rows)).repeat(lengths),
            "ds": np.concatenate(list(map(np.arange, lengths))),
            "y": torch.cat(rows).numpy(),
        }
    )


def from_scratch(name: str, test_set: TestSet, settings: PretrainSettings, device: torch.device) -> Tensor:
    """Train one model of the library's default size on the first halves of all the test buildings."""
    library, line = neuralforecast(), Timeline.of(test_set.beginnings(0.5), LOADS)
    halves = [torch.full((int(age) + 1,), torch.nan) for age in line.age[line.last]]
    for series, half in enumerate(halves):
        half[line.age[line.owner == series]] = torch.from_numpy(line.value[line.owner == series]).float()
    model = vars(library.models)[name](
        h=LONGEST,
        input_size=settings.context,
        loss=library.losses.pytorch.MSE(),
        scaler_type="standard",
        max_steps=settings.steps,
        num_lr_decays=3,
        windows_batch_size=settings.batch_size,
        inference_windows_batch_size=settings.batch_size,
        start_padding_enabled=min(map(len, halves)) < settings.context + LONGEST,
        random_seed=settings.seed + 1,
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        logger=False,
        enable_model_summary=False,
        enable_progress_bar=logging.getLogger("fedchronos").isEnabledFor(logging.INFO) and sys.stderr.isatty(),
    )
    forecaster = library.NeuralForecast([model], freq=1)
    with warnings.catch_warnings(action="ignore"):  # Lightning's advice on loaders and loggers
        forecaster.fit(_frame([filled(half[None])[0] for half in halves]))
        predicted = forecaster.predict(_frame(list(test_set.context))).sort_values(["unique_id", "ds"])
    return torch.tensor(predicted[name].to_numpy()).view(-1, LONGEST)
