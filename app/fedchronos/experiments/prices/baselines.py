"""Forecasters to compare with. Each turns [windows, days] of prices into [windows, horizon, 9] quantiles."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from fedchronos_common.errors import FedChronosError
from fedchronos_common.forecasting.forecasts import Forecasts
from fedchronos_common.progress import progress
from fedchronos_common.quantiles import LEVELS
from fedchronos_common.settings import DEFAULT_HORIZON
from fedchronos_common.tasks.prices.panel import Panel

Baseline = Callable[[np.ndarray], np.ndarray]
LSTM_UNITS = 64


def baseline_forecasts(
    name: str, baseline: Baseline, prices: pd.DataFrame, origins: np.ndarray, days: int
) -> Forecasts:
    panel = Panel.as_typed(prices)
    observation, origin = panel.cases(origins)
    # Each context ends on its origin, so the days since the last observation are missing days at its end.
    gaps = np.minimum(origin - panel.time[observation], days // 2)
    rows = zip(panel.history(observation, days).exp().numpy(), gaps, strict=True)
    contexts = np.stack([np.pad(row[gap:], (0, gap), constant_values=np.nan) for row, gap in rows])
    parts = [baseline(contexts[first : first + 32]) for first in progress(range(0, len(contexts), 32), name)]
    return Forecasts.unremarkable(panel, observation, origin, np.sort(np.concatenate(parts)), name)


def _filled(contexts: np.ndarray) -> np.ndarray:
    return pd.DataFrame(contexts).ffill(axis=1).bfill(axis=1).to_numpy()


def _point(paths: np.ndarray) -> np.ndarray:
    return np.broadcast_to(paths[..., None], (len(paths), DEFAULT_HORIZON, len(LEVELS)))


def last_price(contexts: np.ndarray) -> np.ndarray:
    return _point(_filled(contexts)[:, -1:])


def statistical(model: str) -> Baseline:
    """Return one of statsforecast's models, fitted anew to each context."""
    try:
        from statsforecast import models
    except ImportError:
        raise FedChronosError(
            f"{model} needs statsforecast: pip install statsforecast, or choose other methods"
        ) from None
    widths = [20, 40, 60, 80]
    names = [*(f"lo-{width}" for width in reversed(widths)), "mean", *(f"hi-{width}" for width in widths)]

    def forecast(context: np.ndarray) -> np.ndarray:
        known = pd.Series(context, dtype=float).ffill().dropna().to_numpy()
        if len(known) < 20:  # too few days for these models to be fitted
            return last_price(context[None])[0]
        fitted = vars(models)[model]().forecast(known, DEFAULT_HORIZON, level=widths)
        return np.stack([fitted[name] for name in names], axis=1)

    return lambda contexts: np.stack([forecast(context) for context in contexts])


class _Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.memory, self.out = nn.LSTM(1, LSTM_UNITS, batch_first=True), nn.Linear(LSTM_UNITS, DEFAULT_HORIZON)

    def forward(self, contexts: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return forecasts in units of each context's mean, and those means."""
        filled = torch.tensor(_filled(contexts))
        scale = filled.mean(1, keepdim=True)
        return 1 + self.out(self.memory((filled / scale - 1)[..., None])[0][:, -1]), scale


def fit_lstm(prices: pd.DataFrame, until: int, *, days: int, steps: int, batch_size: int, seed: int) -> Baseline:
    """Train the paper's one-layer LSTM on all markets' prices, pooled."""
    panel, generator = Panel.as_typed(prices), np.random.default_rng(seed)
    observations = np.flatnonzero(panel.teachable(until, DEFAULT_HORIZON))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = _Lstm()
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in progress(range(steps), "LSTM"):
        batch = generator.choice(observations, batch_size)
        predicted, scale = model(panel.history(batch, days).exp().numpy())
        target = panel.future(batch, DEFAULT_HORIZON, until).exp() / scale
        optimiser.zero_grad()
        (predicted - target)[~target.isnan()].square().mean().backward()
        optimiser.step()

    @torch.no_grad()
    def forecast(contexts: np.ndarray) -> np.ndarray:
        return _point(torch.mul(*model(contexts)).numpy())

    return forecast
