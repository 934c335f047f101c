"""anomalies.csv, as people and spreadsheets save it."""

import codecs
import csv
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from depthgate.models.errors import InputError

TABLE_NAME = "anomalies.csv"
COLUMNS = ("clip", "first_frame", "last_frame")
WHOLE_NUMBER = r"[0-9]{1,12}([.,](?!000$)0*)?"  # 9.0 is 9, but 9.000 may be nine thousand
NORMAL_LABELS = ("normal", "good", "0")
ANOMALOUS_LABELS = ("anomalous", "abnormal", "anomaly", "1")


@dataclass(frozen=True)
class Row:
    origin: str  # the file and the line
    clip: str  # as `name_key` spells it
    frames: tuple[int, int] | None  # from 0, both ends included; None for the clip as a whole
    anomalous: bool = True


def name_key(path: str) -> str:
    """A clip's path in one spelling, to match rows to files. A Mac stores an accent apart from its letter."""
    return unicodedata.normalize("NFKC", path).lower().replace("\\", "/").removeprefix("./").rstrip("/")


def read_rows(path: Path) -> list[Row]:
    """The header is optional. Without one, the columns are COLUMNS."""
    lines = [(number, cells) for number, cells in enumerate(_read_cells(path), 1) if any(cells)]
    header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in lines[0][1]] if lines else []
    if "clip" in header:
        lines = lines[1:]
        if len(header) > 1 and "label" not in header and not set(COLUMNS) <= set(header):
            raise InputError(f"{path}: the columns must be {','.join(COLUMNS)}")
    else:
        header = list(COLUMNS)
    rows = []
    for number, cells in lines:
        origin = f"{path}, line {number}"
        if any(cell.isdecimal() for cell in cells[len(header) :]):  # a second event, or 1,200 without quotes
            raise InputError(f"{origin}: has more numbers than columns; give each event its own row")
        rows.append(_parse_row(origin, dict(zip(header, cells, strict=False))))
    return rows


def _read_cells(path: Path) -> list[list[str]]:
    """A list for each line of the file. A comment, or Excel's `sep=` line, gives an empty one."""
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:  # Excel's plain CSV
        text = content.decode("cp1252", errors="replace")
    lines = ["" if line.lstrip().lower().startswith(("#", "sep=")) else line for line in text.splitlines()]
    first_line = next((line for line in lines if line.strip()), "")
    delimiter = max(",;\t", key=first_line.count)
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"{path}: is not a CSV file: {error}") from None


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
    if not re.fullmatch(WHOLE_NUMBER, cell):
        numbers = "whole numbers from 0 and no thousands separator, or with neither number"
        raise InputError(f"{origin}: expected {','.join(COLUMNS)}, with {numbers}")
    return int(re.split("[.,]", cell)[0])
