"""What a series' past says in a few numbers: where the price stands, how it moves, and how seasonal it has been.

All prices are logs, relative to the anchor, which is the last observation.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedchronos_common.tasks.prices.season import SHRINK_YEARS, WEEKS_A_YEAR
from fedchronos_common.tasks.prices.windows import Windows

YEARS_BACK = 10
WEEKS_AHEAD = 28
RECENT_DAYS = 364
RECENT_SPANS = (7, 14, 28, 56, 112, 364)
USUAL_MOVE = 0.12
PATH_WEEKS = (2, 5, 9, 16)

# What the head reads, in the order in which priors store its weights.
LEVEL_NAMES = (
    *("second last price", "third last price"),
    *(f"median of the last {count}" for count in (3, 5, 9, 15)),
    *(f"mean of {days} days, less the season" for days in (*RECENT_SPANS, 7 * 104, 7 * 260)),
    *("season 14 days ago", "season 42 days ago", "mean of the season", "own premium at this time of year"),
)
PATH_NAMES = ("crop's season", "own season", "own season without crises")
SIGNED_FEATURE_NAMES = (
    *LEVEL_NAMES,
    *("lowest of the year", "highest of the year"),
    *(f"{path} in {weeks} weeks" for path in PATH_NAMES for weeks in PATH_WEEKS),
)
FEATURE_NAMES = (
    *SIGNED_FEATURE_NAMES,
    *("mean of 4 changes", "mean of 15 changes", "median of 15 changes", "daily change"),
    *("weekly change in 8 weeks", "weekly change in a year", "monthly change in half a year", "quarterly change"),
    *("weekday premium", "scale"),
    *("share of repeats", "last price repeats", "share at the last price"),
    *("days observed of 28", "days observed of a year", "weeks known of 104", "has a curve"),
    *("own season repeats", "slope on the curve", "agreement with the curve", "years seen", "spread between years"),
)
PRICE_LEVELS, PATHS, SIGNED_FEATURES, FEATURES = map(
    len, (LEVEL_NAMES, PATH_NAMES, SIGNED_FEATURE_NAMES, FEATURE_NAMES)
)

_YEAR_STARTS = np.rint(WEEKS_A_YEAR * np.arange(1, YEARS_BACK + 1)).astype(int)
WEEKS_BACK = np.arange(_YEAR_STARTS[-1] + 1)
# [years, 53]: for each past year, the weeks that followed today's date in it, counted back from today.
_SAME_WEEKS = torch.from_numpy(_YEAR_STARTS[:, None] - np.arange(53))


class Summary(NamedTuple):
    features: Tensor  # [windows, FEATURES] free of scale, for the head to read
    levels: Tensor  # [windows, PRICE_LEVELS] prices that the series may move towards or away from
    paths: Tensor  # [windows, PATHS, WEEKS_AHEAD + 1] seasonal moves, week by week
    weekday: Tensor  # [windows, 7] premium of each weekday, starting with today's
    scale: Tensor  # [windows] the usual size of a four-week move
    signed: int = SIGNED_FEATURES  # how many of the first features change sign with the series

    def mirrored(self, sign: Tensor) -> "Summary":
        """Summarise the same series upside down where the [windows, 1] ``sign`` is -1."""
        signed, unsigned = self.features[:, : self.signed] * sign, self.features[:, self.signed :]
        extremes = signed[:, PRICE_LEVELS : PRICE_LEVELS + 2]
        extremes.copy_(extremes.sort(1).values)
        features = torch.cat([signed, unsigned], 1)
        return self._replace(
            features=features,
            levels=self.levels * sign,
            paths=self.paths * sign[..., None],
            weekday=self.weekday * sign,
        )


def known_mean(values: Tensor, dim: int = -1, *, start: float | Tensor = 0.0, weight: float = 1e-6) -> Tensor:
    """Average what is known, together with ``weight`` imaginary observations of ``start``."""
    return (values.nansum(dim) + weight * start) / ((~values.isnan()).sum(dim) + weight)


def _own_season(years: Tensor, curve: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From [windows, years, 53] past levels: the coming weeks' usual moves, today's usual premium, and their merit."""
    steps = years.diff(dim=-1)
    seen = (~steps.isnan()).float()
    smooth = functional.avg_pool1d(steps.nan_to_num(), 3, stride=1, padding=1)
    moves = functional.pad(smooth[..., :WEEKS_AHEAD].cumsum(-1), (1, 0))
    usable = seen[..., :9].mean(-1, keepdim=True) > 0.5
    count = usable.sum(1)
    mean = (moves * usable).sum(1) / (count + SHRINK_YEARS)
    # Capping each year at the typical size keeps one crisis from becoming the season.
    cap = (moves.abs() * usable).sum(1, keepdim=True) / count.clamp(min=1)[:, None]
    robust = (moves.clamp(-cap, cap) * usable).sum(1) / (count + SHRINK_YEARS)
    premium = known_mean(years[..., 0] - known_mean(years), weight=1)

    monthly = years[..., 4::4] - years[..., :-4:4]
    known = (~monthly.isnan()).sum(1)
    monthly = monthly.nan_to_num()
    total, energy = monthly.sum(1), monthly.square().sum(1)
    repeats = (total.square() - energy).sum(-1) / (((known - 1).clamp(min=0) + 1) * energy).sum(-1).clamp(min=1e-4)
    expected = curve[:, 4::4] - curve[:, :-4:4]
    overlap, expected_energy = (total * expected).sum(-1), (known * expected.square()).sum(-1)
    slope = (overlap + 0.05) / (expected_energy + 0.05)
    agreement = overlap / (expected_energy * energy.sum(-1) + 1e-3).sqrt()
    spread = known_mean((moves[..., 8] - mean[:, None, 8]).abs().masked_fill(~usable[..., 0], torch.nan), weight=1)
    merit = torch.stack(
        [3 * repeats, slope.clamp(-1, 3) - 1, 2 * agreement, count[:, 0] / (count[:, 0] + 2), 4 * spread], 1
    )
    return torch.stack([mean, robust], 1), premium, merit


