"""Small CSV files, as people and spreadsheets save them."""

import codecs
import csv
from pathlib import Path

from depthgate.models.errors import InputError

LARGEST_FILE_MB = 10  # about 200,000 rows
SAMPLE_LINES = 50  # that the delimiter is told from


def read_table_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(LARGEST_FILE_MB * 1_000_000 + 1)
    if len(content) > LARGEST_FILE_MB * 1_000_000:
        raise InputError(f"{path}: is larger than the largest table, {LARGEST_FILE_MB} MB")
    return content


def read_cells(path: Path) -> list[list[str]]:
    """A list for each line of the file. A comment, or Excel's `sep=` line, gives an empty one."""
    content = read_table_bytes(path)
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:  # Excel's plain CSV
        text = content.decode("cp1252", errors="replace")
    lines = ["" if line.lstrip().lower().startswith(("#", "sep=")) else line for line in text.splitlines()]
    sample = [line for line in lines if line.strip()][:SAMPLE_LINES]
    delimiter = max("\t;,|", key=lambda candidate: sum(candidate in line for line in sample))
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"{path}: is not a CSV file: {error}") from None
    blank_columns = min((next(index for index, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    return [row[blank_columns:] for row in rows]  # a sheet's table need not begin in column A
