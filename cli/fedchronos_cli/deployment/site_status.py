"""How a site stands: its budget, its prices and its adapter."""

import math
from collections.abc import Iterator

import pandas as pd

from fedchronos.errors import FedChronosError
from fedchronos.kinds import LOADS, kind_of
from fedchronos.privacy.accounting import best_guess, epsilon_against_other_data, epsilon_spent
from fedchronos.reading.report import printable
from fedchronos.storage import read_record
from fedchronos.timeline import span
from fedchronos_cli.deployment.joining import has_joined
from fedchronos_cli.summaries import rounded_up
from fedchronos_client.desk import Desk
from fedchronos_client.home import SiteHome
from fedchronos_client.ledger import Ledger
from fedchronos_client.link import is_listening
from fedchronos_client.policy import Policy
from fedchronos_client.shelf import Received
from fedchronos_client.stores.imports import Import
from fedchronos_client.stores.intake import SERIES_LISTED
from fedchronos_client.stores.series import SeriesStore


def budget(home: SiteHome) -> tuple[int, str]:
    """Return how many whole runs the lifetime budget still allows, and a sentence that says so."""
    policy = read_record(Policy, home.policy)
    cost = math.fsum(entry.cost for entry in Ledger(home.folder).entries()) if has_joined(home) else 0.0
    if math.isinf(cost):
        return 0, "the ledger was lost, so all of it counts as spent"
    runs = int(max(policy.lifetime_cost - cost, 0) / policy.run_cost)
    spent = f"epsilon {rounded_up(epsilon_spent(cost, delta=policy.delta))} of {policy.lifetime_epsilon:g} is spent"
    return runs, f"{spent}; the rest allows {runs} more run{'s' * (runs != 1)} at epsilon {policy.run_epsilon:g}"


def explain_budget(home: SiteHome) -> Iterator[str]:
    policy = read_record(Policy, home.policy)
    yield f"Budget: {budget(home)[1]}."
    limits = (
        ("One run", policy.run_epsilon, policy.run_cost),
        ("All runs", policy.lifetime_epsilon, policy.lifetime_cost),
    )
    for what, epsilon, cost in limits:
        swapped = epsilon_against_other_data(cost, delta=policy.delta)
        yield (
            f"{what} may spend epsilon {epsilon:g}. Someone who sees all that the server sees could then tell whether "
            f"your data were used in at most {best_guess(cost):.0%} of guesses, where tossing a coin gives 50%. "
            f"Against other data in their place, epsilon is {swapped:.1f}, and that share {best_guess(4 * cost):.1%}."
        )
    yield "A server can split its work into any number of runs, so only the limit on all runs binds a dishonest one."
    yield "What is spent never comes back. Forecasts cost nothing, and go on when the budget is used up."


def describe_import(entry: Import) -> str:
    series = ", ".join(entry.series) + (", ..." if len(entry.series) == SERIES_LISTED else "")
    return printable(
        f"{entry.number:4}  {entry.arrived:%Y-%m-%d %H:%M}  {entry.state:8}  {entry.name}: "
        f"{entry.rows:,} rows from {entry.first_day} to {entry.last_day} ({series})"
    )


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
    return f"the adapter of run {entry.name}, trained up to {entry.delivery.trained_until}"


def _accuracy(desk: Desk, prices: pd.DataFrame, in_use: Received | None) -> str:
    if (errors := desk.errors(prices, in_use, score="rel_mae")) is None:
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
    holdings = SeriesStore(home).holdings()
    prices = holdings.required()
    for notice in holdings.notices:
        yield f"Notice:   {notice}"
    yield f"Prices:   {describe_prices(prices)}"
    yield f"Accuracy: {_accuracy(desk, prices, contents.in_use)}"
