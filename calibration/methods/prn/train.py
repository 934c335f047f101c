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

from depthgate.models.methods.prn.network import Evidence, Segmenter
from depthgate.models.recipe import write_whole

from ...progress import Progress
from ..training import one_thread_each, pace

log = logging.getLogger(__name__)

STEPS = 16  # in an epoch
RATE, DECAY = 4e-3, 0.05
ALPHA, GAMMA, FOCAL_WEIGHT = 0.5, 4, 5

Sample = tuple[Evidence, Tensor]  # of one part, and its mask on the logits' grid


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def quickly(device: torch.device) -> torch.autocast:
    """In bfloat16 on a processor that has instructions for it, where it is twice as fast. Others emulate it slowly."""
    return torch.autocast("cpu", enabled=device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())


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
        state = optimiser.state_dict()["state"]
        tensors = {f"{index}/{name}": value for index, own in state.items() for name, value in own.items()}
        tensors |= network.state_dict() | {"epochs": torch.tensor(epochs)}
        if self.path:
            try:
                write_whole(self.path, save({name: value.contiguous().cpu() for name, value in tensors.items()}))
            except OSError as error:
                if epochs == 1:
                    log.warning("This training cannot be resumed if it stops (%s). Set DEPTHGATE_CACHE", error)

    def read(self, network: Segmenter, optimiser: torch.optim.Optimizer) -> int:
        """How many epochs are done."""
        try:
            tensors = load_file(self.path) if self.path else {}
        except (OSError, SafetensorError):
            return 0
        if not tensors:
            return 0
        network.load_state_dict({name: tensors[name] for name in network.state_dict()})
        state = {
            index: {"step": tensors[f"{index}/step"]}
            | {name: torch.empty_like(weight).copy_(tensors[f"{index}/{name}"]) for name in ("exp_avg", "exp_avg_sq")}
            for index, weight in enumerate(network.parameters())
        }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(tensors["epochs"])

    def remove(self) -> None:
        if self.path:
            with suppress(OSError):
                self.path.unlink()


def train(
    network: Segmenter, pool: Sequence[Sample], epochs: int, batch: int, checkpoint: Checkpoint, progress: Progress
) -> int:
    """Returns the number of epochs that an earlier run had done. The result is the same as without the break."""
    device, steps = best_device(), epochs * STEPS
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = list(network.parameters())
    optimiser = torch.optim.AdamW(weights, RATE, betas=(0.9, 0.98), weight_decay=DECAY, fused=True)
    done, rng = checkpoint.read(network, optimiser), np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(pool)) for _ in range(steps * batch // len(pool) + 1)])
    stage = f"Training, resumed after epoch {done}" if done else "Training"

    def gradients(picks: Sequence[int]) -> tuple[Tensor, ...]:
        evidence, masks = _batched([pool[pick] for pick in picks], device)
        with quickly(device):
            logits = network(evidence)
        return torch.autograd.grad(loss_of(logits.float(), masks.float()), weights)

    # Each half of a batch has a thread, which waits for the other once a step and does not spin.
    with one_thread_each() as cores, ThreadPoolExecutor(min(cores, 2), "prn", torch.set_num_threads, (1,)) as two:
        for step in range(done * STEPS, steps):
            progress(stage, step, steps)
            halves = np.array_split(order[step * batch : (step + 1) * batch], 2 if device.type == "cpu" else 1)
            for weight, *own in zip(weights, *two.map(gradients, halves), strict=True):
                weight.grad = torch.empty_like(weight).copy_(sum(own))  # type: ignore[arg-type]
            torch.nn.utils.clip_grad_norm_(weights, 0.1, foreach=True)
            optimiser.param_groups[0]["lr"] = RATE * pace(step, steps)
            optimiser.step()
            if (step + 1) % STEPS == 0:
                checkpoint.write((step + 1) // STEPS, network, optimiser)
    progress(stage, steps, steps)
    network.to(device, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return done


def _batched(samples: Sequence[Sample], device: torch.device) -> Sample:
    with quickly(device):
        kind = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32

    def joined(same: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(same)).to(device, kind, memory_format=torch.channels_last)

    evidence, masks = zip(*samples, strict=True)
    lists = ([joined(same) for same in zip(*own, strict=True)] for own in zip(*evidence, strict=True))
    return Evidence(*lists), joined(masks)
