"""The calibrate command."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from depthgate.calibration.methods.method import Method
from depthgate.calibration.methods.table import METHODS, method_for, methods_reading
from depthgate.calibration.options import METHOD_OPTIONS, Box, NestChoice, Options
from depthgate.calibration.progress import Progress
from depthgate.models.errors import InputError

from ..recipes.travel import read_travel
from .bars import progress_bars
from .found import say_found

if TYPE_CHECKING:
    from depthgate.calibration.methods.measure.plan import Plan
    from depthgate.calibration.outcome import Calibration
    from depthgate.models.recipe import Recipe

app = typer.Typer()

BOX = "X,Y,W,H"
Measure = Annotated[
    Path | None, typer.Option(help="The measurements to make, with their limits, in YAML.", metavar="FILE")
]
# The options that shape the view, with their flags.
VIEW_FLAGS = {
    "roi": "--roi",
    "scene": "--scene",
    "ignore": "--ignore",
    "resolution": "--resolution",
    "smallest_defect": "--smallest-defect",
    "lanes_mm": "--lanes",
    "origin_px": "--origin",
    "travel_degrees": "--travel",
    "nests": "--nest",
    "colour_bits": "--bits",
}


def _help(option: str, text: str) -> str:
    """The help of an option, after the names of the methods that read it."""
    return f"{', '.join(methods_reading(option))}: {text}"


@app.command()
def calibrate(
    data: Annotated[Path, typer.Argument(help="Good parts: a frames folder, a recording, or a tree with train/good.")],
    out: Annotated[Path | None, typer.Option(help="The recipe to write.")] = None,
    add_to: Annotated[
        Path | None, typer.Option(help="A recipe to put this check in. It is replaced, unless --out is given.")
    ] = None,
    size: Annotated[str, typer.Option(help="tiny, small, medium or full; for stead, fast or base.")] = "small",
    method: Annotated[str | None, typer.Option(help=f"{', '.join(METHODS)}. [default: {Options.method}]")] = None,
    measure: Measure = None,
    shots: Annotated[int | None, typer.Option(help="Use only the first N good frames.", metavar="N")] = None,
    false_reject: Annotated[
        float | None, typer.Option(help="The share of good parts that may be scrapped. [default: 0.01, or --add-to's]")
    ] = None,
    roi: Annotated[str | None, typer.Option(help="Look only here, in pixels.", metavar=BOX)] = None,
    scene: Annotated[
        str | None, typer.Option(help="belt, fixture or surface. [default: belt or surface, by the frames]")
    ] = None,
    lanes: Annotated[str | None, typer.Option(help="The y of the lanes' edges, in mm.", metavar="Y,Y,...")] = None,
    origin: Annotated[
        str | None, typer.Option(help="The pixel where x and y are 0. [default: the optical axis]", metavar="X,Y")
    ] = None,
    travel: Annotated[
        float | None, typer.Option(help="Degrees in the picture: 0 is right, 90 down. [default: measured]")
    ] = None,
    nest: Annotated[
        list[str] | None,
        typer.Option(help="Name each nest in reading order, or also place it.", metavar=f"NAME[={BOX}]"),
    ] = None,
    fps: Annotated[float, typer.Option(help="The rate of the frames, for the speed in the summary.")] = 30,
    exposure_us: Annotated[float | None, typer.Option(help="Their exposure, for the blur in the summary.")] = None,
    bits: Annotated[
        int | None, typer.Option(help="What dark 16-bit pictures really have. [default: by their brightest value]")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(help="An area of the part not to judge, in the first good frame's pixels.", metavar=BOX),
    ] = None,
    smallest_defect: Annotated[float, typer.Option(help="Pass smaller defects: mm2, or pixels without depth.")] = 0,
    resolution: Annotated[
        int | None, typer.Option(help="Pixels along the crop. [default: what the part needs]")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="A frame that was left out but shows a good part, or `all`.", metavar="NAME"),
    ] = None,
    report: Annotated[Path | None, typer.Option(help="The HTML page to write. [default: beside the recipe]")] = None,
    features: Annotated[str | None, typer.Option(help="bank: such as inet+fpfh. stead: image, x3d or files.")] = None,
    encoder: Annotated[str | None, typer.Option(help=_help("encoder", "a timm model's name."))] = None,
    weights: Annotated[Path | None, typer.Option(help="cfm: Point-MAE's pretrain.pth. stead: X3D-L's file.")] = None,
    textures: Annotated[
        Path | None, typer.Option(help=_help("textures", "a folder of pictures to make defects from."))
    ] = None,
    words: Annotated[str | None, typer.Option(help=_help("words", "a GloVe file, or a sentence encoder."))] = None,
    window: Annotated[int | None, typer.Option(help=_help("window", "the frames that one score covers."))] = None,
    without: Annotated[
        list[str] | None, typer.Option(help=_help("without", "a part of the method to turn off."), metavar="PART")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help=_help("epochs", "how long to train."))] = None,
) -> None:
    """Learn what good parts look like, and write a recipe."""
    out = out or add_to
    if out is None:
        raise InputError("give --out for a new recipe, or --add-to for one that is to gain a check")
    options = Options(
        size=size,
        shots=shots,
        false_reject=Options.false_reject if false_reject is None else false_reject,
        roi=box("--roi", roi) if roi else None,
        method=method or Options.method,
        scene=scene,
        ignore=tuple(box("--ignore", text) for text in ignore or ()),
        smallest_defect=smallest_defect,
        resolution=resolution,
        keep=tuple(keep or ()),
        lanes_mm=_numbers("--lanes", lanes) if lanes else (),
        origin_px=_pixel("--origin", origin) if origin else None,
        travel_degrees=travel,
        nests=tuple(map(_nest, nest or ())),
        fps=fps,
        exposure_us=exposure_us,
        colour_bits=bits,
        features=features,
        encoder=encoder,
        weights=str(weights.absolute()) if weights else None,
        textures=str(textures.absolute()) if textures else None,
        words=words,
        window=window,
        without=comma_separated(without or ()),
        epochs=epochs,
    )
    if weights and not weights.is_file():
        raise InputError(f"--weights {weights}: no such file")
    chosen = method_for(options)
    if out.is_dir():
        raise InputError(f"{out}: is a folder; --out names the recipe's file")
    base = _read_base(add_to, options) if add_to else None
    if base and false_reject is None:
        options = replace(options, false_reject=base.made.options["false_reject"])
    if base is None and travel is None:
        options = replace(options, travel_degrees=read_travel(data))
    plan = read_plan(measure) if measure else None
    if base and plan and method is None:
        fit = _prepare_measurements(data, options, base, plan)
    else:
        fit = _prepare_fit(chosen, data, options, base, plan)

    from depthgate.calibration.report import check_report_path, write_calibration_report
    from depthgate.models.runtimes import prime_cache

    from ..cameras.made_for import read_made_for, require_same_camera

    camera = read_made_for(data)
    replaces_a_recipe = out.exists()
    if base and base.camera:
        require_same_camera(camera, base)
        camera = base.camera
    out.parent.mkdir(parents=True, exist_ok=True)
    report = report or out.with_name(f"{out.name}.html")
    check_report_path(report)
    with progress_bars() as progress:
        calibration = fit(progress)
        recipe = replace(calibration.recipe, camera=camera, path=out)
        if not replaces_a_recipe:
            recipe.write(out)
        progress("Building the engine", 0, 1)
        prime_cache(recipe)
        progress("Building the engine", 1, 1)
        if replaces_a_recipe:  # only now that the new one's engine has met its golden scores
            recipe.write(out)
    write_calibration_report(calibration, report)
    typer.echo("\n".join([*calibration.summary, f"Wrote {out}. Check the set-up in {report}."]))


def box(option: str, text: str) -> Box:
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise InputError(f"{option} {text}: give four whole numbers of pixels, {BOX}") from None
    if min(x, y) < 0 or min(width, height) < 1:
        raise InputError(f"{option} {text}: X and Y must be 0 or more, and W and H at least 1")
    return x, y, width, height


def read_plan(path: Path) -> "Plan":
    from depthgate.calibration.methods.measure.plan import Plan

    from ..config.plain_yaml import read_yaml

    return Plan.parse(read_yaml(path), path)


def comma_separated(texts: Iterable[str]) -> tuple[str, ...]:
    """The names of an option that may be repeated, or given as a list with commas."""
    return tuple(name.strip() for text in texts for name in text.split(","))


def _numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"{option} {text}: give numbers with commas between them") from None


def _pixel(option: str, text: str) -> tuple[float, float]:
    numbers = _numbers(option, text)
    if len(numbers) != 2:
        raise InputError(f"{option} {text}: give two numbers of pixels, X,Y")
    return numbers[0], numbers[1]


def _nest(text: str) -> NestChoice:
    name, equals_sign, window = text.partition("=")
    return name, box("--nest", window) if equals_sign else None


def _read_base(path: Path, options: Options) -> "Recipe":
    """The recipe of --add-to. Options that would change the view of its checks are refused."""
    from depthgate.calibration.revision.renew import OPTIONS
    from depthgate.models.recipe import Recipe

    base = Recipe.read(path)
    if not base.checks:
        return base
    made_with = OPTIONS.validate_python(base.made.options)
    for name, flag in VIEW_FLAGS.items():
        if options.is_given(name) and getattr(options, name) != getattr(made_with, name):
            raise InputError(f"{flag} cannot go with --add-to, as the checks of a recipe share its view")
    return base


def _prepare_measurements(
    data: Path, options: Options, base: "Recipe", plan: "Plan"
) -> Callable[[Progress], "Calibration"]:
    """For --add-to with --measure alone, which fits no check."""
    from depthgate.calibration.revision.renew import revised
    from depthgate.calibration.revision.tolerances import changes_in_words, with_measurements

    from ..cameras.files import samples_at, samples_found

    has_new_rate = options.false_reject != base.made.options["false_reject"]
    if has_new_rate or any(map(options.is_given, ("size", "keep", *METHOD_OPTIONS))):
        raise InputError(
            "--add-to with --measure fits no check, so it takes no option of one; give --method to fit one"
        )
    good = samples_at(data).good[: options.shots]
    say_found(samples_found(data))
    if not len(good):
        raise InputError(f"{data}: there are no frames of good parts")

    def measured(progress: Progress) -> "Calibration":
        calibration = with_measurements(base, plan, good, progress)
        origin = f"Revised from {base.name} {base.sha[:12]}: {changes_in_words(base, calibration.recipe)}."
        return replace(calibration, recipe=revised(calibration.recipe, origin, *calibration.summary))

    return measured


def _prepare_fit(
    method: Method, data: Path, options: Options, base: "Recipe | None", plan: "Plan | None"
) -> Callable[[Progress], "Calibration"]:
    """The calibration, ready to run. Good parts are read before torch loads, so a wrong folder is refused at once."""
    if method.own_data:
        if plan:
            raise InputError(f"--measure needs good parts, and {options.method} learns from folders of its own")
        own_data = method.own_data()
        say_found(own_data.found(data, "train"))
        return lambda progress: own_data.calibrate(data, options, progress, base)

    from ..cameras.files import samples_at, samples_found

    samples = samples_at(data)
    say_found(samples_found(data))

    from depthgate.calibration.calibrate import calibrate as calibrate_on_good_parts

    return lambda progress: calibrate_on_good_parts(samples, options, progress, base, measure=plan)
