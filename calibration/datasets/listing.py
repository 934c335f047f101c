"""What a folder holds, without the litter, and sequences that read their files only when asked."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TypeVar, overload

T = TypeVar("T")
U = TypeVar("U")

# How the names of litter begin, in lower case: that of macOS, Windows, Synology, Office and Python.
LITTER = (".", "__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir", "~$", "__pycache__")


class Unread(NamedTuple):
    """A file or folder that is left out."""

    path: Path
    why: str  # a few words, which fit several files as well as one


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


def mapped(change: Callable[[T], U], items: Sequence[T]) -> Lazy[U]:
    """Each item is read and changed when it is asked for."""

    def read(index: int) -> U:
        return change(items[index])

    return Unlisted(lambda: (partial(read, index) for index in range(len(items))))


def read_ahead(things: Iterable[T]) -> Iterator[T]:
    """Decodes the next frame while this one is inspected: the two take about as long."""
    remaining = iter(things)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, remaining, None)
        while thing := coming.result():
            coming = reader.submit(next, remaining, None)
            yield thing


def entries(folder: Path) -> list[Path]:
    """In name order, with 9 before 10, and without litter."""
    shown = (path for path in folder.iterdir() if not path.name.lower().startswith(LITTER))
    return sorted(shown, key=name_order)


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def subfolder(folder: Path | None, *names: str) -> Path | None:
    """The first of these lower-case names that is there, in any case."""
    present = {path.name.lower(): path for path in subfolders(folder)} if folder else {}
    return next((present[name] for name in names if name in present), None)


def name_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.stem)  # text, number, text, ...
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name


def readable_subfolders(folder: Path) -> list[Path]:
    """For a folder above the one that the user named."""
    return subfolders(folder) if os.access(folder, os.R_OK) else []
