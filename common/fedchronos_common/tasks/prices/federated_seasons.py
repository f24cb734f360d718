"""Federated seasons: each site says how the crops' seasons differ from the prior's, and the noisy sum is shrunk.

For every crop that the federation names, a site sends a weight and its weighted curve, or zeros if it does not trade
that crop. Only the sum is seen, with noise on every entry, so who trades what stays hidden.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fedchronos_common.artifacts.prior import PriorCard
from fedchronos_common.privacy.release import clipped
from fedchronos_common.tasks.prices.season import (
    HARMONIC_SIZES,
    HARMONICS,
    confidence_of,
    curves_of,
    fit_curve,
    look_up,
    weekly_changes,
    weekly_steps,
)

SENT_HARMONICS = 3  # faster ones are too small to be told from the noise
SENT = [*range(SENT_HARMONICS), *range(HARMONICS, HARMONICS + SENT_HARMONICS)]
WEIGHT_PART, CURVE_PART = 0.35, math.sqrt(1 - 0.35**2)  # of the length of a crop's entries
# The usual size of each entry of a curve, in units of the prior's ``season_clip``.
USUAL_SIZES = HARMONIC_SIZES[SENT] / np.linalg.norm(HARMONIC_SIZES[SENT])
# Most crops have little season: these are the odds of each length of a curve.
SEASON_SIZES, SIZE_ODDS = (0.1, 0.3, 1.0), (0.5, 0.3, 0.2)
SITE_SHRINK_YEARS = 1.0  # less than the prior's, as the server shrinks again
# However many years the prior has of a crop, the federation's region may have another season.
MOST_CONFIDENCE_ELSEWHERE = 0.7
USUAL_CONFIDENCE = 0.5  # in a federation's curve that is free of noise
FULL_WEIGHT = 0.3  # a site with less to say than this sends a shorter vector
LEAST_NOISE = 0.05


def season_clip(curves: Iterable[list[float]]) -> float:
    """Return the length at which sites clip a curve: that of the more seasonal among the public crops."""
    return max(round(float(np.quantile(np.linalg.norm(np.array(list(curves))[:, SENT], axis=1), 0.95)), 4), 0.01)


class FederatedSeasons:
    """See ``Statistic``."""

    def __init__(self, card: PriorCard, crops: Sequence[str]) -> None:
        assert card.season_clip is not None
        self._card, self._crops, self._clip = card, list(crops), card.season_clip
        self.size = len(crops) * (1 + len(SENT))

    def _known(self, crop: str) -> tuple[np.ndarray, float]:
        (confidence,) = look_up(self._card.season_confidence, [crop], 0)
        return curves_of(self._card.seasons, [crop])[0], min(confidence, MOST_CONFIDENCE_ELSEWHERE)

    def of(self, line: Any, until: int) -> np.ndarray:
        names = line.series["commodity"]
        crop = look_up({name: number for number, name in enumerate(self._crops)}, names, -1)
        changes = weekly_changes(line, crop)
        # Every week of a lone market counts in full, as its shocks are mostly those of all markets.
        changes = changes[(changes["week"] * 7 + 6 <= until) & (changes["commodity"] >= 0)].assign(markets=1e6)
        weights, curves = np.zeros(len(self._crops)), np.zeros((len(self._crops), len(SENT)))
        for number, own in changes.groupby("commodity"):
            known, confidence = self._known(self._crops[number])
            shrink_years = SITE_SHRINK_YEARS / (1 - confidence)
            unexplained = own.assign(change=own["change"] - weekly_steps(own["week"]) @ known)
            curves[number] = clipped(fit_curve(unexplained, shrink_years)[SENT] / self._clip, 1)
            # A crop with little season, or with few years, leaves the site's budget to its other crops.
            weights[number] = np.linalg.norm(curves[number]) * confidence_of(own)
        weights /= max(float(np.linalg.norm(weights)), FULL_WEIGHT)
        return (weights[:, None] * np.column_stack([np.full(len(curves), WEIGHT_PART), CURVE_PART * curves])).ravel()

    def _estimated(self, crop: str, sums: np.ndarray, noise: float, sites: int) -> list[float]:
        """Neither the crop's total weight nor the size of its season is known, so average over all that fit."""
        weight, size = (axis.reshape(-1, 1) for axis in np.meshgrid(np.linspace(0, sites, 501), SEASON_SIZES))
        presumed = np.repeat(SIZE_ODDS, 501) / (weight[:, 0] + 0.5)  # most crops have few sites
        usual = size * USUAL_SIZES * (1 - self._known(crop)[1])
        signal = np.square(weight * CURVE_PART * usual)
        variance = signal + noise**2
        misfit = ((sums[0] - WEIGHT_PART * weight[:, 0]) / noise) ** 2 + (
            sums[1:] ** 2 / variance + np.log(variance)
        ).sum(1)
        odds = presumed * np.exp((misfit.min() - misfit) / 2)
        curve = np.zeros(2 * HARMONICS)
        curve[SENT] = self._clip * sums[1:] * np.average(weight * CURVE_PART * usual**2 / variance, 0, odds)
        return np.append(curve, USUAL_CONFIDENCE * np.average((signal / variance)[:, 0], 0, odds)).round(4).tolist()

    def estimate(self, total: np.ndarray, noise: float, sites: int) -> dict[str, list[float]]:
        """Return each crop's change to the prior's curve, followed by the confidence in it."""
        by_crop = zip(self._crops, total.reshape(len(self._crops), -1), strict=True)
        return {crop: self._estimated(crop, sums, max(noise, LEAST_NOISE), sites) for crop, sums in by_crop}
