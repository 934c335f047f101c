"""Making a station of a backup, in a folder of its own."""

import os
import shutil
import tempfile
import time
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from depthgate.models.errors import InputError

from ..config import read_station_file
from ..record import FOLDER, audit, ids
from .manifest import FORMAT, MANIFEST, SECRETS, STATE, Manifest

MAX_MANIFEST_BYTES = 256e6  # lists over a million files
MAX_CLOCK_BEHIND_S = 30  # the margin of `ids.skip_ahead` covers this much
# What `zipfile` raises for a file that is cut, altered, encrypted or compressed in a way that it does not know
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)


class _Format(BaseModel):
    format: int


def restore(path: Path, folder: Path, who: str) -> Manifest:
    """`folder` must be new or empty. After any failure it is as it was."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: is not empty; restore into a new folder")
    is_new = not folder.exists()
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _manifest_of(archive, path)
            _require_clock(manifest)
            folder.mkdir(parents=True, exist_ok=True)
            _require_room(manifest, folder)
            with tempfile.TemporaryDirectory(dir=folder, prefix=".") as draft:
                _unpack(archive, manifest, Path(draft))
                _make_ready(manifest, Path(draft), path, who)
                # The station file last, so that no station starts on a part of the rest.
                for entry in sorted(Path(draft).iterdir(), key=lambda entry: entry.name == manifest.station_file):
                    entry.rename(folder / entry.name)
    except ZIP_ERRORS:
        raise InputError(f"{path}: is not a depthgate backup, or it is cut short or damaged") from None
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # which succeeds only after a failure
    return manifest


def _manifest_of(archive: zipfile.ZipFile, path: Path) -> Manifest:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if sizes.pop(MANIFEST, MAX_MANIFEST_BYTES) >= MAX_MANIFEST_BYTES:
        raise InputError(f"{path}: is not a depthgate backup")
    text = archive.read(MANIFEST)
    try:
        if _Format.model_validate_json(text).format > FORMAT:
            raise InputError(f"{path}: was written by a newer depthgate; upgrade this one")
        manifest = Manifest.model_validate_json(text)
    except ValidationError:
        raise InputError(f"{path}: is not a depthgate backup: its manifest is wrong") from None
    if sizes != {name: member.size_bytes for name, member in manifest.members.items()}:
        raise InputError(f"{path}: was altered: it does not hold the files that its manifest lists")
    return manifest


def _require_clock(manifest: Manifest) -> None:
    if time.time() < manifest.made_at.timestamp() - MAX_CLOCK_BEHIND_S:
        earlier = f"this computer's clock is earlier than the backup, of {manifest.made_at:%Y-%m-%d %H:%M} UTC"
        raise InputError(f"{earlier}; set it first, or result ids could repeat")


def _require_room(manifest: Manifest, folder: Path) -> None:
    needed_bytes = sum(member.size_bytes for member in manifest.members.values())
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise InputError(f"{folder}: has {free_bytes / 1e6:,.0f} MB free, and needs {needed_bytes / 1e6:,.0f} MB")


def _unpack(archive: zipfile.ZipFile, manifest: Manifest, draft: Path) -> None:
    """Only plain files are made, under names that the manifest's type has checked. `zipfile` checks each one's CRC."""
    for name, member in manifest.members.items():
        path = draft / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(name) as source, path.open("xb") as target:
            shutil.copyfileobj(source, target)
            target.flush()
            os.fchmod(target.fileno(), member.mode & 0o666 | 0o600)
            os.utime(target.fileno(), ns=(member.modified_ns, member.modified_ns))
            os.fsync(target.fileno())


def _make_ready(manifest: Manifest, draft: Path, path: Path, who: str) -> None:
    state_dir = draft.absolute() / STATE
    if read_station_file(draft / manifest.station_file).state_dir != state_dir:
        raise InputError(f"{path}: was altered: its station would write outside the folder")
    (draft / SECRETS).mkdir(exist_ok=True)  # for those that were left out
    ids.skip_ahead(state_dir / FOLDER / ids.FILE, manifest.first_free_id, manifest.made_at.timestamp())
    audit.note(state_dir, who, "restore", detail=f"from {path.name}, of {manifest.made_at:%Y-%m-%d %H:%M} UTC")
