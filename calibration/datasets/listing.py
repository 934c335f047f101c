"""What a folder holds, without the litter, and sequences that read their files only when asked."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TypeVar, overload

from depthgate.models.errors import InputError

from .images import SUFFIXES

T = TypeVar("T")


class Lazy(Sequence[T]):
    """Each item is read anew when it is asked for, so a set of any length takes no memory."""

    def __init__(self, readers: Iterable[Callable[[], T]]) -> None:
        self.readers = tuple(readers)

    def __len__(self) -> int:
        return len(self.readers)

    def __iter__(self) -> Iterator[T]:
        return (read() for read in self.readers)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "Lazy[T]": ...
    def __getitem__(self, index: int | slice) -> "T | Lazy[T]":
        return Lazy(self.readers[index]) if isinstance(index, slice) else self.readers[index]()


class Unlisted(Lazy[T]):
    """Not even listed until it is used, so its folders cannot slow or stop a caller that has no need of them."""

    def __init__(self, listing: Callable[[], Iterable[Callable[[], T]]]) -> None:
        self._listing = listing

    @cached_property
    def readers(self) -> tuple[Callable[[], T], ...]:  # type: ignore[override]
        return tuple(self._listing())


def read_ahead(things: Iterable[T]) -> Iterator[T]:
    """Decodes the next frame while this one is inspected: the two take about as long."""
    remaining = iter(things)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, remaining, None)
        while thing := coming.result():
            coming = reader.submit(next, remaining, None)
            yield thing


def entries(folder: Path) -> list[Path]:
    """In name order, with 9 before 10, and without what macOS, Synology and editors leave behind."""
    shown = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir")))
    return sorted(shown, key=_name_order)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def subfolder(folder: Path | None, *names: str) -> Path | None:
    """The first of these lower-case names that is there, in any case."""
    present = {path.name.lower(): path for path in subfolders(folder)} if folder else {}
    return next((present[name] for name in names if name in present), None)


def pictures(folder: Path | None) -> dict[str, Path]:
    """The picture files by stem, in name order."""
    found: dict[str, Path] = {}
    for path in entries(folder) if folder else ():
        if path.suffix.lower() in SUFFIXES and not path.is_dir() and found.setdefault(path.stem, path) != path:
            raise InputError(f"{path}: has the same name as {found[path.stem].name}; remove one of them")
    return found


def _name_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.stem)  # text, number, text, ...
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name
