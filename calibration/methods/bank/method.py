"""The options of `--method bank`."""

from ...options import Options
from ..method import Method


def _check_options(options: Options) -> None:
    from depthgate.models.methods.bank.features import features_named

    if options.features is not None:
        features_named(options.features)


BANK = Method(options=("features",), check_options=_check_options)
