"""A training step and a forecast's forward pass, each beside the libraries' own on the same work.

    python benchmarks/step.py [--model ID | --model random-t5] [--prices FILE] [--device cuda --sites 15]
    python benchmarks/step.py --forecast --prices FILE --contexts 512 --batch-size 64

The stock step is chronos, PEFT and AdamW in float32; the stock forecast is the pipeline's ``predict``. Only the stock
side imports those libraries, so a process that runs one side has that side's peak memory.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedchronos.reading import read_prices
from fedchronos_common.artifacts.base_model import find_model
from fedchronos_common.models.backbone import training_dtype
from fedchronos_common.models.fast.products import frozen_product
from fedchronos_common.models.library import unadapted_model
from fedchronos_common.models.loading import load_backbone, load_trainable
from fedchronos_common.settings import DEFAULT_MODEL, Lora
from fedchronos_common.tasks.prices.panel import Panel
from fedchronos_common.tasks.prices.recipes import Plain
from fedchronos_common.tasks.recipe import Batch, join
from fedchronos_common.training.trainer import train

Run = Callable[[], object]
Clock = Callable[[], float]
SIDES = ("stock", "ours")
RANDOM_T5 = "random-t5"
HORIZON, RATE = 64, 1e-4
WALKS = 1024  # that a forecast without prices is for


@dataclass(frozen=True)
class Work:
    model: str = DEFAULT_MODEL
    context: int = 512
    batch_size: int = 32  # of each site
    sites: int = 1
    device: str = "cpu"
    prices: Path | None = None  # a price file, with its gaps; without one, random walks with none
    steps: int = 4  # in each timed turn
    stock_dropout: bool = True  # as the libraries train; ours has none


class Limit(NamedTuple):
    """What our step would take if it did nothing but multiply, at the machine's best rate."""

    flops: float
    peak_flops_per_second: float

    @property
    def seconds(self) -> float:
        return self.flops / self.peak_flops_per_second


def random_t5(folder: Path) -> str:
    """Save random weights in the shape of Chronos-T5-tiny, and return them as a ``Work``'s model."""
    from transformers import T5Config, T5ForConditionalGeneration

    tokens = {"n_tokens": 4096, "n_special_tokens": 2, "pad_token_id": 0, "eos_token_id": 1, "use_eos_token": True}
    tokenizer = {"tokenizer_class": "MeanScaleUniformBins", "tokenizer_kwargs": {"low_limit": -15, "high_limit": 15}}
    sampling = {"num_samples": 20, "temperature": 1.0, "top_k": 50, "top_p": 1.0}
    lengths = {"context_length": 512, "prediction_length": HORIZON, "model_type": "seq2seq"}
    shape: dict[str, Any] = {"d_model": 256, "d_ff": 1024, "d_kv": 64, "num_heads": 4, "num_layers": 4}
    shape |= {
        "vocab_size": 4096,
        "decoder_start_token_id": 0,
        "chronos_config": tokens | tokenizer | sampling | lengths,
    }
    torch.manual_seed(0)
    T5ForConditionalGeneration(T5Config(**shape)).save_pretrained(folder)
    return str(folder)


@cache
def _panel(prices: Path) -> Panel:
    return Panel.mended(read_prices([prices]).prices)


def _walks(generator: np.random.Generator, count: int, days: int) -> Tensor:
    return torch.from_numpy(7 + 0.03 * generator.standard_normal((count, days)).cumsum(1)).float().exp()


def _batches(work: Work) -> Iterator[Batch]:
    generator = np.random.default_rng(0)
    while True:
        if work.prices:
            panel = _panel(work.prices)
            reports = generator.integers(len(panel.owner), size=work.batch_size)
            context, target = panel.history(reports, work.context).exp(), panel.future(reports, HORIZON, None).exp()
        else:
            context, target = _walks(generator, work.batch_size, work.context + HORIZON).split(
                [work.context, HORIZON], dim=1
            )
        yield {"context": context, "target": target}


