"""Where captures of good parts are kept."""

import shutil
from collections.abc import Collection
from datetime import datetime, timezone
from pathlib import Path

FOLDER = "captures"  # in the state folder: <product>/<time>/, each a tree that `calibrate` reads
MAX_KEPT = 3  # captures of a product


def captures(state_dir: Path, product: str) -> list[Path]:
    """Oldest first."""
    return sorted(folder.parents[1] for folder in (state_dir / FOLDER / product).glob("*/train/good"))


def new_capture(state_dir: Path, product: str) -> Path:
    return state_dir / FOLDER / product / f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%fZ}"


def left_out_page(state_dir: Path, product: str) -> Path:
    """Shows the parts that the product's last recalibration did not learn from."""
    return state_dir / FOLDER / product / "left-out.html"


def delete_frames(capture: Path, names: Collection[str]) -> None:
    """Take frames of parts that were not good after all out of a capture."""
    for file in capture.glob("train/good/*/*"):
        if file.stem in names:
            file.unlink()


def delete_old_captures(state_dir: Path, product: str) -> None:
    for folder in captures(state_dir, product)[:-MAX_KEPT]:
        shutil.rmtree(folder, ignore_errors=True)
