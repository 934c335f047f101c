"""Training the segmenter on a pool of encoded parts: on a GPU or on two cores, and resuming where it stopped."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from depthgate.models.arrays import Array
from depthgate.models.methods.prn.network import Segmenter, SegmenterInput
from depthgate.models.recipe import write_whole

from ...progress import Progress
from ..training import one_thread_each, pace

log = logging.getLogger(__name__)

EPOCH_STEPS = 16
LEARNING_RATE, WEIGHT_DECAY, BETAS = 4e-3, 0.05, (0.9, 0.98)
MAX_GRADIENT_NORM = 0.1
ALPHA, GAMMA, FOCAL_WEIGHT = 0.5, 4, 5  # of the focal loss, as in the paper

TrainingSample = tuple[SegmenterInput, Tensor]  # of one part, and its mask on the logits' grid


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """In bfloat16 on a processor that has instructions for it, where it is twice as fast. Others emulate it slowly."""
    return torch.autocast("cpu", enabled=_uses_bfloat16(device))


def _uses_bfloat16(device: torch.device) -> bool:
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def loss_of(logits: Tensor, masks: Tensor) -> Tensor:
    """Smooth L1 and focal loss. A mask's edge may lie between 0 and 1."""
    chance = logits.sigmoid()
    missed = ALPHA * masks * (1 - chance) ** GAMMA * softplus(-logits)
    invented = (1 - ALPHA) * (1 - masks) * chance**GAMMA * softplus(logits)
    return smooth_l1_loss(chance, masks) + FOCAL_WEIGHT * (missed + invented).mean()


@dataclass(frozen=True)
class Checkpoint:
    """The weights and the optimiser after the last whole epoch. Losing it costs time and nothing else."""

    path: Path | None

    def write(self, epochs: int, network: Segmenter, optimiser: torch.optim.Optimizer) -> None:
        if self.path is None:
            return
        tensors = network.state_dict() | {"epochs": torch.tensor(epochs)}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        try:
            write_whole(self.path, save({name: value.contiguous().cpu() for name, value in tensors.items()}))
        except OSError as error:
            if epochs == 1:
                log.warning("This training cannot be resumed if it stops (%s). Set DEPTHGATE_CACHE", error)

    def read(self, network: Segmenter, optimiser: torch.optim.Optimizer) -> int:
        """Restores both, and gives how many epochs are done: 0 if there is no usable checkpoint."""
        try:
            tensors = load_file(self.path) if self.path else {}
        except (OSError, SafetensorError):
            return 0
        if not tensors:
            return 0
        network.load_state_dict({name: tensors[name] for name in network.state_dict()})
        state = {}
        for index, weight in enumerate(network.parameters()):
            state[index] = {"step": tensors[f"{index}/step"]}
            for name in ("exp_avg", "exp_avg_sq"):  # in the weight's memory layout, as the fused optimiser needs
                state[index][name] = torch.empty_like(weight).copy_(tensors[f"{index}/{name}"])
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(tensors["epochs"])

    def remove(self) -> None:
        if self.path:
            with suppress(OSError):
                self.path.unlink()


def train(
    network: Segmenter,
    pool: Sequence[TrainingSample],
    epochs: int,
    batch: int,
    checkpoint: Checkpoint,
    progress: Progress,
) -> int:
    """Returns the number of epochs that an earlier run had done. The result is the same as without the break."""
    device = best_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = list(network.parameters())
    optimiser = torch.optim.AdamW(weights, LEARNING_RATE, BETAS, weight_decay=WEIGHT_DECAY, fused=True)
    done = checkpoint.read(network, optimiser)
    stage = f"Training, resumed after epoch {done}" if done else "Training"
    steps = epochs * EPOCH_STEPS
    batches = _shuffled_batches(len(pool), steps, batch)

    def gradients(indices: Sequence[int]) -> tuple[Tensor, ...]:
        inputs, masks = _collate([pool[index] for index in indices], device)
        with mixed_precision(device):
            logits = network(inputs)
        return torch.autograd.grad(loss_of(logits.float(), masks.float()), weights)

    # On a CPU each half of a batch has a thread, which waits for the other once a step and does not spin.
    with one_thread_each() as cores, ThreadPoolExecutor(min(cores, 2), "prn", torch.set_num_threads, (1,)) as threads:
        for step in range(done * EPOCH_STEPS, steps):
            progress(stage, step, steps)
            halves = np.array_split(batches[step], 2 if device.type == "cpu" else 1)
            for weight, *by_half in zip(weights, *threads.map(gradients, halves), strict=True):
                weight.grad = torch.empty_like(weight).copy_(sum(by_half))  # type: ignore[arg-type]
            torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM, foreach=True)
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * pace(step, steps)
            optimiser.step()
            if (step + 1) % EPOCH_STEPS == 0:
                checkpoint.write((step + 1) // EPOCH_STEPS, network, optimiser)
    progress(stage, steps, steps)
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return done


def _shuffled_batches(pool_size: int, steps: int, batch: int) -> Array:
    """(steps, batch) indices, which go through the pool in a new order each time."""
    rng = np.random.default_rng(0)
    passes = steps * batch // pool_size + 1
    order = np.concatenate([rng.permutation(pool_size) for _ in range(passes)])
    return order[: steps * batch].reshape(steps, batch)


def _collate(samples: Sequence[TrainingSample], device: torch.device) -> TrainingSample:
    dtype = torch.bfloat16 if _uses_bfloat16(device) else torch.float32

    def batched(tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(tensors)).to(device, dtype, memory_format=torch.channels_last)

    def batched_by_scale(lists: Sequence[list[Tensor]]) -> list[Tensor]:
        return [batched(of_scale) for of_scale in zip(*lists, strict=True)]

    inputs, masks = zip(*samples, strict=True)
    features, residuals, distances = map(batched_by_scale, zip(*inputs, strict=True))
    return SegmenterInput(features, residuals, distances), batched(masks)
