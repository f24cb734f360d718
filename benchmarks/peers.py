"""The strongest forecaster that a user could install instead, used as its own documentation shows."""

import numpy as np
import torch
from chronos import BaseChronosPipeline

from fedchronos_common.artifacts.base_model import find_model
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.quantiles import LEVELS
from fedchronos_common.settings import DEFAULT_HORIZON
from fedchronos_common.tasks.prices.panel import Panel
from federations import Federation

CHRONOS_2, CONTEXT = "amazon/chronos-2", 1024


def cross_learning_chronos_2(federation: Federation, origins: np.ndarray) -> Forecasts:
    """Forecast a crop's markets together, from contexts that all end on the origin."""
    pipeline = BaseChronosPipeline.from_pretrained(str(find_model(CHRONOS_2).folder))
    panel = Panel.as_typed(federation.prices)
    observation, origin = panel.cases(origins)
    gaps = np.minimum(origin - panel.time[observation], CONTEXT // 2)
    rows = zip(panel.history(observation, CONTEXT).exp().numpy(), gaps, strict=True)
    contexts = torch.tensor(np.stack([np.pad(row[gap:], (0, gap), constant_values=np.nan) for row, gap in rows]))
    quantiles = np.zeros((len(origin), DEFAULT_HORIZON, len(LEVELS)))
    crops = panel.series.iloc[panel.owner[observation]].assign(origin=origin)
    for cases in crops.groupby(["commodity", "origin"]).indices.values():
        found, _ = pipeline.predict_quantiles(list(contexts[cases]), DEFAULT_HORIZON, list(LEVELS), cross_learning=True)
        quantiles[cases] = torch.cat(found).numpy()
    return Forecasts.unremarkable(panel, observation, origin, np.sort(quantiles), "Chronos-2")