def _turns(work: Work, turns: int) -> Iterator[list[list[Batch]]]:
    """Draw each turn's batches for each site beforehand, the same for both sides."""
    batches = _batches(work)
    return iter([[[next(batches) for _ in range(work.steps)] for _ in range(work.sites)] for _ in range(turns)])


def _stock_steps(work: Work, turns: int) -> Run:
    from peft import LoraConfig, get_peft_model

    from fedchronos_common.models.library import load_pipeline

    source, device, drawn = find_model(work.model), torch.device(work.device), _turns(work, turns)
    config = LoraConfig(r=Lora().rank, lora_alpha=Lora().alpha, target_modules=["q", "v"])
    model = get_peft_model(unadapted_model(source), config).to(device).train(work.stock_dropout)
    tokenizer = load_pipeline(source.folder).tokenizer if source.pipeline == "ChronosPipeline" else None

    def inputs(batch: Batch) -> Mapping[str, object]:
        if tokenizer:
            tokens, visible, scale = tokenizer.context_input_transform(batch["context"])
            labels, known = tokenizer.label_input_transform(batch["target"], scale)
            labels = labels.masked_fill(~known, -100)
            return join([{"input_ids": tokens, "attention_mask": visible, "labels": labels}], device)
        batch = join([batch], device)
        if source.pipeline == "Chronos2Pipeline":
            patches = HORIZON // model.chronos_config.output_patch_size
            return {"context": batch["context"], "future_target": batch["target"], "num_output_patches": patches}
        return batch

    def run() -> None:
        for batches in next(drawn):
            optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], RATE)
            for batch in batches:
                optimiser.zero_grad()
                loss = model(**inputs(batch)).loss
                loss.backward()
                optimiser.step()
            loss.item()

    return run


def _our_steps(work: Work, turns: int) -> Run:
    recipe = Plain(load_trainable(find_model(work.model), work.device), work.context)
    start, drawn = recipe.backbone.layout.fresh(0), _turns(work, turns)
    return lambda: train(recipe, start, [iter(batches) for batches in next(drawn)], [RATE] * work.steps)


def _last_contexts(work: Work) -> Sequence[Tensor]:
    if not work.prices:
        return _walks(np.random.default_rng(0), WALKS, work.context).split(work.batch_size)
    panel = _panel(work.prices)
    return panel.history(panel.last, work.context).exp().split(work.batch_size)


def _stock_forecast(work: Work) -> Run:
    from fedchronos_common.models.library import load_pipeline

    source, parts = find_model(work.model), _last_contexts(work)
    pipeline = load_pipeline(source.folder)
    pipeline.inner_model.to(work.device)
    if source.pipeline == "Chronos2Pipeline":  # it wants an axis of variates
        parts = [part[:, None] for part in parts]
    return lambda: [pipeline.predict(part, prediction_length=HORIZON) for part in parts]


def _our_forecast(work: Work) -> Run:
    backbone, parts = load_backbone(find_model(work.model), work.device), _last_contexts(work)
    adapter = torch.tensor(backbone.layout.fresh(0), device=backbone.device)[None]

    @torch.no_grad()
    def run() -> list[Tensor]:
        return [backbone.quantiles(part.to(backbone.device), adapter).cpu() for part in parts]

    return run


def _seconds(run: Run, clock: Clock) -> float:
    start = clock()
    run()
    return clock() - start


def _in_turns(contenders: Mapping[str, Run], turns: int, clock: Clock) -> dict[str, float]:
    """Time the contenders alternately, so that a busy machine slows all alike, after one turn to warm up."""
    timed = [{side: _seconds(run, clock) for side, run in contenders.items()} for _ in range(turns + 1)]
    return {side: statistics.median(turn[side] for turn in timed[1:]) for side in contenders}


def step_seconds(
    work: Work, sides: Sequence[str] = SIDES, turns: int = 7, clock: Clock = time.perf_counter
) -> dict[str, float]:
    """Return each side's median seconds for one step of all sites. The stock side trains them in turn."""
    contenders = {side: {"stock": _stock_steps, "ours": _our_steps}[side](work, turns + 1) for side in sides}
    return {side: seconds / work.steps for side, seconds in _in_turns(contenders, turns, clock).items()}


