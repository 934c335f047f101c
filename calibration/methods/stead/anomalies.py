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
WHOLE = r"[0-9]{1,12}([.,](?!000$)0*)?"  # 9.0 is 9, but 9.000 may be nine thousand
SAID_OF = {"normal": False, "good": False, "0": False, "anomalous": True, "abnormal": True, "anomaly": True, "1": True}


@dataclass(frozen=True)
class Row:
    origin: str  # the file and the line
    clip: str  # as `name_key` spells it
    frames: tuple[int, int] | None  # from 0, both ends included; None for the clip as a whole
    anomalous: bool = True


def name_key(path: str) -> str:
    """What a clip's path and a row's have in common. A Mac stores an accent apart from its letter."""
    return unicodedata.normalize("NFKC", path).lower().replace("\\", "/").removeprefix("./").rstrip("/")


def read_rows(path: Path) -> list[Row]:
    lines = [(number, cells) for number, cells in enumerate(_cells(path), 1) if any(cells)]
    header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in lines[0][1]] if lines else []
    if "clip" in header:
        lines = lines[1:]
        if len(header) > 1 and "label" not in header and not set(COLUMNS) <= set(header):
            raise InputError(f"{path}: the columns must be {','.join(COLUMNS)}")
    else:
        header = list(COLUMNS)
    for number, cells in lines:
        if any(cell.isdecimal() for cell in cells[len(header) :]):  # a second event, or 1,200 without quotes
            raise InputError(f"{path}, line {number}: has more numbers than columns; give each event its own row")
    return [_row(f"{path}, line {number}", dict(zip(header, cells, strict=False))) for number, cells in lines]


def _cells(path: Path) -> list[list[str]]:
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:  # Excel's plain CSV
        text = content.decode("cp1252", errors="replace")
    lines = ["" if line.lstrip().lower().startswith(("#", "sep=")) else line for line in text.splitlines()]
    delimiter = max(",;\t", key=next((line for line in lines if line.strip()), "").count)
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"{path}: is not a CSV file: {error}") from None


def _row(origin: str, cells: dict[str, str]) -> Row:
    clip, first, last = (cells.get(column, "") for column in COLUMNS)
    clip, label = name_key(clip), cells.get("label", "").lower()
    if not clip:
        raise InputError(f"{origin}: names no clip")
    if label and label not in SAID_OF:
        raise InputError(f"{origin}: the label must be normal or anomalous")
    if not SAID_OF.get(label, True) or not (first or last):
        return Row(origin, clip, None, SAID_OF.get(label, True))
    if not all(re.fullmatch(WHOLE, number) for number in (first, last)):
        numbers = "whole numbers from 0 and no thousands separator, or with neither number"
        raise InputError(f"{origin}: expected {','.join(COLUMNS)}, with {numbers}")
    frames = int(re.split("[.,]", first)[0]), int(re.split("[.,]", last)[0])
    if frames[0] > frames[1]:
        raise InputError(f"{origin}: first_frame is after last_frame")
    return Row(origin, clip, frames)
