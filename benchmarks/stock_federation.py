"""The peer of `fedchronos train`: Flower's simulation runtime and FedAvg, with chronos and PEFT, as their examples go.

python benchmarks/stock_federation.py FILE --until DATE [--top N]

FILE is a parquet file with state, market, commodity, date and modal_price. Each market is a client with one CPU.
Rounds, steps, batch size and context are the product's defaults. There is no privacy, and no evaluation.
Time the whole process. Of the product it takes only those defaults, and the switches that keep Ray from calling out.
"""

import argparse
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedchronos_common.tasks.prices.task import PRICES

HORIZON, LEARNING_RATE = 64, 1e-3


@cache  # as Flower's examples keep their data set for all the clients of a worker
def load_markets(file: str, until: str, top: int) -> list[pd.DataFrame]:
    table = pd.read_parquet(file).dropna(subset="modal_price")
    markets = sorted((rows for _, rows in table.groupby(["state", "market"])), key=len, reverse=True)[: top or None]
    return [early for rows in markets if len(early := rows[rows["date"] <= until])]


def load_windows(market: pd.DataFrame, context: int) -> np.ndarray:
    """Return every window that ends on a report and has a later one to predict. Bolt takes NaN as a missing day."""
    parts = []
    for _, rows in market.groupby("commodity"):
        daily = rows.groupby("date")["modal_price"].mean().asfreq("D").to_numpy("float32")
        padded = np.pad(daily, (context - 1, HORIZON), constant_values=np.nan)
        windows = np.lib.stride_tricks.sliding_window_view(padded, context + HORIZON)
        parts.append(windows[np.isfinite(daily) & np.isfinite(windows[:, context:]).any(1)])
    return np.concatenate(parts)


def load_model(name: str) -> Any:
    import torch
    from chronos import BaseChronosPipeline
    from peft import LoraConfig, get_peft_model

    model = BaseChronosPipeline.from_pretrained(name, dtype=torch.float32).inner_model
    model.get_input_embeddings = lambda: model.shared  # PEFT asks for them, and Bolt has none
    return get_peft_model(model, LoraConfig(r=8, lora_alpha=16, target_modules=["q", "v"]))


def train(message: Any, context: Any) -> Any:
    import torch
    from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
    from peft import get_peft_model_state_dict, set_peft_model_state_dict

    config = message.content["config"]
    market = load_markets(config["file"], config["until"], config["top"])[context.node_config["partition-id"]]
    windows = torch.from_numpy(load_windows(market, config["context"]))
    model = load_model(config["model"]).train()
    set_peft_model_state_dict(model, message.content["arrays"].to_torch_state_dict())
    optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], LEARNING_RATE)
    for _ in range(config["local_steps"]):
        past, future = windows[torch.randint(len(windows), [config["batch_size"]])].split(config["context"], 1)
        optimiser.zero_grad()
        model(context=past, target=future).loss.backward()
        optimiser.step()
    arrays, metrics = ArrayRecord(get_peft_model_state_dict(model)), MetricRecord({"num-examples": len(windows)})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


def federate(rounds: int, config: dict[str, Any], home: Path) -> None:
    from flwr.app import ArrayRecord, ConfigRecord, MetricRecord
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation
    from peft import get_peft_model_state_dict, set_peft_model_state_dict

    sites, answered = len(load_markets(config["file"], config["until"], config["top"])), []
    client, server = ClientApp(), ServerApp()
    client.train()(train)

    def count(replies: list[Any], _: str) -> MetricRecord:
        answered.append(len(replies))
        return MetricRecord()

    @server.main()
    def _(grid: Any, context: Any) -> None:
        model = load_model(config["model"])
        strategy = FedAvg(
            fraction_evaluate=0, min_train_nodes=sites, min_available_nodes=sites, train_metrics_aggr_fn=count
        )
        start = ArrayRecord(get_peft_model_state_dict(model))
        result = strategy.start(grid, start, num_rounds=rounds, train_config=ConfigRecord(config))
        set_peft_model_state_dict(model, result.arrays.to_torch_state_dict())
        model.save_pretrained(home / "adapter", save_embedding_layers=False)

    backend: Any = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"address": "local", "_temp_dir": str(home)},
    }
    run_simulation(server, client, sites, backend_config=backend)
    if answered != [sites] * rounds:  # Flower counts a round as done even if its clients failed
        raise SystemExit(f"of {sites} sites, the rounds had {answered}: this time means nothing")
    print(f"{sites} sites finished {rounds} rounds of {config['local_steps']} steps")


def main() -> None:
    from fedchronos.simulation.flower import quiet_environment
    from fedchronos_common.artifacts.base_model import find_model
    from fedchronos_common.artifacts.prior import CARD_FILE, PriorCard
    from fedchronos_common.settings import TrainSettings
    from fedchronos_common.storage import read_record

    card = read_record(PriorCard, PRICES.shipped_prior / CARD_FILE)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--until", required=True, metavar="DATE")
    parser.add_argument("--top", type=int, default=0, help="only the markets with the most rows")
    parser.add_argument("--context", type=int, default=card.context)
    for name in ("rounds", "local_steps", "batch_size"):
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=TrainSettings.model_fields[name].default)
    config = vars(parser.parse_args())
    config |= {"file": str(Path(config["file"]).resolve()), "model": str(find_model(card.model).folder)}
    with tempfile.TemporaryDirectory(prefix="fc") as home:
        os.environ.update(quiet_environment(Path(home)))  # Flower reads these as it is imported, hence so late
        federate(config.pop("rounds"), config, Path(home))


if __name__ == "__main__":
    # Under its own name, Ray's workers import this file as they would a Flower app, and keep its cache.
    import stock_federation

    stock_federation.main()
