import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from depthgate.agent.cli.main import app
from depthgate.agent.simulator import write_set
from depthgate.calibration.datasets import read_cases, read_samples
from depthgate.calibration.methods import copies
from depthgate.calibration.methods.crossmodal import fit as crossmodal
from depthgate.calibration.methods.crossmodal import head
from depthgate.calibration.options import Options
from depthgate.calibration.samples import Samples
from depthgate.calibration.studies.crossmodal import CrossmodalSubject
from depthgate.calibration.studies.plan import STUDIES, Variant, rows_of
from depthgate.calibration.studies.run import fit_input_of, study
from depthgate.calibration.studies.tables import tables, with_mean
from depthgate.models.errors import InputError


def depthgate(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module", autouse=True)
def _brief_fits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(head, "LOCAL_STEPS", 11)
        patch.setattr(head, "MAPPING_STEPS", 5)
        for name, size in crossmodal.SIZES.items():
            patch.setitem(crossmodal.SIZES, name, size._replace(prototypes=128))
        patch.setattr(copies, "MAX_COPIES", 1)
        yield


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    write_set("cookie", root / "cookie", train=6, validation=0, good=1, defects=1)
    return root


@pytest.fixture(scope="module")
def figures(root):
    words = "--size", "tiny", "--only", "fusion, mapping", "--only", "shots", "--pictures", root / ".pictures"
    return json.loads(depthgate("study", root, "--json", "--resolution", 98, *words).stdout)


def test_the_rows_are_the_papers():
    rows = {name: [row.name for row in rows_of(name, Options(method="cfm"), 60)] for name in STUDIES}
    assert rows["fusion"] == ["2D", "3D", "sum", "maximum", "product"]
    assert rows["sizes"] == [f"{size}: product" for size in ("tiny", "small", "medium", "full")]
    assert rows["shots"] == [f"{parts}: product" for parts in (5, 10, 50, "all")]


def test_each_row_is_measured_on_a_fit_and_map_of_its_own(figures):
    fusion, mapping, shots = figures["studies"].values()
    assert (figures["good_parts"], figures["test_frames"], list(figures["categories"])) == (6, 8, ["cookie"])
    assert list(shots) == ["5: product", "all: product", "5: all terms", "all: all terms"]
    assert fusion["product"] == mapping["crossmodal: product"] == shots["all: product"]
    assert len({row["pixel_auroc"] for table in (fusion, mapping, shots) for row in table.values()}) == 11
    assert fusion["all terms"]["pixel_auroc"] > 0.98


def test_a_picture_is_drawn_of_each_kind(figures, root):
    kinds = {folder.name for folder in (root / "cookie" / "test").iterdir()}
    assert {path.stem for path in (root / ".pictures" / "cookie").glob("*.png")} == kinds


def test_categories_count_alike_and_the_tables_print_every_row(figures):
    first = figures["categories"]["cookie"]
    other = first | {"studies": first["studies"] | {"shots": {"all: product": first["studies"]["fusion"]["sum"]}}}
    (told, _), *_, (title, [headings, row]) = tables(with_mean({"first": first, "other": other}))
    mean = sum(first["studies"]["fusion"][name]["aupro_1"] for name in ("sum", "product")) / 2
    assert (title, row[0], row[headings.index("AUPRO 1%")]) == ("Good parts", "all: product", f"{mean:.4f}")
    assert "means of 2 categories" in told


@torch.no_grad()
def test_each_size_in_a_study_gives_the_map_of_its_own_recipe(root, monkeypatch):
    monkeypatch.setattr(crossmodal, "MIN_LARGE_TOKENS", 0)  # so that the sizes differ in their tokens on a small crop
    samples, parts = read_samples(root / "cookie"), np.arange(3)
    fit_input, _ = fit_input_of(replace(samples, good=samples.good[:3]), Options(size="tiny", resolution=70))
    subject, fit = (
        CrossmodalSubject(fit_input, {Variant("tiny"): parts, Variant("small"): parts}),
        crossmodal.fit_for(fit_input),
    )
    fit.unseen_scores(parts[:, None])
    fitted, crop = fit.final(parts), fit_input.crops[0]
    outputs = fitted.graph(*(torch.tensor(array)[None] for array in fitted.check.prepare(crop)))
    outputs, (tiny, small) = tuple(array[0].numpy() for array in outputs), subject.read(crop).values()
    np.testing.assert_allclose(tiny.whole, fitted.check.finish(outputs).map, atol=1e-3)
    product = fitted.check.smoothed(outputs)[fitted.check.settings.terms.index("product")]
    np.testing.assert_allclose(tiny.drawn(tiny.colour * tiny.shape), fitted.check.drawn(product), atol=1e-4)
    assert len(tiny.colour) < len(small.colour)  # of tokens


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--only", "speed"], "--only speed: the studies are fusion, mapping, sizes, shots"),
        (["--method", "bank"], "--method must be crossmodal or cfm"),
        (["--epochs", "3"], "--epochs is for cfm"),
    ],
)
def test_wrong_options_are_refused_by_name(root, words, cause):
    with pytest.raises(InputError, match=cause):
        depthgate("study", root, *words)


def test_data_without_tests_or_without_depth_is_refused(root):
    with pytest.raises(InputError, match="a study needs test/good/"):
        depthgate("study", root / "cookie" / "train" / "good")
    flat = Samples([replace(frame, depth=None) for frame in read_samples(root / "cookie").good[:3]])
    with pytest.raises(InputError, match="they need both"):
        study(flat, read_cases(root / "cookie"), Options())
