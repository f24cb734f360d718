"""Every row of docs/performance.md: each side in a process of its own, with the ratio and both peaks of memory.

python benchmarks/speed.py [steps] [forward] [train] [forecast] [gpu] [episodes] [sizes]

Without names it runs them all; gpu is left out where there is none. It needs FEDCHRONOS_DATA, and an idle machine.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from processes import FEDCHRONOS, Cost, data_folder, timed

HERE = Path(__file__).parent
ONIONS, EPISODE, UNTIL = "onion_2023_2025.parquet", "episodes/vegetables-2020.parquet", "2020-04-30"
TURNS = 3
SLOW_MODEL = ("--steps", 1, "--turns", 3)
STEPS = {
    "Bolt-tiny, context 256": ("--contexts", 256, "--turns", 15),
    "Bolt-tiny, context 512": ("--contexts", 512, "--turns", 9),
    "T5-tiny (random weights), context 256": ("--model", "random-t5", "--contexts", 256, *SLOW_MODEL),
    "Bolt-small, context 512": ("--model", "amazon/chronos-bolt-small", "--contexts", 512, *SLOW_MODEL),
    "Chronos-2, context 512": ("--model", "amazon/chronos-2", "--contexts", 512, *SLOW_MODEL),
}
TENFOLD = """
import sys, pandas as pd
rows = pd.read_parquet(sys.argv[1])
name = "market" if "market" in rows else "building"
pd.concat(rows.assign(**{name: rows[name].astype(str) + f" {copy}"}) for copy in range(10)).to_parquet(sys.argv[2])
"""
THROUGH_PYTHON = """
import sys, time, pandas as pd
import fedchronos
frame = pd.read_parquet(sys.argv[1])
fedchronos.forecast(frame)
start = time.perf_counter()
fedchronos.forecast(frame)
print(time.perf_counter() - start)
"""


def middle_costs(stock: Callable[[], Cost], ours: Callable[[], Cost]) -> tuple[Cost, Cost]:
    """Let the sides take turns, so that a machine whose speed drifts slows both alike."""
    stocks, own = zip(*((stock(), ours()) for _ in range(TURNS)), strict=True)
    return sorted(stocks)[TURNS // 2], sorted(own)[TURNS // 2]


def show(name: str, stock: Cost, ours: Cost, remark: str = "") -> None:
    sides = f"peer {stock.seconds:.3f} s, {stock.megabytes:.0f} MB; ours {ours.seconds:.3f} s, {ours.megabytes:.0f} MB"
    print(f"{name}: {stock.seconds / ours.seconds:.1f}x ({sides}){remark}", flush=True)


def compare_inside(name: str, *options: object) -> None:
    """Compare the times that benchmarks/step.py takes inside its process."""

    def one(side: str) -> Cost:
        cost = timed(HERE / "step.py", "--json", "--sides", side, *options)
        return cost._replace(seconds=json.loads(cost.printed)[side])

    (stock, ours), remark = middle_costs(lambda: one("stock"), lambda: one("ours")), ""
    if "--forecast" not in options:
        limit = float(timed(HERE / "step.py", "--limit", *options).printed)
        remark = f"; {ours.seconds / limit:.1f} times what its matrix products need"
    show(name, stock, ours, remark)


def steps(scratch: Path) -> None:
    for name, options in STEPS.items():
        compare_inside(f"Training step, {name}", *options)


def forward(scratch: Path) -> None:
    options = "--forecast", "--prices", data_folder() / ONIONS, "--contexts", 512, "--batch-size", 64, "--turns", 3
    compare_inside("The forward pass of a forecast", *options)


def gpu(scratch: Path) -> None:
    if shutil.which("nvidia-smi"):
        compare_inside("One GPU, 15 sites", "--device", "cuda", "--sites", 15, "--contexts", 512)


def train(scratch: Path) -> None:
    given = data_folder() / EPISODE, "--until", UNTIL
    costs = middle_costs(
        lambda: timed(HERE / "stock_federation.py", *given),
        lambda: timed(*FEDCHRONOS, "train", *given, "--out", tempfile.mkdtemp(dir=scratch)),
    )
    show("train, 15 sites", *costs)


def forecast(scratch: Path) -> None:
    file, out = data_folder() / ONIONS, scratch / "forecasts.csv"
    costs = middle_costs(
        lambda: timed(HERE / "stock_forecast.py", file, out), lambda: timed(*FEDCHRONOS, "forecast", file, "--out", out)
    )
    show("forecast, all onion markets", *costs)


def episodes(scratch: Path) -> None:
    folder = data_folder() / "episodes"
    for name, episode in json.loads((folder / "episodes.json").read_text()).items():
        options = "--until", episode["train_until"], "--out", scratch / name
        cost = timed(*FEDCHRONOS, "train", folder / f"{name}.parquet", *options)
        print(f"train, {name}: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB", flush=True)


def sizes(scratch: Path) -> None:
    """Time the other commands on a usual file, and on one with each market or building ten times."""

    def both(name: str, file: Path, words: Callable[[Path, Path], tuple[object, ...]], inside: bool = False) -> None:
        if not (large := scratch / f"ten-{file.name}").exists():
            timed("-c", TENFOLD, file, large)
        costs = [timed(*words(one, scratch / f"{name}-{one.stem}")) for one in (file, large)]
        figures = (
            f"{float(cost.printed) if inside else cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in costs
        )
        print(f"{name}: {'; ten times the size: '.join(figures)}", flush=True)

    print(f"start-up: {timed(*FEDCHRONOS, '--help').seconds:.2f} s", flush=True)
    episode, run = data_folder() / EPISODE, scratch / "sizes-run"
    timed(*FEDCHRONOS, "train", episode, "--until", UNTIL, "--local-steps", 1, "--out", run)
    both("prepare", episode, lambda file, out: (*FEDCHRONOS, "prepare", file, "--out", out))
    both("forecast", episode, lambda file, out: (*FEDCHRONOS, "forecast", file, "--out", out))
    both("api.forecast, warm", episode, lambda file, _: ("-c", THROUGH_PYTHON, file), inside=True)
    both("backtest", episode, lambda file, _: (*FEDCHRONOS, "backtest", file))
    both("report", episode, lambda file, out: (*FEDCHRONOS, "report", run, file, "--out", out))
    meters = data_folder() / "energy" / "metered_test.parquet"
    both("forecast of loads", meters, lambda file, out: (*FEDCHRONOS, "forecast", file, "--out", out))
    both("backtest of loads", meters, lambda file, _: (*FEDCHRONOS, "backtest", file))
    archive = data_folder() / "public_archive.parquet"
    both("pretrain", archive, lambda file, out: (*FEDCHRONOS, "pretrain", file, "--out", out))


def main() -> None:
    rows = {row.__name__: row for row in (steps, forward, train, forecast, gpu, episodes, sizes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*")
    chosen = dict.fromkeys(parser.parse_args().rows or rows)
    if unknown := set(chosen) - set(rows):
        parser.error(f"there is no row {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            rows[name](Path(scratch))


if __name__ == "__main__":
    main()
