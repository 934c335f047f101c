import subprocess
import sys
from types import SimpleNamespace

import pytest

from depthgate.calibration.methods.label.evaluate import evaluate_labels
from depthgate.calibration.methods.stead.evaluate import evaluate_watch
from depthgate.calibration.methods.table import METHODS, check_for_good_parts, method_for, own_data_tested_by
from depthgate.calibration.options import Options
from depthgate.models import method_table
from depthgate.models.errors import InputError


def test_both_layers_list_the_same_methods():
    assert list(METHODS) == list(method_table.METHODS)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"size": "huge"}, "--size must be one of tiny, small, medium, full$"),
        ({"method": "label", "size": "fast"}, "--size must be"),
        ({"epochs": 3}, "--epochs is for cfm or prn or label or stead"),
        ({"method": "cfm", "textures": "dtd"}, "--textures is for prn"),
        ({"method": "bank", "features": "inet+surf"}, "'surf' is not a feature"),
        ({"method": "prn", "without": ("decoder",)}, "--without decoder: prn can do without prototypes, fusion"),
        ({"method": "label", "without": ("triplet",)}, "label can do without within, neighbours"),
        ({"method": "stead", "features": "flow"}, "--features must be"),
        ({"method": "stead", "features": "x3d"}, "needs --weights"),
        ({"method": "stead", "features": "files", "window": 8}, "feature files take no --window"),
        ({"method": "stead", "without": ("encoder",)}, "--without must be"),
        ({"method": "stead", "window": 1}, "--window must be"),
        ({"method": "stead", "shots": 5}, "--shots is for checks"),
    ],
)
def test_an_option_that_the_method_cannot_use_is_refused_by_name(options, complaint):
    with pytest.raises(InputError, match=complaint):
        method_for(Options(**options))


def test_a_method_may_have_sizes_of_its_own():
    assert method_for(Options(method="stead", size="base")) is METHODS["stead"]


@pytest.mark.parametrize("method", ["label", "stead"])
def test_a_method_with_its_own_data_cannot_learn_from_good_parts(method):
    with pytest.raises(InputError, match=f"{method} learns from folders of its own"):
        check_for_good_parts(Options(method=method))


@pytest.mark.parametrize(
    ("checks", "watches", "folder", "evaluated_by"),
    [
        (["crossmodal"], [], "test/AX-1", None),
        (["label"], [], "test/good", evaluate_labels),
        (["crossmodal", "label"], [], "test/good", None),
        (["crossmodal", "label"], [], "rgb", None),
        (["crossmodal", "label"], ["stead"], "test/AX-1", evaluate_labels),
        (["crossmodal", "label"], ["stead"], "test/anomalous", evaluate_watch),
        (["crossmodal"], ["stead"], "test/good", None),
        ([], ["stead"], "test/good", evaluate_watch),
        (["of a newer release"], [], "test/good", None),
    ],
)
def test_the_layout_of_the_data_decides_which_method_is_evaluated(tmp_path, checks, watches, folder, evaluated_by):
    (tmp_path / folder).mkdir(parents=True)
    checks, watches = ([SimpleNamespace(method=name) for name in names] for names in (checks, watches))
    own_data = own_data_tested_by(SimpleNamespace(checks=checks, watches=watches), tmp_path)
    assert (own_data and own_data.evaluate) is evaluated_by


def test_the_table_loads_no_numpy_and_a_wrong_folder_is_refused_without_torch(tmp_path):
    script = """
import pathlib, sys
from depthgate.calibration.methods.table import METHODS
from depthgate.calibration.options import Options
from depthgate.models.errors import InputError
assert "numpy" not in sys.modules
for name, method in METHODS.items():
    if method.own_data:
        try:
            method.own_data().calibrate(pathlib.Path(sys.argv[1]), Options(method=name), print, None)
        except InputError:
            print(name, "torch" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed.splitlines() == ["label False", "stead False"]