def _weekday_premium(recent: Tensor) -> Tensor:
    weeks = recent[:, -7 * 26 :].unflatten(1, (26, 7))
    return known_mean(weeks - known_mean(weeks)[..., None], 1, weight=6).roll(1, dims=1)


def summarise(windows: Windows) -> Summary:
    return summary_of(windows, windows.history(RECENT_DAYS), windows.levels(7 * WEEKS_BACK))


def summary_of(windows: Windows, recent: Tensor, weekly: Tensor) -> Summary:
    """``recent`` has the last year's days, oldest first, and ``weekly`` a level for each week back."""
    last = windows.last_observations(16)
    curve = windows.season(7 * np.arange(53))
    own_paths, own_premium, merit = _own_season(weekly[:, _SAME_WEEKS], curve)
    paths = torch.cat([curve[:, None, : WEEKS_AHEAD + 1], own_paths], 1)

    monthly = (weekly[:, :156] - weekly[:, 4:160]).abs()
    noise = (last[:, 1:] - last[:, :-1]).abs()
    scale = (known_mean(monthly, start=USUAL_MOVE, weight=4) + 0.5 * noise.mean(1)).clamp(min=0.01)
    recent_less_season = recent - windows.season(np.arange(1 - RECENT_DAYS, 1))
    weekly_less_season = weekly[:, :260] - windows.season(-7 * np.arange(260))
    means = [known_mean(recent_less_season[:, -span:]) for span in RECENT_SPANS]
    long_means = [known_mean(weekly_less_season[:, :weeks]) for weeks in (104, 260)]
    medians = [last[:, :count].median(1).values for count in (3, 5, 9, 15)]
    past_season = windows.season(np.array([-14, -42]))
    levels = torch.stack(
        [last[:, 1], last[:, 2], *medians, *means, *long_means, *past_season.T, curve.mean(1), own_premium], 1
    )

    weekday = _weekday_premium(recent)
    daily = recent.diff(dim=1).abs()
    sizes = [
        noise[:, :4].mean(1),
        noise.mean(1),
        noise.median(1).values,
        known_mean(daily, start=noise.mean(1), weight=3),
        known_mean((weekly[:, :8] - weekly[:, 1:9]).abs(), start=scale / 2, weight=1),
        known_mean((weekly[:, :52] - weekly[:, 1:53]).abs(), start=scale / 2, weight=1),
        known_mean(monthly[:, :26], start=scale, weight=1),
        known_mean((weekly[:, :156] - weekly[:, 13:169]).abs(), start=scale, weight=4),
        weekday.abs().mean(1),
    ]
    reported = (~recent.isnan()).float()
    habits = [
        (noise == 0).float().mean(1),
        (noise[:, 0] == 0).float(),
        (last == 0).float().mean(1),
        reported[:, -28:].mean(1),
        reported.mean(1),
        (~weekly[:, :104].isnan()).float().mean(1),
        windows.has_curve.float(),
    ]
    lowest, highest = weekly[:, :52].nan_to_num().aminmax(dim=1)
    extremes = torch.stack([lowest, highest], 1)
    signed = torch.cat([levels, extremes, paths[..., PATH_WEEKS].flatten(1)], 1)
    features = [
        torch.asinh(signed / scale[:, None]),
        torch.log(torch.stack(sizes, 1) / scale[:, None] + 0.05) + 1,
        torch.log(scale / USUAL_MOVE)[:, None],
        2 * torch.stack(habits, 1) - 1,
        merit,
    ]
    return Summary(torch.cat(features, 1), levels, paths, weekday, scale)
