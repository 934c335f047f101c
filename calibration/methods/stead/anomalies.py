"""anomalies.csv, as people and spreadsheets save it."""

import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from depthgate.models.errors import InputError

from ...datasets.tables import read_cells

TABLE_NAME = "anomalies.csv"
COLUMNS = ("clip", "first_frame", "last_frame")
WHOLE_NUMBER = r"[0-9]{1,12}([.,](?!000$)0*)?"  # 9.0 is 9, but 9.000 may be nine thousand
SPACED_THOUSANDS = r"[0-9]{1,3}([ '][0-9]{3}){1,3}"
EXPONENT = r"[0-9]([.,][0-9]+)?[eE]\+?0?[0-9]"
NORMAL_LABELS = ("normal", "good", "0")
ANOMALOUS_LABELS = ("anomalous", "abnormal", "anomaly", "1")
TOTALS = re.compile(r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|ergebnis|合计|总计|合計)\W*")
MAX_TITLE_ROWS = 10


@dataclass(frozen=True)
class Row:
    origin: str  # the file and the line
    clip: str  # as `name_key` spells it
    frames: tuple[int, int] | None  # from 0, both ends included; None for the clip as a whole
    anomalous: bool = True


def name_key(path: str) -> str:
    """A clip's path in one spelling, to match rows to files. A Mac stores an accent apart from its letter."""
    return unicodedata.normalize("NFKC", path).lower().replace("\\", "/").removeprefix("./").rstrip("/")


def read_rows(path: Path, clips: Container[str]) -> list[Row]:
    """The header is optional, and a title may stand above it. `clips` are the names that a row can mean."""
    lines = [(number, cells) for number, cells in enumerate(read_cells(path), 1) if any(cells)]
    spelt = [[re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells] for _, cells in lines[: MAX_TITLE_ROWS + 1]]
    header = next((cells for cells in spelt if "clip" in cells), None)
    if header is None:
        header = list(COLUMNS)
    else:
        above, lines = lines[: spelt.index(header)], lines[spelt.index(header) + 1 :]
        if any(name_key(cells[0]) in clips for _, cells in above):
            raise InputError(f"{path}: the header must stand above all the clips")
        if len(header) > 1 and "label" not in header and not set(COLUMNS) <= set(header):
            raise InputError(f"{path}: the columns must be {','.join(COLUMNS)}")
    rows: list[Row] = []
    for number, cells in lines:
        origin = f"{path}, line {number}"
        by_column = dict(zip(header, cells, strict=False))
        if _is_totals(by_column, rows, clips):
            continue
        if any(cell.isdecimal() for cell in cells[len(header) :]):  # a second event, or 1,200 without quotes
            raise InputError(f"{origin}: has more numbers than columns; give each event its own row")
        rows.append(_parse_row(origin, by_column))
    return rows


def _is_totals(cells: dict[str, str], rows_above: list[Row], clips: Container[str]) -> bool:
    """A spreadsheet's row of sums. One without a name is known by its sum."""
    name = name_key(cells.get("clip", ""))
    if name:
        return name not in clips and bool(TOTALS.fullmatch(name))
    sum_of_firsts = sum(row.frames[0] for row in rows_above if row.frames)
    return len(rows_above) > 1 and cells.get("first_frame") == str(sum_of_firsts)


def _parse_row(origin: str, cells: dict[str, str]) -> Row:
    name, first, last = (cells.get(column, "") for column in COLUMNS)
    clip = name_key(name)
    label = cells.get("label", "").lower()
    if not clip:
        raise InputError(f"{origin}: names no clip")
    if label in NORMAL_LABELS:
        return Row(origin, clip, None, anomalous=False)
    if label and label not in ANOMALOUS_LABELS:
        raise InputError(f"{origin}: the label must be normal or anomalous")
    if not first and not last:
        return Row(origin, clip, None)
    frames = _frame_number(origin, first), _frame_number(origin, last)
    if frames[0] > frames[1]:
        raise InputError(f"{origin}: first_frame is after last_frame")
    return Row(origin, clip, frames)


def _frame_number(origin: str, cell: str) -> int:
    text = unicodedata.normalize("NFKC", cell)
    if re.fullmatch(SPACED_THOUSANDS, text):
        return int(re.sub("[ ']", "", text))
    if re.fullmatch(EXPONENT, text) and (number := float(text.replace(",", "."))).is_integer():
        return int(number)
    if not re.fullmatch(WHOLE_NUMBER, text):
        numbers = "whole numbers from 0 and no thousands separator, or with neither number"
        raise InputError(f"{origin}: expected {','.join(COLUMNS)}, with {numbers}, and found {cell[:20]!r}")
    return int(re.split("[.,]", text)[0])
