"""The methods' names. Each has a module of that name in `checks` and in `networks`, imported only when used."""

METHODS = ("crossmodal", "cfm", "bank", "prn", "label", "stead")
WATCHES = ("stead",)  # frames in, alarms out; the others judge parts
