"""How a site stands: its budget, its prices and its adapter."""

import math
from collections.abc import Iterator

import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS, kind_of
from fedchronos.privacy.accounting import epsilon_spent
from fedchronos.storage import read_record
from fedchronos.timeline import span
from fedchronos_cli.summaries import rounded_up
from fedchronos_client.desk import Desk
from fedchronos_client.home import SiteHome
from fedchronos_client.ledger import Ledger
from fedchronos_client.link import is_listening
from fedchronos_client.policy import Policy
from fedchronos_client.prices import read_site_prices
from fedchronos_client.shelf import Received


def budget(home: SiteHome) -> tuple[int, str]:
    """Return how many whole runs the lifetime budget still allows, and a sentence that says so."""
    policy = read_record(Policy, home.policy)
    cost = math.fsum(entry.cost for entry in Ledger(home.folder).entries())
    if math.isinf(cost):
        return 0, "the ledger was lost, so all of it counts as spent"
    runs = int(max(policy.lifetime_cost - cost, 0) / policy.run_cost)
    spent = f"epsilon {rounded_up(epsilon_spent(cost, delta=policy.delta))} of {policy.lifetime_epsilon:g} is spent"
    return runs, f"{spent}; the rest allows {runs} more run{'s' * (runs != 1)} at epsilon {policy.run_epsilon:g}"


def describe_prices(prices: pd.DataFrame) -> str:
    kind = kind_of(prices)
    dates = " to ".join(map(kind.when, span(prices)))
    if kind is LOADS:
        return f"{len(prices):,} hourly readings from {dates} (buildings: {prices.groupby(kind.series).ngroups})"
    markets, commodities = len(prices[["state", "market"]].drop_duplicates()), prices["commodity"].nunique()
    return f"{len(prices):,} daily prices from {dates} (markets: {markets}, commodities: {commodities})"


def describe_adapter(entry: Received | None) -> str:
    if entry is None:
        return "the prior"
    return f"the adapter of run {entry.delivery.run[:8]}, trained up to {entry.delivery.trained_until}"


def _accuracy(desk: Desk, prices: pd.DataFrame, in_use: Received | None) -> str:
    if (errors := desk.errors(prices, in_use)) is None:
        return "too few prices yet that it was not trained on"
    verdict, naive = "beats" if errors[0] < 1 else "does NOT beat", kind_of(prices).naive
    return f"it {verdict} the {naive}, with {errors[0]:.3f} of its error on recent days that it was not trained on"


def status_lines(home: SiteHome) -> Iterator[str]:
    desk = Desk(home)
    contents = desk.shelf.contents()
    yield f"Site:     {desk.settings.name}, {'running' if is_listening(home.socket) else 'not running'}"
    try:
        yield f"Budget:   {budget(home)[1]}"
    except FedChronosError as error:
        yield f"Budget:   {error}"
    yield f"In use:   {describe_adapter(contents.in_use)}"
    for entry in contents.received:
        scores = (
            f" (error {entry.error:.3f} against {entry.error_before:.3f})" if entry.error and entry.error_before else ""
        )
        yield f"Received: {describe_adapter(entry)}: {entry.state}{scores}"
    prices = read_site_prices(home)
    yield f"Prices:   {describe_prices(prices)}"
    yield f"Accuracy: {_accuracy(desk, prices, contents.in_use)}"
