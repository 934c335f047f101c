import sqlite3
from contextlib import closing

import pytest

from depthgate.agent.record import database
from depthgate.agent.record.query import Filter, find
from depthgate.models.errors import InputError

# What each released format wrote. Never change an entry; add one when a new format is released.
RELEASED = {
    1: """
    CREATE TABLE results (id INTEGER PRIMARY KEY, captured_ms INTEGER NOT NULL, part_id TEXT, verdict TEXT NOT NULL,
        reason TEXT NOT NULL, recipe TEXT NOT NULL, score REAL, sent INTEGER NOT NULL, picture TEXT, late TEXT,
        spots TEXT, result TEXT NOT NULL, map BLOB);
    CREATE INDEX by_time ON results (captured_ms);
    CREATE INDEX by_part_id ON results (part_id, captured_ms);
    CREATE INDEX by_reason ON results (reason, captured_ms, id, verdict);
    CREATE INDEX by_verdict ON results (verdict, captured_ms);
    CREATE INDEX by_recipe ON results (recipe, captured_ms);
    CREATE INDEX by_recipe_and_reason ON results (recipe, reason, captured_ms, id, verdict);
    CREATE INDEX by_recipe_and_verdict ON results (recipe, verdict, captured_ms);
    CREATE INDEX unsent ON results (id) WHERE NOT sent;
    INSERT INTO results VALUES (7, 1000, '007', 'pass', 'ok', 'cookie', 0.5, 0, NULL, NULL, NULL, '{"id":7}', NULL);
    """,
}


def old_file(folder, version):
    with closing(sqlite3.connect(folder / database.NAME)) as old:
        old.executescript(f"{RELEASED[version]} PRAGMA user_version = {version};")


def layout(folder):
    with database.reading(folder) as stored:
        names = sorted(name for (name,) in stored.execute("SELECT name FROM sqlite_master"))
        return names, stored.execute("PRAGMA table_info(results)").fetchall()


@pytest.mark.parametrize("version", RELEASED)
def test_a_file_of_every_released_format_opens_with_its_results(tmp_path, version):
    old_file(tmp_path, version)
    database.open_to_write(tmp_path).close()
    database.open_to_write(tmp_path / "new").close()
    assert layout(tmp_path) == layout(tmp_path / "new")
    assert [found["id"] for found in find(tmp_path, Filter(part_id="007"))] == [7]


def test_a_migration_is_done_whole_or_not_at_all(tmp_path, monkeypatch):
    old_file(tmp_path, 1)
    released, step = database.MIGRATIONS, "ALTER TABLE results ADD COLUMN colour TEXT"
    monkeypatch.setattr(database, "MIGRATIONS", [*released, f"{step}; SELECT * FROM absent"])
    with pytest.raises(sqlite3.OperationalError, match="absent"):
        database.open_to_write(tmp_path)
    monkeypatch.setattr(database, "MIGRATIONS", [*released, step])
    with closing(database.open_to_write(tmp_path)) as stored:
        assert stored.execute("SELECT id, colour FROM results").fetchall() == [(7, None)]


def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(tmp_path / database.NAME)) as newer:
        newer.execute("PRAGMA user_version = 999")
    before = (tmp_path / database.NAME).read_bytes()
    with pytest.raises(InputError, match="format 999 was written by a newer"):
        database.open_to_write(tmp_path)
    assert (tmp_path / database.NAME).read_bytes() == before
