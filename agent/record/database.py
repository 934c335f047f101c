"""The SQLite file: its format, and opening it to write or to read."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from depthgate.models.errors import InputError
from depthgate.models.recipe import write_whole

from . import tally_tables

NAME = "results.db"
LOG, LOG_INDEX = f"{NAME}-wal", f"{NAME}-shm"  # SQLite keeps these while the database is open

# Step n takes a file from format n to n + 1. Append only: files of every released format are in the field.
MIGRATIONS: Sequence[str] = (
    """
    CREATE TABLE results (
        id          INTEGER PRIMARY KEY,
        captured_ms INTEGER NOT NULL,  -- since 1970, UTC
        part_id     TEXT,
        verdict     TEXT NOT NULL,
        reason      TEXT NOT NULL,
        recipe      TEXT NOT NULL,
        score       REAL,
        sent        INTEGER NOT NULL,  -- 0 while it still has to go to the history topic
        picture     TEXT,              -- its frame, relative to the record's folder; may since have been trimmed
        late        TEXT,              -- JSON: what the inspection found after the deadline had passed
        spots       TEXT,              -- JSON: where on the part its defects lie
        result      TEXT NOT NULL,     -- JSON, as published
        map         BLOB               -- as `maps.pack` writes it; only with a picture
    );
    CREATE INDEX by_time ON results (captured_ms);
    CREATE INDEX by_part_id ON results (part_id, captured_ms);
    -- One for each kind of search, so that none steps over rows that it does not want. A reason implies its verdict.
    CREATE INDEX by_reason ON results (reason, captured_ms, id, verdict);
    CREATE INDEX by_verdict ON results (verdict, captured_ms);
    CREATE INDEX by_recipe ON results (recipe, captured_ms);
    CREATE INDEX by_recipe_and_reason ON results (recipe, reason, captured_ms, id, verdict);
    CREATE INDEX by_recipe_and_verdict ON results (recipe, verdict, captured_ms);
    CREATE INDEX unsent ON results (id) WHERE NOT sent;
    """,
    f"""
    -- JSON: what was measured of its first defect, by which a name for it is learned
    ALTER TABLE results ADD COLUMN traits TEXT;
    {tally_tables.MIGRATION}
    """,
)


class Damaged(InputError):
    """The database is corrupt."""


def open_to_write(folder: Path) -> sqlite3.Connection:
    """The database in today's format, made or migrated as needed."""
    folder.mkdir(parents=True, exist_ok=True)
    _take_over_log(folder)
    database = sqlite3.connect(folder / NAME, timeout=1.0)
    try:
        version = _checked_format(database, folder)
        # The file shrinks when rows go. A power cut may lose the last rows, but never the file.
        database.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        database.execute("PRAGMA journal_size_limit = 4000000")
        for number, step in enumerate(MIGRATIONS[version:], version + 1):
            database.executescript(f"BEGIN; {step}; PRAGMA user_version = {number}; COMMIT;")
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """A connection that changes nothing, makes no file, and never holds up the station."""
    path = folder.absolute() / NAME
    if not path.is_file():
        raise InputError(f"{path}: nothing is recorded here yet")
    # With no station running there is no log. SQLite would make one, under this user's name, unless it is told
    # that the file cannot change. Whether that was true is checked afterwards.
    immutable = not (folder / LOG).exists()
    before = _modified_ns(path)

    def require_unchanged() -> None:
        if immutable and _modified_ns(path) != before:
            raise InputError(f"{path}: a station began to write to it meanwhile; try again")

    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={immutable:d}", uri=True)) as database:
            _checked_format(database, folder)
            yield database
    except sqlite3.Error as error:
        require_unchanged()
        raise (Damaged if is_damage(error) else InputError)(f"{path}: {error}") from None
    require_unchanged()


def copy(folder: Path, target: Path) -> None:
    """The database as it is at one moment. It is copied in one step, since every write would begin the steps anew."""
    with reading(folder) as database, closing(sqlite3.connect(target)) as new:
        database.backup(new, pages=-1)


def file_ids(folder: Path) -> dict[str, int]:
    """The inode of each of the database's files that is there, by name. SQLite writes on to a deleted one."""
    ids = {}
    for name in (NAME, LOG, LOG_INDEX):
        with suppress(FileNotFoundError, NotADirectoryError):
            ids[name] = (folder / name).stat().st_ino
    return ids


def highest_id(folder: Path) -> int:
    try:
        with reading(folder) as database:
            return int(database.execute("SELECT max(id) FROM results").fetchone()[0] or 0)
    except (InputError, OSError):
        return 0


def storable(text: str) -> str:
    """JSON and file names can hold half a surrogate pair, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()


def is_damage(error: BaseException) -> bool:
    """A corrupt file raises DatabaseError itself; a full, locked or read-only one raises a subclass."""
    return type(error) is sqlite3.DatabaseError


def set_aside(folder: Path) -> Path:
    """Move a damaged database, with its log, into a folder of its own."""
    aside = folder / f"damaged-{time.time_ns()}"
    aside.mkdir()
    for path in sorted(folder.glob(f"{NAME}*"), reverse=True):
        path.rename(aside / path.name)
    return aside


def format_of(database: sqlite3.Connection) -> int:
    """A reader may meet an older one, which only a station migrates."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def size_bytes(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])


def _take_over_log(folder: Path) -> None:
    """Another user's `sqlite3` may have left files that the station cannot write. The log may hold results."""
    for path in (folder / LOG, folder / LOG_INDEX):
        if path.exists() and not os.access(path, os.W_OK, effective_ids=True):
            if path.name == LOG and path.stat().st_size:
                write_whole(path, path.read_bytes())
            else:
                path.unlink()


def _modified_ns(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None


def _checked_format(database: sqlite3.Connection, folder: Path) -> int:
    version = format_of(database)
    if version > len(MIGRATIONS):
        raise InputError(f"{folder / NAME}: format {version} was written by a newer depthgate; upgrade this one")
    return version
