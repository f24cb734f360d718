"""What newer priors add to a summary: the other markets, the series' own harmonic season, and how sticky it is."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from fedchronos_common.data.schema import YEAR_DAYS
from fedchronos_common.tasks.prices.season import LARGEST_WEEKLY_CHANGE, SHRINK_YEARS, harmonics
from fedchronos_common.tasks.prices.summary import (
    FEATURES,
    PATH_WEEKS,
    RECENT_DAYS,
    RECENT_SPANS,
    WEEKS_AHEAD,
    WEEKS_BACK,
    Summary,
    known_mean,
    summary_of,
)
from fedchronos_common.tasks.prices.windows import Windows

INDEX_MOVE_DAYS = (1, 3, 7, 14, 28, 56)
WIDE_LEVEL_NAMES = (
    *(f"price at its mean spread to the index of {days} days" for days in RECENT_SPANS),
    *(f"index {days} days ago, less the season" for days in INDEX_MOVE_DAYS),
    *(f"index's mean of {weeks} weeks, less the season" for weeks in (16, 52, 260)),
)
WIDE_PATH_NAMES = ("own harmonic season", "index's harmonic season")
WIDE_SIGNED_NAMES = (
    *WIDE_LEVEL_NAMES,
    *(f"{path} in {weeks} weeks" for path in WIDE_PATH_NAMES for weeks in PATH_WEEKS),
)
WIDE_FEATURE_NAMES = (
    *WIDE_SIGNED_NAMES,
    *("has an index", "other markets", "other markets in 3 days", "size of the spread", "moves with the index"),
    *(
        "own season's years",
        "own season's fit",
        "index season's years",
        "index season's fit",
        "confidence in the curve",
    ),
    *("weeks unchanged of 8", "weeks unchanged of 52", "months unchanged of 24", "median monthly move"),
    "days observed of 7",
)
_STEP_DAYS = 14  # changes over two weeks hold the season, and less of the daily noise than weekly ones


@cache
def _season_basis(weeks: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the harmonics' change in each past step, its outer products, and their move over each week ahead."""
    ends = -_STEP_DAYS * np.arange((weeks - 1) // 2)
    steps = torch.from_numpy(harmonics(ends) - harmonics(ends - _STEP_DAYS)).float()
    ahead = torch.from_numpy(harmonics(7 * np.arange(WEEKS_AHEAD + 1)) - harmonics(np.zeros(1))).float()
    return steps, (steps[:, :, None] * steps[:, None]).flatten(1), ahead.T


def _harmonic_season(weekly: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Fit [windows, weeks back] levels by ridge regression. Return the path ahead, and its years and fit up to 1."""
    steps, products, ahead = _season_basis(weekly.shape[1])
    changes = -weekly[:, ::2].diff(dim=1).clamp(-LARGEST_WEEKLY_CHANGE, LARGEST_WEEKLY_CHANGE)
    known, changes = (~changes.isnan()).float(), changes.nan_to_num()
    ridge = torch.diag(SHRINK_YEARS * YEAR_DAYS / _STEP_DAYS * steps.square().mean(0))
    overlap = changes @ steps
    curve = torch.linalg.solve((known @ products).unflatten(1, ridge.shape) + ridge, overlap)
    years = known.sum(1) * _STEP_DAYS / YEAR_DAYS
    fit = (curve * overlap).sum(1) / (changes.square().sum(1) + 1e-4)
    return curve @ ahead, years / (years + 3), fit


def _share(marks: Tensor, known: Tensor) -> Tensor:
    return (marks & known).sum(1) / (known.sum(1) + 0.5)


def summarise_widely(windows: Windows) -> Summary:
    recent, weekly = windows.history(RECENT_DAYS), windows.levels(7 * WEEKS_BACK)
    summary = summary_of(windows, recent, weekly)
    scale, days_back = summary.scale[:, None], np.arange(RECENT_DAYS)[::-1]
    index, weekly_index = windows.index(days_back), windows.index(7 * WEEKS_BACK)
    spread = recent - index
    moved = (windows.index(np.array(INDEX_MOVE_DAYS)) - windows.season(-np.array(INDEX_MOVE_DAYS))).nan_to_num()
    index_less_season = weekly_index[:, :260] - windows.season(-7 * np.arange(260))
    means = [known_mean(spread[:, -span:]) for span in RECENT_SPANS]
    index_means = [known_mean(index_less_season[:, :weeks]) for weeks in (16, 52, 260)]
    levels = torch.cat([torch.stack(means, 1), moved, torch.stack(index_means, 1)], 1)
    (own_path, own_years, own_fit), (path, years, fit) = _harmonic_season(weekly), _harmonic_season(weekly_index)
    paths = torch.stack([own_path, path], 1)

    own_moves, index_moves = weekly[:, :52] - weekly[:, 2:54], weekly_index[:, :52] - weekly_index[:, 2:54]
    energy = known_mean(own_moves.square()) * known_mean(index_moves.square())
    changes, monthly = weekly[:, :53].diff(dim=1), weekly[:, :97:4].diff(dim=1)
    others = windows.other_markets * windows.has_index[:, None]
    confidence = (
        windows.has_curve.float() if windows.confidence is None else torch.from_numpy(windows.confidence).float()
    )
    unsigned = [
        windows.has_index.float(),
        others.mean(1).log1p() / 3,
        (others[:, :3].sum(1) > 0).float(),
        (known_mean((spread - means[3][:, None])[:, -112:].abs()) / summary.scale).clamp(max=2),
        (known_mean(own_moves * index_moves) / (energy.sqrt() + 1e-6)).clamp(-1, 1),
        *(own_years, 2 * own_fit, years, 2 * fit, confidence),
        *(_share(changes[:, :weeks] == 0, ~changes[:, :weeks].isnan()) for weeks in (8, 52)),
        _share(monthly.abs() < 0.005, ~monthly.isnan()),
        (monthly.abs().nanmedian(1).values.nan_to_num() / summary.scale).clamp(max=2),
        (~recent[:, -7:].isnan()).float().mean(1),
    ]
    signed = torch.asinh(torch.cat([levels, paths[..., PATH_WEEKS].flatten(1)], 1) / scale)
    own_signed, own_unsigned = summary.features.split([summary.signed, FEATURES - summary.signed], 1)
    return summary._replace(
        features=torch.cat([own_signed, signed, own_unsigned, 2 * torch.stack(unsigned, 1) - 1], 1),
        levels=torch.cat([summary.levels, levels], 1),
        paths=torch.cat([summary.paths, paths], 1),
        signed=summary.signed + signed.shape[1],
    )
