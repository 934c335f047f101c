"""Files of one JSON object a line, which only grow, and which several processes may add to."""

import json
import os
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any


def append(path: Path, **facts: Any) -> None:
    """Add a line with the time, and return once it is on the disk."""
    line = json.dumps({"at": datetime.now(timezone.utc).isoformat(timespec="seconds"), **facts})
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"  # by a power cut
        file.write(b"\n" * bool(torn) + line.encode() + b"\n")
        os.fsync(file.fileno())


def read(path: Path) -> list[dict[str, Any]]:
    """Oldest first, without any line that a power cut tore."""
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries
