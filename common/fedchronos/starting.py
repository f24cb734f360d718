"""From a user's choices to a run folder or a forecaster."""

import logging
from pathlib import Path
from typing import Any

from fedchronos.errors import FedChronosError
from fedchronos.forecasting.base import AnyForecaster, Learned
from fedchronos.forecasting.forecaster import Forecaster
from fedchronos.kinds import KINDS, LOADS, PRICES, Kind
from fedchronos.loads.forecaster import LoadForecaster
from fedchronos.models.backbone import Backbone, load_backbone, require_trainable
from fedchronos.models.source import ModelSource, find_model
from fedchronos.paper import PAPER_MODEL
from fedchronos.prior import CARD_FILE, SHIPPED_PRIOR, Prior
from fedchronos.runs import RUN_FILE, Run
from fedchronos.settings import TrainSettings
from fedchronos.storage import require_vacant
from fedchronos.timeline import last_step
from fedchronos.training.pretraining import blank_prior

NO_PRIOR = "none"
log = logging.getLogger(__name__)


def paper_model(stand_in: str) -> ModelSource:
    try:
        return find_model(PAPER_MODEL)
    except FedChronosError as error:
        log.warning("The paper's %s. Using %s, which has the same shape, in its place.", error, stand_in)
        return find_model(stand_in)


def choose_prior(
    prior: str | None,
    model: str | None,
    *,
    kind: Kind = PRICES,
    paper: bool = False,
    seed: int = 0,
    training: bool = True,
) -> tuple[Prior, str]:
    """Return the prior to start from, and the name under which its base model is found."""
    if paper and prior not in (None, NO_PRIOR):
        raise FedChronosError("the paper's protocol has no prior: leave out --prior or --preset")
    if paper and kind is LOADS:
        raise FedChronosError("--preset paper is the FedChronos paper's protocol, which is for prices")
    named = prior not in (None, NO_PRIOR)
    found = Prior.read(Path(str(prior)) if named else SHIPPED_PRIOR)
    if named:
        return found, found.base_model(model).name
    source = paper_model(found.card.model) if paper and not model else find_model(model or found.card.model)
    if prior is None and not paper and kind is PRICES:
        if source.sha256 == found.card.model_sha256:
            return found, source.name
        log.warning("The shipped prior belongs to another model, so none is used; `fedchronos pretrain` builds one.")
    backbone = load_backbone(source, "cpu")
    if training:
        require_trainable(backbone.layout)
    blank = blank_prior(
        source,
        backbone,
        context=found.card.context,
        plain=paper,
        seed=seed,
        core=training and not paper,
        kind=kind.name,
    )
    return blank, source.name


def start_run(
    folder: Path,
    choices: dict[str, Any],
    *,
    prior: str | None = None,
    model: str | None = None,
    resume: bool = False,
    kind: Kind | None = None,
) -> Run:
    """Create a run from ``choices`` among ``TrainSettings``, or reopen one that they do not contradict.

    Without the ``kind`` of the sites' series, which a server cannot see, the prior says it.
    """
    if resume and (folder / RUN_FILE).exists():
        run = Run.open(folder)
        if kind and kind.name != run.prior.card.kind:
            raise FedChronosError(f"the files hold {kind.name}, and {folder} is a run on {run.prior.card.kind}")
        return _reopened(run, choices, prior, model)
    settings = TrainSettings.chosen(**choices)
    require_vacant(folder, "pass --resume to continue a run there, or choose another --out")
    chosen, model = choose_prior(
        prior, model, kind=kind or PRICES, paper=settings.preset == "paper", seed=settings.seed
    )
    if kind and kind.name != chosen.card.kind:
        raise FedChronosError(f"the files hold {kind.name}, and {prior} is a prior for {chosen.card.kind}")
    return Run.create(folder, TrainSettings.chosen(KINDS[chosen.card.kind], **choices), chosen, model)


def _reopened(run: Run, choices: dict[str, Any], prior: str | None, model: str | None) -> Run:
    stored = run.record.settings
    for name, value in stored.but(**choices):
        if value != getattr(stored, name):
            option = name.replace("_", "-")
            raise FedChronosError(f"{run.folder} was started with {option} {getattr(stored, name)}, not {value}")
    source = run.prior.base_model(model or run.record.versions.model)
    if prior is not None and not _started_from(run, prior):
        raise FedChronosError(f"{run.folder} was started from another prior")
    if source.name != run.record.versions.model:
        with run.locked():
            run.note(versions=run.record.versions.but(model=source.name))
    return run


def _started_from(run: Run, prior: str) -> bool:
    if prior == NO_PRIOR:
        return run.prior.card.until is None
    return Prior.read(Path(prior)).fingerprint == run.prior.fingerprint


def forecaster_of(
    prior: Prior, backbone: Backbone, run: Learned | None = None, context: int | None = None
) -> AnyForecaster:
    return (LoadForecaster if prior.card.kind == LOADS.name else Forecaster)(prior, backbone, run, context)


def open_forecaster(
    folder: Path | None = None,
    *,
    model: str | None = None,
    device: str = "auto",
    scoring: bool = False,
    kind: Kind = PRICES,
) -> AnyForecaster:
    """Open a run, a prior or, by default, what a ``kind`` of series starts from.

    A run that stopped early chose its round on its held-back days. Only for ``scoring`` is it used on them.
    """
    if folder is None:
        prior, model = choose_prior(None, model, kind=kind, training=False)
        return forecaster_of(prior, load_backbone(prior.base_model(model), device))
    if (folder / CARD_FILE).is_file():
        prior = Prior.read(folder)
        return forecaster_of(prior, load_backbone(prior.base_model(model), device))
    run = Run.open(folder)
    record, settings = run.record, run.record.settings
    if not record.finished:
        log.warning(
            "This run is unfinished, after %d of %d rounds; `train --resume` continues it.",
            record.rounds_done,
            settings.rounds,
        )
    used_from = settings.used_from
    if settings.stops_early and scoring:
        used_from = settings.trained_until
        log.warning("The run chose its round on the days up to %s, so scores on those days flatter it.", settings.until)
    learned = Learned(
        run.adapter, *(last_step(day, KINDS[run.prior.card.kind]) for day in (settings.trained_until, used_from))
    )
    backbone = load_backbone(run.prior.base_model(model or record.versions.model), device)
    return forecaster_of(run.prior, backbone, learned if record.adapter_round else None, settings.context)
