"""How work is shared out: in large passes on a GPU, and a piece to each core on a CPU."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")
GPU_WINDOWS_AT_ONCE = 4096


def windows_at_once(device: torch.device) -> int:
    """Size a forward pass: a CPU is fastest while it stays in the cache."""
    return GPU_WINDOWS_AT_ONCE if device.type == "cuda" else 64


def _one_to_a_core(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def in_groups(
    work: Callable[[Sequence[Item]], Sequence[Result]], sites: Sequence[Item], device: torch.device, batch_size: int
) -> list[Result]:
    """Share sites out. One thread for each is also what makes a site's result the same on any number of cores."""
    if device.type == "cuda":
        size = max(GPU_WINDOWS_AT_ONCE // batch_size, 1)
        return [result for first in range(0, len(sites), size) for result in work(sites[first : first + size])]
    if len(sites) == 1:  # a deployed site has all the cores to itself
        return list(work(sites))
    return [result for (result,) in _one_to_a_core(work, ([site] for site in sites))]


def in_passes(predict: Callable[[Tensor], Tensor], contexts: Tensor, device: torch.device) -> Tensor:
    """Predict from any number of contexts, without gradients, and return the result on the CPU."""

    @torch.no_grad()
    def one_pass(some: Tensor) -> Tensor:
        return predict(some.to(device)).cpu()

    parts = contexts.split(windows_at_once(device))
    fills_the_cores = device.type == "cpu" and 1 < torch.get_num_threads() <= len(parts)
    return torch.cat(_one_to_a_core(one_pass, parts) if fills_the_cores else list(map(one_pass, parts)))
