"""Files of one JSON object a line, which only grow, and which several processes may add to."""

import json
import os
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any


def append(path: Path, **fields: Any) -> None:
    """Add a line with the time, and return once it is on the disk."""
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    line = json.dumps({"at": now, **fields}).encode() + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        size = file.tell()
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # a power cut tore the last line
            line = b"\n" + line
        file.write(line)
        os.fsync(file.fileno())


def read(path: Path) -> list[dict[str, Any]]:
    """Oldest first, without any line that a power cut tore."""
    if not path.exists():
        return []
    entries = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries
