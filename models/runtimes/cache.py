"""Built engines on disk. Losing the cache costs time and nothing else, so no fault of it stops inspection."""

import hashlib
import json
import logging
import os
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..recipe import CheckSpec

log = logging.getLogger(__name__)

LIMIT_BYTES = 2 << 30
ABANDONED_S = 3600  # a half-written file this old has lost its writer
_HEADER_BYTES = 64  # the checksum, in hex
_KEY_PATTERN = "[0-9a-f]" * 32  # only such files are deleted, as the folder may also hold the user's


def engine_key(*facts: object) -> str:
    return hashlib.sha256(repr((version("depthgate"), *facts)).encode()).hexdigest()[:32]


def graph_digest(spec: "CheckSpec") -> str:
    """A hash of what a graph is built from. Revisions with another threshold or view share it, and so an engine."""
    digest = hashlib.sha256(json.dumps([spec.method, spec.settings], sort_keys=True).encode())
    for name, weight in sorted(spec.weights.items()):
        digest.update(f"{name}{weight.dtype}{weight.shape}".encode())
        digest.update(np.ascontiguousarray(weight).data)
    digest.update(repr([(golden.dtype.name, golden.shape[1:]) for golden in spec.golden_inputs]).encode())
    return digest.hexdigest()


def default_folder() -> Path | None:
    if chosen := os.environ.get("DEPTHGATE_CACHE"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "depthgate"
    except RuntimeError:  # no HOME, and a user that the password file does not know
        return None


@dataclass(frozen=True)
class EngineCache:
    """Each engine is one file: a checksum over its key and its bytes, and then the bytes."""

    folder: Path | None
    limit_bytes: int = LIMIT_BYTES

    @classmethod
    def at(cls, folder: Path | None) -> "EngineCache":
        return cls(Path(folder) if folder else default_folder())

    def find(self, key: str) -> Path | None:
        """None if absent; raises if the file is not what was written under this key."""
        if self.folder is None:
            return None
        path = self.folder / f"{key}.engine"
        try:
            with path.open("rb") as file:
                stored_header = file.read(_HEADER_BYTES)
                pieces = iter(lambda: file.read(1 << 20), b"")
                is_intact = stored_header == _header(key, pieces)
        except OSError:
            return None
        if not is_intact:
            raise ValueError(f"{path} is damaged, or was built for something else")
        with suppress(OSError):
            os.utime(path)  # marks it as recently used
        return path

    def write(self, key: str, engine: bytes) -> None:
        try:
            if self.folder is None:
                raise OSError("there is no home folder")
            self.folder.mkdir(parents=True, exist_ok=True)
            _trim(self.folder, self.limit_bytes - len(engine) - _HEADER_BYTES)
            _write_whole(self.folder / f"{key}.engine", _header(key, [engine]), engine)
        except OSError as error:
            log.warning("Each start will build the engine again, as it cannot be kept (%s). Set DEPTHGATE_CACHE", error)


def read_engine(built: bytes | Path) -> bytes:
    """An engine's bytes without the checksum, whether it was just built or was found in the cache."""
    if not isinstance(built, Path):
        return built
    with built.open("rb", buffering=0) as file:
        file.seek(_HEADER_BYTES)
        return file.readall()


def _header(key: str, pieces: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256(key.encode())
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest().encode()


def _write_whole(path: Path, *pieces: bytes) -> None:
    """Readers see the old file or the new. No sync is needed, as the checksum shows what a power cut did."""
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _trim(folder: Path, room_bytes: int) -> None:
    """Keep the most recently used engines that fit."""
    with suppress(OSError):  # another station may be trimming too
        for draft in folder.glob(f"{_KEY_PATTERN}.draft"):
            if time.time() - draft.stat().st_mtime > ABANDONED_S:
                draft.unlink()
        for path in sorted(folder.glob(f"{_KEY_PATTERN}.engine"), key=lambda path: -path.stat().st_mtime):
            room_bytes -= path.stat().st_size
            if room_bytes < 0:
                path.unlink()
