"""The tables of sums. SQLite itself keeps them, in the transaction that adds a result, so the two always agree.

This is the record's format 2. A change here needs a migration.
"""

MINUTE_MS = 60_000
# A fixture's own result comes right after those of its nests, and would count their parts again.
_SUMS_UP_NESTS = """json_extract(result, '$.nest') IS NULL AND EXISTS (
    SELECT 1 FROM results AS earlier
    WHERE earlier.id = results.id - 1 AND json_valid(earlier.result) AND json_extract(earlier.result, '$.nest') NOT NULL
)"""
# Known parts are left out of every figure. One damaged row must not stop the migration.
COUNTED = f"json_valid(result) AND json_extract(result, '$.verification') IS NOT 1 AND NOT ({_SUMS_UP_NESTS})"
LABEL = "coalesce(json_extract(result, '$.label'), '')"
RATIO = "coalesce(json_extract(result, '$.score') / json_extract(result, '$.threshold'), 0)"
KIND = "coalesce(json_extract(result, '$.defects[0].kind'), '')"
APPEARANCE = "coalesce(json_extract(result, '$.defects[0].appearance'), '')"
_VALUE = "json_extract(measured.value, '$.value')"


def part_tallies(condition: str) -> str:
    """The rows of `part_tallies` for the results that meet an SQL condition."""
    return f"""
        SELECT captured_ms / {MINUTE_MS} AS minute, recipe, {LABEL} AS label,
            coalesce(json_extract(result, '$.lane'), 0) AS lane, verdict, reason, {KIND} AS kind,
            {APPEARANCE} AS appearance, count(*) AS parts, sum(json_extract(result, '$.simulated') IS 1) AS simulated,
            max({RATIO}) AS worst
        FROM results WHERE {condition} AND {COUNTED} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8
    """


def value_tallies(condition: str) -> str:
    """The rows of `value_tallies` for the results that meet an SQL condition."""
    return f"""
        SELECT captured_ms / {MINUTE_MS} AS minute, recipe, {LABEL} AS label, measured.key AS name,
            json_extract(measured.value, '$.unit', '$.min', '$.max') AS spec, count(*) AS parts,
            sum(json_extract(measured.value, '$.ok') IS NOT 1) AS outside, total({_VALUE}) AS total,
            total({_VALUE} * {_VALUE}) AS squares, min({_VALUE}) AS lowest, max({_VALUE}) AS highest
        FROM results, json_each(result, '$.measurements') AS measured
        WHERE {condition} AND {COUNTED} AND {_VALUE} NOT NULL GROUP BY 1, 2, 3, 4, 5
    """


MIGRATION = f"""
    CREATE TABLE part_tallies (
        minute INTEGER,  -- since 1970, UTC
        recipe TEXT, label TEXT, lane INTEGER, verdict TEXT, reason TEXT,
        kind TEXT, appearance TEXT,  -- of the first defect
        parts INTEGER, simulated INTEGER,
        worst REAL,  -- the highest score over its threshold
        PRIMARY KEY (minute, recipe, label, lane, verdict, reason, kind, appearance)
    ) WITHOUT ROWID;
    CREATE TABLE value_tallies (
        minute INTEGER, recipe TEXT, label TEXT,
        name TEXT,  -- of a measurement
        spec TEXT,  -- JSON: its unit and its two limits
        parts INTEGER, outside INTEGER, total REAL, squares REAL, lowest REAL, highest REAL,
        PRIMARY KEY (minute, recipe, label, name, spec)
    ) WITHOUT ROWID;
    CREATE TABLE readiness (
        from_ms INTEGER PRIMARY KEY,
        until_ms INTEGER NOT NULL,
        state TEXT NOT NULL  -- ready, or why not
    );
    INSERT INTO part_tallies {part_tallies("1")};
    INSERT INTO value_tallies {value_tallies("1")};
    CREATE TRIGGER tally AFTER INSERT ON results BEGIN
        INSERT INTO part_tallies {part_tallies("results.id = NEW.id")}
        ON CONFLICT (minute, recipe, label, lane, verdict, reason, kind, appearance) DO UPDATE SET
            parts = parts + 1, simulated = simulated + excluded.simulated, worst = max(worst, excluded.worst);
        INSERT INTO value_tallies {value_tallies("results.id = NEW.id")}
        ON CONFLICT (minute, recipe, label, name, spec) DO UPDATE SET
            parts = parts + 1, outside = outside + excluded.outside, total = total + excluded.total,
            squares = squares + excluded.squares,
            lowest = min(lowest, excluded.lowest), highest = max(highest, excluded.highest);
    END
"""

_OLDEST_MS = f"coalesce((SELECT min(captured_ms) FROM results), {2**62})"
# What is older than every result that is left
TRIM = (
    f"DELETE FROM part_tallies WHERE minute < {_OLDEST_MS} / {MINUTE_MS}",
    f"DELETE FROM value_tallies WHERE minute < {_OLDEST_MS} / {MINUTE_MS}",
    f"DELETE FROM readiness WHERE from_ms < {_OLDEST_MS} AND until_ms < {_OLDEST_MS}",
)
