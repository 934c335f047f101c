import pytest

from depthgate.agent.simulator import sample
from depthgate.calibration.calibrate import Options
from depthgate.calibration.datasets import Case, read_samples
from depthgate.calibration.methods.fit import FitInput
from depthgate.calibration.samples import Samples
from depthgate.calibration.view import view_for


@pytest.fixture(scope="package")
def rejects():
    """rejects(split, *kinds): rendered cookies with a defect each, and their masks."""

    def render(split, *kinds):
        rendered = (sample("cookie", f"{split}/{kind}", index, 0) for index, kind in enumerate(kinds))
        return [Case(frame, kind, mask > 0) for kind, (frame, mask) in zip(kinds, rendered, strict=True)]

    return render


@pytest.fixture(scope="package")
def samples(cookie_set, rejects):
    read = read_samples(cookie_set)
    return Samples(list(read.good[:20]), list(read.empty[:2]), rejects("train", "stain", "hole", "stain"))


@pytest.fixture(scope="package")
def fit_input(samples):
    options = Options(method="prn", size="tiny", resolution=112, epochs=8)
    view = view_for(samples.good[:8], samples.empty, options)
    crops = [view.crop(frame, view.detect(frame).parts[0]) for frame in samples.good[:6]]
    return FitInput(view, crops, options, bad=samples.bad)
