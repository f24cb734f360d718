"""FedChronos from Python: pandas frames in, pandas frames out. docs/python.md has examples.

``prices`` is a frame in any layout that the commands read, or the path of a file, or a list of those. It may hold
building loads instead, except where a function says otherwise.
"""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fedchronos import paper
from fedchronos.errors import FedChronosError
from fedchronos.evaluation import Backtest
from fedchronos.forecasting.base import AnyForecaster
from fedchronos.forecasting.forecasts import Forecasts
from fedchronos.kinds import LOADS, PRICES, Kind, kind_of, up_to
from fedchronos.loads.pretraining import build_load_prior
from fedchronos.models.backbone import choose_device
from fedchronos.models.source import DEFAULT_MODEL, TTM, find_model
from fedchronos.prior import PriorCard
from fedchronos.reading import ReadOptions, read_series
from fedchronos.reading.strays import last_regular_day
from fedchronos.runs import RUN_FILE, Run, RunRecord
from fedchronos.settings import PretrainSettings, TrainSettings
from fedchronos.simulated import simulation_notice
from fedchronos.sites import each_building_alone, split_sites
from fedchronos.starting import open_forecaster, start_run
from fedchronos.storage import creating, require_vacant
from fedchronos.timeline import last_step, span
from fedchronos.training.course import LEAST_EARLIER_REPORTS
from fedchronos.training.pretraining import build_prior
from fedchronos_cli.inputs import Checked
from fedchronos_cli.load_study.records import LOAD_PLAN_FILE
from fedchronos_cli.pages.board import write_board
from fedchronos_cli.study.records import PLAN_FILE

__all__ = ["FedChronosError", "backtest", "compare", "forecast", "prepare", "pretrain", "report", "train"]
Place: TypeAlias = str | PathLike[str]
Prices: TypeAlias = pd.DataFrame | Place | Sequence[pd.DataFrame | Place] | Checked
Day: TypeAlias = date | str
BACKTEST_DAYS = 365
YEARS = range(1900, 2101)
log = logging.getLogger(__name__)


def prepare(prices: Prices, **options: Any) -> pd.DataFrame:
    """Return one row per series and reported day or hour. ``options`` are the reader's, such as ``dates="dmy"``."""
    if isinstance(prices, Checked):
        return prices.table
    given = [prices] if isinstance(prices, pd.DataFrame | str | PathLike) else prices
    sources = [one if isinstance(one, pd.DataFrame) else Path(one) for one in given]
    table, found = read_series(sources, ReadOptions(**options))
    for notice in found.notices():
        log.warning("%s", notice)
    return table


def _text(place: Place | None) -> str | None:
    return None if place is None else str(place)


def _day(day: Day) -> date:
    try:
        parsed = date.fromisoformat(day) if isinstance(day, str) else pd.Timestamp(day).date()
    except ValueError as error:
        raise FedChronosError(f"{day!r} is not a date of the form YYYY-MM-DD") from error
    if parsed.year not in YEARS:
        raise FedChronosError(f"{parsed} is not in the years {YEARS[0]} to {YEARS[-1]}")
    return parsed


def _up_to(table: pd.DataFrame, until: Day | None) -> tuple[pd.DataFrame, date]:
    kind = kind_of(table)
    first, last = _day(table[kind.time].min()), _day(table[kind.time].max())
    last = min(last, _day(until)) if until else last
    if last < first:
        raise FedChronosError(f"the first {kind.report} is from {first}, after --until {last}")
    return up_to(table, last), last


