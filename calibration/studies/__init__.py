"""The CFM paper's studies, for `cfm` and for the default detector. Only `plan` can be imported without torch."""
