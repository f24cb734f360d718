"""A LoRA adapter as one flat array, and as the folder that PEFT reads."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from fedchronos_common.errors import FedChronosError
from fedchronos_common.settings import Lora
from fedchronos_common.storage import read_arrays, write_atomically

WEIGHTS_FILE = "adapter_model.safetensors"


@dataclass(frozen=True)
class AdapterLayout:
    """Where each module's factors lie in the flat array: its A [rank, inputs], then its B [outputs, rank]."""

    modules: tuple[tuple[str, int, int], ...]  # name in the base model, inputs, outputs
    rank: int = Lora().rank
    alpha: int = Lora().alpha

    @property
    def lora(self) -> Lora:
        targets = sorted({name.rpartition(".")[2] for name, _, _ in self.modules})
        return Lora(rank=self.rank, alpha=self.alpha, targets=tuple(targets))

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """Map PEFT's name of each factor to its shape, in the order of the flat array."""
        return {
            f"base_model.model.{name}.lora_{factor}.weight": shape
            for name, inputs, outputs in self.modules
            for factor, shape in (("A", (self.rank, inputs)), ("B", (outputs, self.rank)))
        }

    @property
    def sizes(self) -> list[int]:
        return [rows * columns for rows, columns in self.shapes.values()]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def factors(self, adapter: np.ndarray) -> dict[str, np.ndarray]:
        """Return views of the flat array, one for each factor."""
        parts = np.split(adapter, np.cumsum(self.sizes, dtype=int))[:-1]
        return {name: part.reshape(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    def fresh(self, seed: int) -> np.ndarray:
        """Draw an adapter that changes nothing yet, as PEFT starts one: A uniform, B zero."""
        generator = np.random.default_rng(seed)
        adapter = np.zeros(self.size, dtype=np.float32)
        for factor in list(self.factors(adapter).values())[::2]:
            factor[:] = generator.uniform(-1, 1, factor.shape) / np.sqrt(factor.shape[1])
        return adapter

    def write(self, adapter: np.ndarray, folder: Path, base_model: str) -> None:
        config = {
            "peft_type": "LORA",
            "base_model_name_or_path": base_model,
            "r": self.rank,
            "lora_alpha": self.alpha,
            "target_modules": self.lora.targets,
        }
        write_atomically(folder / "adapter_config.json", json.dumps(config, indent=2).encode())
        write_atomically(folder / WEIGHTS_FILE, save(self.factors(adapter.astype(np.float32)), {"format": "pt"}))

    def read(self, folder: Path) -> np.ndarray:
        factors = read_arrays(folder / WEIGHTS_FILE)
        if {name: factor.shape for name, factor in factors.items()} != self.shapes:
            raise FedChronosError(f"the adapter in {folder} does not fit its base model")
        return np.concatenate([factors[name].ravel() for name in self.shapes]).astype(np.float32)
