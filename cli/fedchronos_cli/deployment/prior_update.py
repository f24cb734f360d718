"""Giving a federation a new prior. Every site keeps its keys, its data and its ledger."""

import shutil
from pathlib import Path

from fedchronos.errors import FedChronosError
from fedchronos.models.source import FILES as MODEL_FILES
from fedchronos.prior import CARD_FILE, SHIPPED_PRIOR, Prior, PriorCard
from fedchronos.storage import creating, read_record, replacing_folder, write_record
from fedchronos_client.home import SiteHome, SiteSettings

PRIOR, MODEL = "prior", "model"  # the two folders of a bundle, named as in a kit


def deployable_prior(folder: Path | None) -> Prior:
    prior = Prior.read(folder or SHIPPED_PRIOR)
    if prior.card.plain or not len(prior.directions):
        raise FedChronosError("this prior has no directions for private updates: `fedchronos pretrain` builds one")
    return prior


def copy_model(source: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in MODEL_FILES:
        shutil.copyfile(source / name, folder / name)


def write_bundle(prior: Prior, model: Path, parent: Path) -> Path:
    """Put a prior and its base model into a folder that can be handed to sites."""
    bundle = parent / f"prior-{prior.fingerprint[:8]}"
    if not bundle.exists():
        with creating(bundle) as scratch:
            prior.write(scratch / PRIOR)
            copy_model(model, scratch / MODEL)
    return bundle


def install(bundle: Path, prior_folder: Path, model_folder: Path) -> None:
    """Put a bundle's two folders in place. If this is cut short, doing it again completes it."""
    for source, target in ((bundle / MODEL, model_folder), (bundle / PRIOR, prior_folder)):
        with replacing_folder(target) as scratch:
            shutil.copytree(source, scratch, dirs_exist_ok=True)


def require_same_kind(prior: Prior, present: Path) -> None:
    if (present / CARD_FILE).exists() and (kind := read_record(PriorCard, present / CARD_FILE).kind) != prior.card.kind:
        raise FedChronosError(f"this prior is for {prior.card.kind}, and the federation for {kind}")


def take_prior(home: SiteHome, bundle: Path) -> Prior:
    from fedchronos_client.policy import Policy  # its accountant takes seconds to import

    if not (bundle / PRIOR).is_dir() or not (bundle / MODEL).is_dir():
        raise FedChronosError(f"{bundle} is not a folder that `fedchronos provision prior` made")
    prior = deployable_prior(bundle / PRIOR)
    prior.base_model(str((bundle / MODEL).resolve()))  # refuses weights that were damaged on the way
    require_same_kind(prior, home.prior)
    write_record(read_record(SiteSettings, home.settings).but(model=MODEL), home.settings)
    install(bundle, home.prior, home.model)
    accepted = {"models": (prior.card.model_sha256,), "priors": (prior.fingerprint,)}
    write_record(read_record(Policy, home.policy).but(**accepted), home.policy)
    return prior
