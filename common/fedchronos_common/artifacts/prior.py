"""A prior: all that is public before a federation starts, as it is stored."""

import hashlib
import shutil
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, JsonValue
from safetensors.numpy import save

from fedchronos_common.artifacts.adapter import AdapterLayout
from fedchronos_common.artifacts.base_model import ModelSource, find_model
from fedchronos_common.errors import FedChronosError
from fedchronos_common.records import Record
from fedchronos_common.storage import read_arrays, read_record, write_atomically, write_record

CARD_FILE, ARRAYS_FILE = "prior.json", "prior.safetensors"
CURVE_SIZE = 10
FORMAT = 3  # 1 had no task and no buildings; up to 2, the fingerprint did not cover the context
USUAL_CONTEXT = 512
FIRST_KIND = "prices"  # the only one that format 1 knew
TUNED_MODEL = "model"  # the folder of a base model that the prior brings itself


class PriorCard(Record):
    format: int = FORMAT
    kind: str = FIRST_KIND  # the name of its task
    model: str
    model_sha256: str
    until: date | None = None  # the last day that it learned from
    buildings: dict[str, date] = Field(default_factory=dict)  # those that it learned from, and the last day of each
    plain: bool = False  # the paper's recipe instead of ours
    context: int
    clip: float
    built_with: dict[str, JsonValue] = Field(default_factory=dict)
    seasons: dict[str, Annotated[list[float], Field(min_length=CURVE_SIZE, max_length=CURVE_SIZE)]] = Field(
        default_factory=dict
    )
    season_confidence: dict[str, float] = Field(default_factory=dict)  # in each curve, from 0 to 1
    season_clip: float | None = None  # of the curves that sites release; None if its head cannot use those
    layout: AdapterLayout


@dataclass(frozen=True)
class Prior:
    card: PriorCard
    initial_adapter: np.ndarray  # [layout.size]
    subspace: np.ndarray  # [few, layout.size] in float16, to which a private update is confined
    head: dict[str, np.ndarray]
    own_model: Path | None = None  # a fully tuned base model, which goes wherever the prior does

    @classmethod
    def read(cls, folder: Path) -> "Prior":
        if not (folder / CARD_FILE).is_file():
            raise FedChronosError(f"{folder} is not a prior: it has no {CARD_FILE}")
        card, arrays = read_record(PriorCard, folder / CARD_FILE), read_arrays(folder / ARRAYS_FILE)
        own_model = (folder / TUNED_MODEL).resolve() if (folder / TUNED_MODEL).is_dir() else None
        subspace = arrays.pop("directions", np.empty(0))
        if subspace.shape[1:] != (card.layout.size,):
            raise FedChronosError(f"{folder / ARRAYS_FILE} does not belong to the {CARD_FILE} beside it")
        return cls(card, card.layout.read(folder / "adapter"), subspace, arrays, own_model)

    def write(self, folder: Path) -> None:
        self.card.layout.write(self.initial_adapter, folder / "adapter", self.card.model)
        if self.own_model:
            shutil.copytree(self.own_model, folder / TUNED_MODEL)
        write_atomically(folder / ARRAYS_FILE, self._arrays())
        # A copy keeps its fingerprint, by which runs and policies know it.
        write_record(self.card.but(format=max(self.card.format, 2)), folder / CARD_FILE)

    def _arrays(self) -> bytes:
        return save({"directions": self.subspace, **self.head})

    @cached_property
    def fingerprint(self) -> str:
        """Hash what a prior does, and nothing about how it is stored, so that later releases find the same."""
        card = self.card
        digest = hashlib.sha256(
            repr((card.model_sha256, str(card.until), card.plain, card.clip, card.seasons)).encode()
        )
        if card.kind != FIRST_KIND:
            digest.update(repr((card.kind, sorted((name, str(day)) for name, day in card.buildings.items()))).encode())
        if card.format >= 3 and card.context != USUAL_CONTEXT:
            digest.update(repr(card.context).encode())
        if card.season_clip is not None:
            digest.update(repr((card.season_confidence, card.season_clip)).encode())
        for array in (self.initial_adapter, self.subspace, *(self.head[name] for name in sorted(self.head))):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def base_model(self, name: str | None = None) -> ModelSource:
        """Find the model that this was built on: by its recorded name, or under the ``name`` of a copy."""
        name = name or self.card.model
        # A run records where that model was when it started, which may be gone.
        source = find_model(str(self.own_model) if self.own_model and Path(name).name == TUNED_MODEL else name)
        if source.sha256 != self.card.model_sha256:
            raise FedChronosError(
                f"{source.name} is another base model: this adapter belongs to the weights of {self.card.model} "
                f"with SHA-256 {self.card.model_sha256[:12]}, not {source.sha256[:12]}"
            )
        return source
