"""The options of `--method cfm`."""

from ..method import Method

CFM = Method(options=("encoder", "weights", "epochs"))
