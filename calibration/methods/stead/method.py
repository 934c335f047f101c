"""The options and the entry points of `--method stead`."""

from pathlib import Path

from depthgate.models.errors import InputError

from ...options import SIZES, Options
from ..method import Method, OwnData

FEATURES = ("image", "x3d", "files")
ABLATIONS = ("triplet", "enhancer", "attention", "peaks")
OPTIONS_FOR_PARTS = ("shots", "scene", "ignore", "smallest_defect", "keep")
MIN_WINDOW, MAX_WINDOW = 2, 1000  # frames


def _check_options(options: Options) -> None:
    features = options.features or "image"
    if features not in FEATURES:
        raise InputError(f"--features must be one of {', '.join(FEATURES)}")
    if set(options.without) - set(ABLATIONS):
        raise InputError(f"--without must be of {', '.join(ABLATIONS)}")
    for name in OPTIONS_FOR_PARTS:
        if options.is_given(name):
            raise InputError(f"--{name.replace('_', '-')} is for checks of parts, not for stead")
    _check_weights(features, options.weights)
    if features != "image" and options.encoder:
        raise InputError("--encoder is for --features image")
    if features == "files" and any(map(options.is_given, ("window", "roi", "resolution"))):
        raise InputError("feature files take no --window, --roi or --resolution")
    if options.window is not None and not MIN_WINDOW <= options.window <= MAX_WINDOW:
        raise InputError(f"--window must be from {MIN_WINDOW} to {MAX_WINDOW} frames")


def _check_weights(features: str, weights: str | None) -> None:
    if features == "x3d" and not weights:
        raise InputError("--features x3d needs --weights: pytorchvideo's X3D_L.pyth")
    if features != "x3d" and weights:
        raise InputError("--weights is for --features x3d")
    if weights and not Path(weights).is_file():
        raise InputError(f"{weights}: no such file")


def _own_data() -> OwnData:
    from .calibrate import calibrate_watch
    from .clips import clips_found, is_test_clips
    from .evaluate import evaluate_watch

    return OwnData(calibrate_watch, is_test_clips, evaluate_watch, clips_found)


STEAD = Method(
    options=("features", "encoder", "weights", "window", "without", "epochs"),
    sizes=(*SIZES, "fast", "base"),
    check_options=_check_options,
    own_data=_own_data,
)