def train(
    prices: Prices,
    out: Place,
    *,
    until: Day | None = None,
    prior: Place | None = None,
    model: Place | None = None,
    engine: str = "local",
    device: str = "auto",
    resume: bool = False,
    per_building: bool = False,
    **settings: Any,
) -> RunRecord:
    """Train a federation of the sites into the folder ``out``, and return what its ``run.json`` says.

    ``settings`` are those of ``fedchronos.settings.TrainSettings``; ``epsilon=None`` turns privacy off.
    """
    from fedchronos_cli.engines.flower import train_on_flower
    from fedchronos_cli.engines.local import train_locally
    from fedchronos_client.simulation import Simulation

    if engine not in ("local", "flower"):
        raise FedChronosError(f"unknown engine {engine!r}: use local or flower")
    choose_device(device)
    table, last = _up_to(prepare(prices), until)
    kind = kind_of(table)
    if per_building:
        table = each_building_alone(table)
    if not (resume and (Path(out) / RUN_FILE).exists()):
        settings["until"] = last
        if settings.get("preset") == "paper" and kind is PRICES:
            settings["until"], held_back = paper.split(_day(table["date"].min()), last, has_test_part=not until)
            settings.setdefault("held_back_days", held_back)
            paper.preprocessed(table, settings["until"])  # refuses files with no series to keep
        _require_history(table, TrainSettings.chosen(kind, **settings))
    elif until:
        settings["until"] = last
    run = start_run(Path(out), settings, prior=_text(prior), model=_text(model), resume=resume, kind=kind)
    simulation = Simulation(run, table, device)
    log.info("Training %d %s on %s up to %s", len(simulation.names), kind.sites, kind.name, run.record.settings.until)
    if engine == "flower":
        train_on_flower(run, table, len(simulation.names), device)
    else:
        train_locally(run, simulation)
    return Run.open(run.folder).record


def _require_history(table: pd.DataFrame, settings: TrainSettings) -> None:
    """Refuse files from which no site could learn: a private run would hide that, and spend its budget on noise."""
    kind = kind_of(table)
    least = LEAST_EARLIER_REPORTS[kind.name] + 2

    def can_learn(own: pd.DataFrame) -> bool:
        last_day = settings.until if settings.preset else last_regular_day(own)
        taught = up_to(own, last_day - timedelta(settings.held_back_days))
        return bool((taught.groupby(kind.names, observed=True).size() >= least).any())

    if not any(map(can_learn, split_sites(table).values())):
        raise FedChronosError(
            f"too little history to train: no series has {least} {kind.report}s before the last "
            f"{settings.held_back_days} days, which are held back. `fedchronos forecast` works without training"
        )


def _forecaster(
    run: Place | None, model: Place | None, device: str, kind: Kind, *, scoring: bool = False
) -> AnyForecaster:
    folder = None if run is None else Path(run)
    return open_forecaster(folder, model=_text(model), device=device, scoring=scoring, kind=kind)


def _origin(origin: Day, kind: Kind) -> int:
    """Number the last step that may be seen. A day of loads is seen whole, unless a time of day is given."""
    if kind is LOADS and isinstance(origin, str) and ":" in origin:
        with suppress(ValueError):
            origin = datetime.fromisoformat(origin)
    if kind is PRICES or not isinstance(origin, datetime):
        return last_step(_day(origin), kind)
    if origin.minute or origin.second or origin.tzinfo:
        raise FedChronosError(f"the origin {origin} must be a whole hour on the files' own clock, with no offset")
    return last_step(_day(origin), kind) - 23 + origin.hour


def _origins(origins: Day | Iterable[Day], kind: Kind) -> np.ndarray:
    return np.array([_origin(one, kind) for one in ([origins] if isinstance(origins, str | date) else origins)], int)


def forecast(
    prices: Prices,
    run: Place | None = None,
    *,
    origins: Day | Iterable[Day] = (),
    horizon: int | None = None,
    model: Place | None = None,
    device: str = "auto",
    html: Place | None = None,
) -> pd.DataFrame:
    """Return nine quantiles for each series, origin and day or hour. The default origin is the last in ``prices``.

    ``html`` names a price board to write, as of the last origin.
    """
    kind = kind_of(table := prepare(prices))
    if html and kind is LOADS:
        raise FedChronosError("--html writes a price board, and these files hold building loads")
    steps = _origins(origins, kind)
    today = prices.today if isinstance(prices, Checked) and prices.today else span(table)[1]
    steps = steps if len(steps) else np.array([today])
    forecaster = _forecaster(run, model, device, kind)
    forecasts = forecaster.forecast(table, steps, horizon).table()
    if html:
        write_board(table, forecaster, steps.max(), Path(html))
    return forecasts


def backtest(
    prices: Prices,
    run: Place | None = None,
    *,
    origins: Day | Iterable[Day] = (),
    horizon: int | None = None,
    model: Place | None = None,
    device: str = "auto",
) -> Backtest:
    """Score forecasts from past origins: by default all through the last year that nothing was trained on."""
    kind = kind_of(table := prepare(prices))
    steps = _origins(origins, kind)
    return Backtest.of(_past_forecasts(table, _forecaster(run, model, device, kind, scoring=True), steps, horizon))