def forecast_seconds(
    work: Work, sides: Sequence[str] = SIDES, turns: int = 3, clock: Clock = time.perf_counter
) -> dict[str, float]:
    """Return each side's median seconds to forecast every series from its last report, ``batch_size`` at a time."""
    contenders = {side: {"stock": _stock_forecast, "ours": _our_forecast}[side](work) for side in sides}
    return _in_turns(contenders, turns, clock)


def _peak_flops_per_second(device: torch.device, clock: Clock) -> float:
    size, products = (8192, 20) if device.type == "cuda" else (2048, 1)
    left, right = torch.randn(2, size, size, device=device).to(training_dtype(device))

    def multiply() -> float:
        for _ in range(products):
            product = frozen_product(left, right.T)
        return float(product[0, 0])  # waits for a GPU

    return 2 * size**3 * products / min(_seconds(multiply, clock) for _ in range(8))


def step_limit(work: Work, clock: Clock = time.perf_counter) -> Limit:
    """Count the products that our step really does: none for hidden tokens, nor for a ReLU's idle units on a CPU."""
    from torch.utils.flop_counter import FlopCounterMode

    def summed_rows(matrix_shape: torch.Size, indices_shape: torch.Size, *_: object, **__: object) -> int:
        return 2 * indices_shape[0] * matrix_shape[1]

    def added_product(total_shape: torch.Size, left_shape: torch.Size, *_: object, **__: object) -> int:
        return 2 * total_shape.numel() * left_shape[-1]

    def linear(rows_shape: torch.Size, weight_shape: torch.Size, *_: object, **__: object) -> int:
        return 2 * rows_shape.numel() * weight_shape[0]

    aten, run = torch.ops.aten, _our_steps(work, 1)
    bags = dict.fromkeys([aten._embedding_bag, aten._embedding_bag_forward_only], summed_rows)
    products = {aten.baddbmm_: added_product, torch.ops.mkldnn._linear_pointwise: linear}
    with FlopCounterMode(display=False, custom_mapping=bags | products) as counter:
        run()
    return Limit(counter.get_total_flops() / work.steps, _peak_flops_per_second(torch.device(work.device), clock))


def _report(work: Work, args: argparse.Namespace) -> str:
    clock = time.process_time if args.cpu_time else time.perf_counter
    if args.limit:
        return str(step_limit(work, clock).seconds)
    seconds = (forecast_seconds if args.forecast else step_seconds)(work, args.sides, args.turns, clock)
    if args.json:
        return json.dumps(seconds)
    facts = [f"{side} {1000 * taken:.1f} ms" for side, taken in seconds.items()]
    if len(seconds) == len(SIDES):
        facts.append(f"{seconds['stock'] / seconds['ours']:.1f}x")
    if "ours" in seconds and not args.forecast:
        limit = step_limit(work, clock)
        share, rate = limit.seconds / seconds["ours"], limit.peak_flops_per_second / 1e9
        facts.append(f"{share:.0%} of the peak of {rate:.0f} GFLOP/s")
    return f"context {work.context}: {', '.join(facts)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--forecast", action="store_true", help="time the forward pass of a forecast instead")
    parser.add_argument("--prices", type=Path, help="take windows from this file instead of random walks")
    parser.add_argument("--contexts", type=int, nargs="+", default=[256, 512])
    parser.add_argument("--batch-size", type=int, default=Work.batch_size)
    parser.add_argument("--sites", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--steps", type=int, default=Work.steps, help="in each turn")
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--no-dropout", dest="dropout", action="store_false", help="on the stock side either")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--json", action="store_true", help="print only each side's seconds")
    parser.add_argument("--limit", action="store_true", help="print only the seconds that our step's products need")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        model = random_t5(Path(folder)) if args.model == RANDOM_T5 else args.model
        for context in args.contexts:
            work = Work(model, context, args.batch_size, args.sites, args.device, args.prices, args.steps, args.dropout)
            print(_report(work, args), flush=True)


if __name__ == "__main__":
    main()
