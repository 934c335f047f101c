"""What --add-to and the other commands refuse or bear, short of a fit."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from depthgate.agent.cli import calibrate
from depthgate.calibration import calibrate as fitting
from depthgate.calibration.methods.table import own_data_tested_by
from depthgate.calibration.revision import refit
from depthgate.calibration.samples import Samples
from depthgate.models import runtimes
from depthgate.models.errors import InputError


def with_options(recipe, **options):
    return replace(recipe, made=replace(recipe.made, options=recipe.made.options | options))


def like(recipe, method, **options):
    [spec] = recipe.checks
    return replace(spec, method=method, options=spec.options | {"method": method} | options)


def test_a_recipe_is_not_replaced_by_one_that_cannot_serve(depthgate, recipe, tmp_path, monkeypatch):
    def refuse(_):
        raise InputError("cannot serve it")

    old = with_options(recipe, roi=(0, 0, 600, 400)).write(tmp_path / "old.recipe")
    monkeypatch.setattr(calibrate, "_prepare_fit", lambda *_: lambda _: SimpleNamespace(recipe=recipe))
    monkeypatch.setattr(runtimes, "prime_cache", refuse)
    with pytest.raises(InputError, match="cannot serve it"):  # and its own region may be given again
        depthgate("calibrate", tmp_path, "--add-to", old.path, "--roi", "0,0,600,400", config=False)
    assert old.peek(old.path)["sha"] == old.sha


def test_a_watch_alone_is_refused_before_any_capture(depthgate, recipe, monkeypatch):
    watch = replace(recipe, checks=(), watches=(like(recipe, "stead"),))
    monkeypatch.setattr("depthgate.agent.cli.recalibrate.open_product", lambda *_: (None, "belt", watch))
    for words in (), ("--bind",), ("--add", "prn"):
        with pytest.raises(InputError, match="use `depthgate calibrate`"):
            depthgate("recalibrate", *words)


def test_textures_that_stayed_on_another_machine_do_not_stop_a_recalibration(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "calibrate", lambda _, options, *__: SimpleNamespace(recipe=options))
    for folder, used in (tmp_path, str(tmp_path)), (tmp_path / "gone", None):
        old = replace(recipe, checks=(like(recipe, "prn", textures=str(folder)),))
        assert refit.with_check(old, "prn", Samples(()), None).textures == used


def test_a_folder_of_good_parts_is_not_taken_for_folders_by_label(recipe, cookie_set, tmp_path):
    both = replace(recipe, checks=(*recipe.checks, like(recipe, "label"))).write(tmp_path / "both.recipe")
    assert own_data_tested_by(both, cookie_set / "test" / "good") is None
