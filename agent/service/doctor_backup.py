"""Whether a station could be brought back as it is now, and whether it has been brought back whole."""

from pathlib import Path

from ..record import audit
from .diagnosis import Diagnosis

MEND = "run depthgate backup, and keep its file on another computer"


def check_backup(state_dir: Path) -> Diagnosis:
    try:
        entries = audit.entries(state_dir)
    except OSError as error:
        return Diagnosis(
            "backup", "warning", f"the audit trail cannot be read: {error.strerror}", "run doctor with sudo"
        )
    if not entries:
        found = "the state folder is new, so the station file's recipe serves, without any later revision"
        return Diagnosis("backup", "warning", found, "if this station replaces another, use depthgate restore")
    backups = [index for index, entry in enumerate(entries) if entry["action"] in ("backup", "restore")]
    if not backups:
        return Diagnosis("backup", "warning", "none has been made", MEND)
    last = entries[backups[-1]]
    when = f"the last {last['action']} was at {last['at']}"
    if any(map(audit.is_change_of_recipe, entries[backups[-1] :])):
        return Diagnosis("backup", "warning", f"{when}, and the recipe has changed since", MEND)
    return Diagnosis("backup", "ok", when)
