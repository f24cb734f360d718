"""Forecasters that a user could install instead, used as their own documentation shows."""

import numpy as np
import torch
from chronos import BaseChronosPipeline

from fedchronos.experiments.prices.baselines import Baseline, baseline_forecasts, statistical
from fedchronos_common.artifacts.base_model import find_model
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.models.backbone import choose_device
from fedchronos_common.quantiles import LEVELS
from fedchronos_common.settings import DEFAULT_HORIZON
from federations import Federation


def zero_shot(model: str) -> Baseline:
    pipeline = BaseChronosPipeline.from_pretrained(str(find_model(model).folder), device_map=choose_device("auto"))

    def forecast(contexts: np.ndarray) -> np.ndarray:
        quantiles, _ = pipeline.predict_quantiles(list(torch.from_numpy(contexts)), DEFAULT_HORIZON, list(LEVELS))
        return np.stack([series.reshape(DEFAULT_HORIZON, -1).numpy() for series in quantiles])

    return forecast


# Name: days of context, the library, and the model in it.
PEERS = {
    "AutoETS": (365, statistical, "AutoETS"),
    "AutoARIMA": (365, statistical, "AutoARIMA"),
    "Bolt-tiny": (2048, zero_shot, "amazon/chronos-bolt-tiny"),
    "Bolt-small": (2048, zero_shot, "amazon/chronos-bolt-small"),
    "Chronos-2": (1024, zero_shot, "amazon/chronos-2"),
}


def peer_forecasts(name: str, federation: Federation) -> Forecasts:
    days, library, model = PEERS[name]
    return baseline_forecasts(name, library(model), federation.prices, federation.origins, days)
