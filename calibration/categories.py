"""A root that holds many categories, as the public data sets do: one recipe and one evaluation for each."""

from pathlib import Path
from typing import Any

from depthgate.models.errors import InputError
from depthgate.models.recipe import Recipe
from depthgate.models.runtimes import prime_cache

from .datasets import read_samples
from .options import Options
from .report import write_calibration_report


def recipe_path(recipes: Path, category: Path) -> Path:
    """`<category>.recipe` in a folder; or the one file, which then serves every category."""
    if recipes.suffix == ".recipe" and not recipes.exists():
        raise InputError(f"{recipes}: no such recipe file")
    return recipes if recipes.is_file() else recipes / f"{category.absolute().name}.recipe"


def kept_recipe(path: Path, options: dict[str, Any]) -> Recipe | None:
    """The recipe of an earlier run. One made with other options would mislabel a row, so it is refused."""
    if not path.exists():
        return None
    recipe = Recipe.read(path)
    for name, wanted in options.items():
        made = recipe.made.options.get(name)
        if made != wanted:
            raise InputError(f"{path}: was made with {name} {made or 'all'}, not {wanted}; use another recipe folder")
    return recipe


def new_recipe(path: Path, category: Path, options: dict[str, Any]) -> Recipe:
    """Calibrate on a category's good parts, and keep the recipe for the next run."""
    from .calibrate import calibrate  # loads torch

    calibration = calibrate(read_samples(category), Options(**options))
    recipe = calibration.recipe.write(path)
    write_calibration_report(calibration, path.with_name(f"{path.name}.html"))
    prime_cache(recipe)
    return recipe
