"""The options of `--method prn`."""

from depthgate.models.errors import InputError

from ...options import Options
from ..method import Method

MODULES = ("prototypes", "fusion", "attention", "memory")
# The kinds of synthetic defect, and how often each is drawn: a real defect moved to a good part, a foreign texture,
# and the product's own material, altered.
DEFECT_KINDS = {"extended": 0.6, "foreign": 0.2, "own": 0.2}


def _check_options(options: Options) -> None:
    known = (*MODULES, *DEFECT_KINDS)
    for name in options.without:
        if name not in known:
            raise InputError(f"--without {name}: prn can do without {', '.join(known)}")


PRN = Method(options=("textures", "without", "epochs"), check_options=_check_options)
