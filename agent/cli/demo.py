"""The demo and simulate commands."""

import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from depthgate.models.errors import InputError

from .bars import progress_bars

app = typer.Typer()
simulate = typer.Typer(help="Render labelled synthetic parts. A seed always gives the same pixels.")
app.add_typer(simulate, name="simulate", no_args_is_help=True)

PARTS = 30
Family = Annotated[str, typer.Argument(help="cookie, housing or blister")]
Out = Annotated[Path, typer.Argument(help="A new or empty folder")]
Seed = Annotated[int, typer.Option(min=0)]
Turn = Annotated[float, typer.Option(min=0, max=180, help="The largest rotation of a part, in degrees")]
Xyz = Annotated[bool, typer.Option("--xyz", help="Write xyz/*.tiff as MVTec 3D-AD does, not depth/*.png")]


@app.command()
def demo(
    parts: Annotated[int | None, typer.Option(min=1, max=1000, help=f"Parts on the belt. [default: {PARTS}]")] = None,
    stay: Annotated[
        bool | None,
        typer.Option(help="Afterwards keep the belt and its page running. [default: in a terminal, without --parts]"),
    ] = None,
) -> None:
    """Learn simulated parts and inspect a belt of them. Needs no camera, GPU or broker."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as after Ctrl-C
    typer.echo("This demo is simulated: its parts, belt and camera are rendered. The rest is the real station.")
    with TemporaryDirectory(prefix="depthgate-demo-") as folder:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", folder)  # torch makes this folder as it is imported
        os.environ["DEPTHGATE_CACHE"] = str(Path(folder, "engines"))
        from ..demo.run import run_demo

        if stay is None:
            stay = parts is None and sys.stdin.isatty() and sys.stdout.isatty()
        run_demo(Path(folder), parts or PARTS, stay, typer.echo, progress_bars())


@simulate.command("set")
def simulate_set(
    family: Family,
    out: Out,
    seed: Seed = 0,
    turn: Turn = 180,
    xyz: Xyz = False,
    train: Annotated[int, typer.Option(min=0, max=1000, help="Good parts to train on")] = 100,
    validation: Annotated[int, typer.Option(min=0, max=1000, help="Good parts to validate on")] = 30,
    good: Annotated[int, typer.Option(min=0, max=1000, help="Good test parts")] = 60,
    defects: Annotated[int, typer.Option(min=0, max=1000, help="Test parts for each kind of defect")] = 12,
) -> None:
    """Train, validation and test folders with masks, and frames of the empty belt."""
    from ..simulator import write_set

    _check(family, out)
    write_set(family, out, seed, train, validation, good, defects, turn=turn, xyz=xyz)
    typer.echo(f"Wrote a simulated {family} set to {out}")


@simulate.command("belt")
def simulate_belt(
    family: Family,
    out: Out,
    seed: Seed = 0,
    turn: Turn = 180,
    xyz: Xyz = False,
    parts: Annotated[int, typer.Option(min=1, max=1000, help="Parts on the belt")] = 20,
    step_mm: Annotated[float, typer.Option(min=1, max=100, help="Belt travel from one frame to the next")] = 15,
) -> None:
    """A moving conveyor as numbered frames, with truth.json."""
    from ..simulator import write_belt

    _check(family, out)
    write_belt(family, out, seed, parts, step_mm, turn=turn, xyz=xyz)
    typer.echo(f"Wrote a simulated belt of {parts} {family} parts to {out}")


@simulate.command("clips")
def simulate_clips(
    family: Family,
    out: Out,
    seed: Seed = 0,
    train: Annotated[int, typer.Option(min=0, max=500, help="Clips to train on")] = 16,
    test: Annotated[int, typer.Option(min=0, max=500, help="Clips to test on")] = 4,
    frames: Annotated[int, typer.Option(min=60, max=100_000, help="In each clip, at 30 a second")] = 600,
    shrink: Annotated[int, typer.Option(min=1, max=4, help="So many times fewer pixels each way than 640x480")] = 2,
) -> None:
    """Videos of a belt with jams, pile-ups, tumbling parts, debris and ordinary stops, for --method stead."""
    from ..config.camera import SimulatedSettings
    from ..simulator.clips import write_clips

    _check(family, out)
    settings = SimulatedSettings.model_validate({"family": family, "seed": seed, "shrink": shrink})
    with progress_bars() as progress:
        write_clips(settings, out, train, test, frames, progress)
    typer.echo(f"Wrote simulated clips of a {family} belt to {out}")


@simulate.command("cell")
def simulate_cell(
    cell: Annotated[str, typer.Argument(help="lanes, fixture or web")],
    out: Out,
    family: Annotated[str | None, typer.Option(help="The parts. [default: housing in a fixture, else cookie]")] = None,
    seed: Seed = 0,
    train: Annotated[int, typer.Option(min=0, max=1000, help="Frames of good parts to train on")] = 30,
    good: Annotated[int, typer.Option(min=0, max=1000, help="Test frames of good parts")] = 20,
    defects: Annotated[int, typer.Option(min=0, max=1000, help="Test frames for each kind of defect")] = 4,
    parts: Annotated[int, typer.Option(min=1, max=1000, help="In the run: parts, fixtures or 200 mm of web")] = 12,
    step_mm: Annotated[float, typer.Option(min=1, max=20, help="Travel a frame; 10 is 0.3 m/s")] = 10,
    degrees: Annotated[float, typer.Option(help="The travel's direction in the picture")] = 0,
    skew_ms: Annotated[float, typer.Option(help="By which colour is exposed after depth")] = 0,
    exposure_ms: Annotated[float, typer.Option(help="The colour exposure, which blurs")] = 0,
) -> None:
    """A cleated belt with four lanes, an eight-nest fixture, or a web of foam: a set, a run, and their truth."""
    from pydantic import ValidationError

    from depthgate.models.errors import causes

    from ..config.camera import SimulatedSettings
    from ..simulator.cells import CELLS, write_cell

    if cell not in CELLS:
        raise InputError(f"{cell}: is not a cell; choose from {', '.join(CELLS)}")
    family = family or ("housing" if cell == "fixture" else "cookie")
    _check(family, out)
    motion = {"step_mm": step_mm, "degrees": degrees, "skew_ms": skew_ms, "exposure_ms": exposure_ms}
    try:
        settings = SimulatedSettings.model_validate(
            {"cell": cell, "family": family, "seed": seed, "parts": parts} | motion
        )
    except ValidationError as error:
        raise InputError(causes(error)) from None
    write_cell(settings, out, train, good, defects)
    typer.echo(f"Wrote a simulated {cell} cell to {out}")


def _check(family: str, out: Path) -> None:
    from ..simulator import FAMILIES

    if family not in FAMILIES:
        raise InputError(f"{family}: is not a family of parts; choose from {', '.join(FAMILIES)}")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: is not empty; old frames would be overwritten or mixed with the new")
