"""The options and the entry points of `--method label`."""

from depthgate.models.errors import InputError

from ...options import Options
from ..method import Method, OwnData

ABLATIONS = ("within", "neighbours", "discriminant")


def _check_options(options: Options) -> None:
    for name in options.without:
        if name not in ABLATIONS:
            raise InputError(f"--without {name}: label can do without {', '.join(ABLATIONS)}")


def _own_data() -> OwnData:
    from .calibrate import calibrate_labels
    from .evaluate import evaluate_labels
    from .folders import is_labelled_test_data, labels_found

    return OwnData(calibrate_labels, is_labelled_test_data, evaluate_labels, labels_found)


LABEL = Method(options=("encoder", "words", "without", "epochs"), check_options=_check_options, own_data=_own_data)
