"""Fitting the space in which parts are compared. What never varies within a label counts most, however faint."""

from collections.abc import Sequence

import torch
from torch import Tensor

from depthgate.models.methods.label.features import GRAIN_BANDS
from depthgate.models.methods.label.network import Neighbours

from ..training import seeded

MIN_LABEL_WEIGHT = 0.1  # of the label whose parts vary most, against 1 for the steadiest
GRAIN_WEIGHT = 3.0  # the few bands must be able to outweigh the many axes
BAND_SPREAD, LIGHT_SPREAD = 0.04, 0.1  # shares by which one band of the grain, and all together, may always vary
SUBSPACE_ITERATIONS = 3


def fit_whitening(layer: Neighbours, features: Tensor, labels: Tensor, group_widths: Sequence[int]) -> None:
    """Sets all of the layer's buffers but its prototypes."""
    means = means_by_label(features, labels)
    deviations = _weighted_by_label(features - means[labels], labels)
    layer.middle.copy_(features.mean(0))
    layer.scale.copy_(_feature_scales(deviations, group_widths))
    deviations /= layer.scale
    standard_means = (means - layer.middle) / layer.scale

    least_covariance = BAND_SPREAD**2 * torch.eye(GRAIN_BANDS) + LIGHT_SPREAD**2
    layer.grain.copy_(GRAIN_WEIGHT * _whitening(deviations[:, -GRAIN_BANDS:], least_covariance))
    _fit_axes(layer, deviations[:, :-GRAIN_BANDS], standard_means[:, :-GRAIN_BANDS])


def means_by_label(rows: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([rows[labels == label].mean(0) for label in range(int(labels.max()) + 1)])


def _weighted_by_label(deviations: Tensor, labels: Tensor) -> Tensor:
    """In place. A label whose parts all differ, such as a biscuit, must not hide what is steady on the others."""
    variances = [deviations[labels == label].square().mean() for label in range(int(labels.max()) + 1)]
    spreads = torch.stack(variances).sqrt() + 1e-4
    weights = (spreads.min() / spreads).clamp(min=MIN_LABEL_WEIGHT)
    return deviations.mul_(weights[labels, None])


def _feature_scales(deviations: Tensor, group_widths: Sequence[int]) -> Tensor:
    """Each feature's spread, with its group's mean variance as a floor. The grain keeps its own units."""
    variances = deviations.square().mean(0)
    floors = torch.cat([group.mean().expand(len(group)) for group in torch.split(variances, list(group_widths))])
    scales = (variances + floors + 1e-6).sqrt()
    scales[-GRAIN_BANDS:] = 1
    return scales


def _fit_axes(layer: Neighbours, deviations: Tensor, means: Tensor) -> None:
    """The axes span the labels' means and the directions in which parts vary most. `deviations` is overwritten."""
    varying = _principal_axes(deviations, max(layer.axes.shape[1] - len(means), 0))
    layer.axes.copy_(torch.linalg.qr(torch.cat([varying, means.T], 1)).Q)
    along_axes = deviations @ layer.axes
    off_axes = deviations.addmm_(along_axes, layer.axes.T, alpha=-1)
    rest_variance = float(off_axes.square_().mean()) + 1e-3
    layer.rest.fill_(rest_variance**0.5)

    # With fewer parts than features, the axes of the means look steadier than they will be on new parts.
    rows, width = deviations.shape
    least_variance = rest_variance * max(width / rows, 1)
    whiten = _whitening(along_axes, least_variance * torch.eye(along_axes.shape[1]))
    # Turned so that each way in which the labels differ, however slight, has an axis to itself.
    turn = torch.linalg.svd(means @ layer.axes @ whiten).Vh.T
    layer.whiten.copy_(whiten @ turn)


def _whitening(rows: Tensor, added_covariance: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows) + added_covariance)
    return torch.as_tensor(axes / variances.clamp(min=1e-6).sqrt())


def _principal_axes(rows: Tensor, count: int) -> Tensor:
    """(width, count): about the leading ones, by subspace iteration from a seeded start."""
    axes = torch.randn(rows.shape[1], count, generator=seeded())
    for _ in range(SUBSPACE_ITERATIONS):
        axes = torch.linalg.qr(rows.T @ (rows @ axes)).Q
    return axes
