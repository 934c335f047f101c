import math

import numpy as np
import pytest

from depthgate.calibration.revision.capability import Capability, Grr, TypeOne
from depthgate.calibration.revision.gauge import Trial
from depthgate.models.measurement import MeasurementSpec


def test_the_worked_example_of_the_aiag_manual_comes_out():
    """Ten parts, three appraisers and three trials, from Measurement Systems Analysis, fourth edition.

    These readings are made to have the sums of squares in its ANOVA table, which fix every figure.
    """
    part, appraiser, trial = np.indices((10, 3, 3)) - np.reshape([4.5, 1, 1], (3, 1, 1, 1))
    effects = [(part, 88.3619), (appraiser, 3.1673), (part * appraiser, 0.3590), (trial, 2.7589)]
    readings = sum(effect * math.sqrt(sum_of_squares / np.sum(effect**2)) for effect, sum_of_squares in effects)
    study = Grr.of(readings, tolerance=None)
    variations = study.repeatability, study.reproducibility, study.grr, study.part_variation
    assert variations == pytest.approx((0.199933, 0.226838, 0.302373, 1.042327), abs=5e-6)
    assert (round(study.of_variation, 3), study.categories, study.judgement) == (0.279, 4, "conditional")


def test_the_type_1_example_of_minitab_comes_out():
    """Its 50 readings of a 12.305 mm shaft have a bias of -0.00231 and a t of 4.506892, which fix their spread."""
    deviation = 0.00231 * math.sqrt(50) / 4.506892
    values = 12.305 - 0.00231 + deviation * math.sqrt(49 / 50) * np.resize([1, -1], 50)
    study = TypeOne.of(values, reference=12.305, tolerance=0.05)
    assert (round(study.cg, 2), round(study.cgk, 2), study.judgement) == (0.46, 0.25, "not capable")


@pytest.mark.parametrize(("operators", "crossed"), [(1, 0), (8, 0.2)])
def test_the_variations_that_went_in_come_out(operators, crossed):
    rng = np.random.default_rng(0)
    shape = 600, operators, 4
    values = rng.normal(50, 1, (600, 1, 1)) + rng.normal(0, crossed, (*shape[:2], 1)) + rng.normal(0, 0.1, shape)
    study = Grr.of(values, tolerance=10)
    assert (study.repeatability, study.reproducibility, study.part_variation) == pytest.approx(
        (0.1, crossed, 1), rel=0.06
    )
    assert study.of_tolerance == pytest.approx(0.6 * study.grr)


def test_a_study_takes_the_master_apart_and_only_what_every_operator_repeated():
    runs = [("master", "", 10.1), ("master", "", 9.9), ("master", "", None), ("once", "ana", 9.0), ("once", "ben", 9.0)]
    runs += [(part, who, value) for part in "ab" for who in ("ana", "ben") for value in (9.5, 9.6)] + [("a", "ana", 1)]
    trials = [Trial(part, True, "pass", operator, {"size": value}) for part, operator, value in runs]
    study = Capability.of(MeasurementSpec("size", "length", "mm", 9, 11), trials, reference=10)
    assert (study.not_measured, study.type_one.readings, study.type_one.judgement) == (1, 2, "too few readings")
    assert (study.grr.parts, study.grr.operators, study.grr.repeats, study.grr.judgement) == (
        2,
        2,
        2,
        "too few readings",
    )


def test_readings_that_never_vary_prove_nothing():
    assert TypeOne.of([0.1] * 30, 0.1, 1).judgement == "every reading is the same"
    assert Grr.of(np.full((10, 1, 3), 0.1), None).judgement == "every reading is the same"
