"""What the methods' fits share: the cores, the optimiser loop and the coreset."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from depthgate.models.arrays import Array

from ..progress import Progress, counted

Thing = TypeVar("Thing")
Result = TypeVar("Result")

LEADERS, AT_ONCE = 768, 2048  # points, in a coreset's inner steps


@contextmanager
def one_thread_each() -> Iterator[int]:
    """Keep each torch call on its caller's thread, and give the number of cores that torch would have used.

    Torch's own threads spin at a barrier after every small step. Beside any other busy process, such as a
    running station, that makes a fit fifty times as slow.
    """
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield cores
    finally:
        torch.set_num_threads(cores)


def side_by_side(jobs: Sequence[Callable[[], Result]], stage: str, progress: Progress) -> list[Result]:
    """Run independent jobs, one a core."""
    with one_thread_each() as cores:
        pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        try:
            return [job.result() for job in counted([pool.submit(job) for job in jobs], stage, progress)]
        finally:
            pool.shutdown(cancel_futures=True)


def each(job: Callable[[Thing], Result], things: Iterable[Thing], stage: str, progress: Progress) -> list[Result]:
    """Side by side, and without gradients."""
    return side_by_side([partial(torch.no_grad()(job), thing) for thing in things], stage, progress)


def scale_of(values: Iterable[Array], least_peak: float) -> tuple[float, float]:
    """The usual level and the usual peak of a term, from its values on each unseen part."""
    levels, peaks = np.array([(np.median(own), own.max()) for own in values]).T
    level = float(np.median(levels))
    return level, max(float(np.quantile(peaks, 0.75)), level + least_peak)


def pace(step: int, steps: int) -> float:
    """The share of the learning rate: it warms up for a tenth of the steps, and then falls in a line to nothing."""
    return min(10 * (step + 1) / steps, (1 - step / steps) / 0.9)


def seeded() -> torch.Generator:
    """A job's own random numbers, so that a fit does not depend on which job ran first."""
    return torch.Generator().manual_seed(0)


def descend(network: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), rate, betas=(0.9, 0.97), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * pace(step, steps)
        optimiser.zero_grad()
        loss().backward()  # type: ignore[no-untyped-call]
        optimiser.step()


def coreset(vectors: Tensor, count: int, width: int = 48) -> Tensor:
    """Indices of `count` vectors, each the farthest from those before it, judged in a random projection."""
    return farthest_first(vectors.float() @ torch.randn(vectors.shape[1], width, generator=seeded()), count)


def farthest_first(points: Tensor, count: int) -> Tensor:
    """The greedy coreset, from the first point on. Once all distinct points are picked, some are picked again.

    A point's gap to the picks only shrinks. So picks can be made among the few farthest points, for as long as
    one of them beats every other's last known gap, and only then must the rest be measured, in one product.
    """
    lengths = points.square().sum(1)
    gaps, picked, fresh = torch.full_like(lengths, torch.inf), [0], [0]  # squared
    while len(picked) < count:
        centres, offsets = -2 * points[fresh], lengths[fresh, None]
        for start in range(0, len(points), AT_ONCE):
            some = slice(start, start + AT_ONCE)
            gaps[some] = gaps[some].minimum(torch.addmm(offsets, centres, points[some].T).amin(0) + lengths[some])
        gaps[fresh] = 0
        known, leaders = gaps.topk(min(LEADERS, len(points)))
        fresh = leaders[_leading(points[leaders], known, count - len(picked))].tolist()
        picked += fresh
    return torch.tensor(picked)


def _leading(points: Tensor, known: Tensor, most: int) -> list[int]:
    """Greedy picks among these, whose `known` gaps are in falling order, until a point outside them may be farther."""
    if not known[0] > 0:
        return [0] * most
    lengths = points.square().sum(1)
    apart, gaps = torch.addmm(lengths + lengths[:, None], points, points.T, alpha=-2).numpy(), known.numpy().copy()
    bar, picked = max(gaps[-1], 0), [0]
    while len(picked) < most:
        np.minimum(gaps, apart[picked[-1]], out=gaps)
        gaps[picked[-1]] = 0
        if not gaps[best := int(gaps.argmax())] > bar:
            break
        picked.append(best)
    return picked