def _past_forecasts(
    table: pd.DataFrame, forecaster: AnyForecaster, origins: np.ndarray, horizon: int | None = None
) -> Forecasts:
    cut_off, kind, asked = forecaster.cut_off(table), forecaster.kind, origins
    if not len(origins):
        first, last = span(table)
        year = BACKTEST_DAYS * kind.steps_a_day
        start = max(cut_off, last - year, first + min(year, (last - first) // 2))
        origins = np.arange(start, last, kind.stride)
    if len(origins) and origins.min() >= cut_off:
        return forecaster.forecast(table, origins, horizon)
    known = forecaster.prior_cut_offs(table) == cut_off
    if known.any() and not known.all():
        names = table["building"][known].unique()
        log.warning("Left out what the prior was trained on: %d building(s), such as %s.", len(names), names[0])
        return _past_forecasts(table[~known], forecaster, asked, horizon)
    if not len(origins) and cut_off < first:
        raise FedChronosError(f"the {kind.name} cover a single {kind.steps[:-1]}, so there is nothing to score")
    raise FedChronosError(f"{kind.steps} up to {kind.when(cut_off)} were trained on, so only later ones can be scored")


def _alike(table: pd.DataFrame, others: Prices | None, option: str) -> pd.DataFrame | None:
    read = None if others is None else prepare(others)
    if read is not None and kind_of(read) is not kind_of(table):
        raise FedChronosError(f"the files of {option} hold {kind_of(read).name}, and the others {kind_of(table).name}")
    return read


def pretrain(
    prices: Prices,
    out: Place,
    *,
    simulated: Prices | None = None,
    until: Day | None = None,
    device: str = "auto",
    **settings: Any,
) -> PriorCard:
    """Build a prior from public data into the folder ``out``, and return what its ``prior.json`` says.

    ``settings`` are those of ``fedchronos.settings.PretrainSettings``.
    """
    require_vacant(Path(out))
    table, _ = _up_to(prepare(prices), until)
    made_up = _alike(table, simulated, "--simulated")
    settings["model"] = str(settings.get("model") or DEFAULT_MODEL)
    chosen = PretrainSettings.chosen(kind_of(table), find_model(settings["model"]).pipeline == TTM, **settings)
    with creating(Path(out)) as folder:
        if kind_of(table) is LOADS:
            prior = build_load_prior(table, made_up, chosen, device, folder)
        else:
            prior = build_prior(table, made_up, chosen, device)
        prior.write(folder)
    return prior.card


def compare(
    prices: Prices,
    out: Place,
    *,
    model: Place | None = None,
    simulated: Prices | None = None,
    test: Prices | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run or resume a study in the folder ``out``, and return its summary. ``options`` are the command's."""
    from fedchronos_cli.load_study.comparing import compare_loads
    from fedchronos_cli.study import comparing

    if kind_of(table := prepare(prices)) is LOADS:
        others = _alike(table, simulated, "--simulated"), _alike(table, test, "--test")
        summary = compare_loads(table, *others, Path(out), models=[str(model)] if model else [], **options)
    elif simulated is not None or test is not None or {"steps", "shares"} & set(options):
        raise FedChronosError("--simulated, --test, --steps and --shares belong to the study of building loads")
    else:
        summary = comparing.compare(table, Path(out), model=_text(model), **options)
    if len(summary):
        report(out, Path(out) / "report.html")
    return summary


def report(
    folder: Place, out: Place, prices: Prices | None = None, *, model: Place | None = None, device: str = "auto"
) -> None:
    """Write a page about a comparison, or about a run and, given its prices, its forecasts."""
    from fedchronos_cli.pages.load_report import write_load_report
    from fedchronos_cli.pages.report import write_comparison_report, write_run_report

    if (Path(folder) / PLAN_FILE).is_file():
        write_comparison_report(Path(folder), Path(out))
    elif (Path(folder) / LOAD_PLAN_FILE).is_file():
        write_load_report(Path(folder), Path(out))
    elif prices is None:
        write_run_report(Run.open(Path(folder)), None, Path(out))
    else:
        run, table = Run.open(Path(folder)), prepare(prices)
        forecaster = _forecaster(folder, model, device, kind_of(table), scoring=True)
        write_run_report(
            run,
            _past_forecasts(table, forecaster, np.empty(0)),
            Path(out),
            simulation_notice(table),
        )
