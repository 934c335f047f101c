"""Writing a backup, whether or not the station runs. It takes no lock, so the station never waits for it."""

import os
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.recipe import sync_folder

from ..config import StationFile, read_station_file
from ..recipes import store
from ..record import FOLDER, audit, database, ids
from ..record.frames import FRAMES
from ..record.process import PROCESS
from .manifest import FORMAT, MANIFEST, SECRETS, STATE, Manifest, Member
from .station_file import PortableStationFile

# In the state folder: the OPC UA key with its certificate, and the logins of wall panels.
SECRET_STATE = ("opcua", "viewers.json")
CHOICE = Path(store.FOLDER, store.CHOICE_FILE)
# Their own formats compress them, or nothing does.
STORED_AS_THEY_ARE = (".png", ".tiff", ".avi", ".recipe")
MAX_TRIES = 3
RECIPE_CHANGED = "The recipe was changed during the backup, which may hold the earlier one. Make another backup."


class _Moved(Exception):
    """A file that the station needs was moved or deleted between its listing and its copy."""


def back_up(station_file: Path, out: Path, who: str, with_secrets: bool, with_frames: bool) -> Manifest:
    """`out` appears whole or not at all, and only its owner can read it."""
    config = read_station_file(station_file)
    if os.path.lexists(out):
        raise InputError(f"{out}: exists already, and a backup replaces nothing")
    out.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(MAX_TRIES):
        with suppress(_Moved), tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
            backup = _Backup(station_file, config, with_secrets, with_frames)
            manifest = backup.write(Path(scratch))
            Path(scratch, "archive").rename(out)
            sync_folder(out.parent)  # a USB stick may be pulled as soon as the command ends
            break
    else:
        raise InputError(f"{config.state_dir}: kept changing during the backup; try again once recalibration is over")
    if config.state_dir.is_dir():
        with suppress(OSError):  # a disk that takes no writes is a good reason for a backup
            action = "backup outdated" if RECIPE_CHANGED in manifest.notes else "backup"  # `doctor` counts the latter
            audit.note(config.state_dir, who, action, detail=str(out.absolute()))
    return manifest


class _Backup:
    def __init__(self, station_file: Path, config: StationFile, with_secrets: bool, with_frames: bool) -> None:
        self._station_file = station_file
        self._config = config
        self._portable = PortableStationFile(station_file, config, with_secrets)
        self._members: dict[str, Member] = {}
        self._notes = list(self._portable.notes)

        state_dir, record = config.state_dir, config.state_dir / FOLDER
        copied_apart = [state_dir / CHOICE, record / ids.FILE, *record.glob(f"{database.NAME}*"), station_file]
        left_out = [*copied_apart, *self._portable.secret_files, *record.glob("damaged-*")]
        if not with_frames:
            left_out += [record / FRAMES, *(record / PROCESS).glob("*.avi")]
        if not with_secrets:
            secrets = [state_dir / name for name in SECRET_STATE if (state_dir / name).exists()]
            self._notes += [f"{STATE}/{path.name} is left out as a secret, and will be made anew." for path in secrets]
            left_out += secrets
        self._left_out = {path.resolve() for path in left_out}

    def write(self, scratch: Path) -> Manifest:
        with open(scratch / "archive", "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                recipe = audit.last_recipe(self._config.state_dir)
                self._add_station_file(archive, scratch)
                self._add_state(archive, scratch)
                if audit.last_recipe(self._config.state_dir) != recipe:
                    self._notes.append(RECIPE_CHANGED)
                manifest = self._manifest()
                archive.writestr(MANIFEST, manifest.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        return manifest

    def _add_station_file(self, archive: zipfile.ZipFile, scratch: Path) -> None:
        rewritten = scratch / "station"
        rewritten.write_bytes(self._portable.text.encode())
        shutil.copystat(self._station_file, rewritten)
        self._add(archive, self._portable.name, rewritten)
        for name, path in self._portable.files.items():
            self._add(archive, name, path)

    def _add_state(self, archive: zipfile.ZipFile, scratch: Path) -> None:
        state_dir = self._config.state_dir
        # First, so that every revision that it names is among the files that are listed afterwards.
        with suppress(FileNotFoundError):
            self._add(archive, f"{STATE}/{CHOICE}", state_dir / CHOICE)
        for path in self._files_in(state_dir):
            relative = path.relative_to(state_dir)
            try:
                self._add(archive, f"{STATE}/{relative}", path)
            except FileNotFoundError:
                if relative.parts[0] != FOLDER:  # the record trims its frames all the time
                    raise _Moved from None
        # Last, so that it holds the result of every mark and frame.
        if (state_dir / FOLDER / database.NAME).exists():
            database.copy(state_dir / FOLDER, scratch / database.NAME)
            self._add(archive, f"{STATE}/{FOLDER}/{database.NAME}", scratch / database.NAME)

    def _files_in(self, top: Path) -> list[Path]:
        """All but what is left out, so that a new kind of file needs nothing here. Links are followed."""
        visited: set[Path] = set()

        def walk(folder: Path) -> Iterator[Path]:
            visited.add(folder.resolve())
            for path in sorted(folder.glob("[!.]*")):  # a name with a dot is a draft, or a library's cache
                if path.resolve() in self._left_out:
                    continue
                if path.is_dir() and path.resolve() not in visited:
                    _require_readable(path)
                    yield from walk(path)
                elif path.is_file() and not _is_backup(path):
                    yield path

        if top.exists():
            _require_readable(top)
        return list(walk(top))

    def _add(self, archive: zipfile.ZipFile, name: str, path: Path) -> None:
        member = zipfile.ZipInfo(name) if path.suffix in STORED_AS_THEY_ARE else name
        with path.open("rb") as source, archive.open(member, "w", force_zip64=True) as target:
            shutil.copyfileobj(source, target)
            status, size_bytes = os.fstat(source.fileno()), source.tell()
        mode = 0o600 if name.startswith(f"{SECRETS}/") else stat.S_IMODE(status.st_mode) & 0o666
        self._members[name] = Member(size_bytes=size_bytes, mode=mode, modified_ns=status.st_mtime_ns)

    def _manifest(self) -> Manifest:
        record = self._config.state_dir / FOLDER
        return Manifest(
            format=FORMAT,
            station=self._config.station,
            made_at=datetime.now(timezone.utc),
            station_file=self._portable.name,
            first_free_id=ids.first_free(record / ids.FILE, database.highest_id(record)),
            notes=self._notes,
            members=self._members,
        )


def _is_backup(path: Path) -> bool:
    """An earlier one that lies in the state folder would double the size of each next, and may hold secrets."""
    if path.suffix in STORED_AS_THEY_ARE or not zipfile.is_zipfile(path):
        return False
    with suppress(zipfile.BadZipFile, FileNotFoundError), zipfile.ZipFile(path) as archive:
        return MANIFEST in archive.namelist()
    return False


def _require_readable(folder: Path) -> None:
    """`glob` finds nothing in a folder that may not be read, and a backup without it would pass for a whole one."""
    if folder.exists() and not os.access(folder, os.R_OK | os.X_OK, effective_ids=True):
        raise InputError(f"{folder}: this user may not read it; run the backup with sudo")
