"""What labels mean: by a file of word vectors in GloVe's format, or by a sentence encoder."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np

from depthgate.models.arrays import Array
from depthgate.models.errors import InputError, first_line
from depthgate.models.methods.label.text import key_of

FILE_SUFFIXES = (".txt", ".vec", ".glove", ".zip", ".gz", ".bin")
HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
MAX_LINE_CHARS = 100_000  # so that a file with no line ends is not read whole


@dataclass(frozen=True, eq=False)
class Meanings:
    vectors: Array  # (labels, width) float32; zeros for a label with no known word
    note: str


def meanings_of(labels: Sequence[str], source: str | None) -> Meanings:
    """`source` is a file, a folder that holds a sentence encoder, or the name of one on huggingface.co."""
    if source is None:
        return Meanings(np.zeros((len(labels), 0), np.float32), "Labels are read by their spelling alone.")
    path = Path(source)
    if path.is_file():
        return _by_words(labels, path)
    if not path.is_dir() and (path.suffix.lower() in FILE_SUFFIXES or not re.fullmatch(HUB_NAME, source)):
        raise InputError(f"--words {source}: no such file or folder, nor a name like owner/model")
    return Meanings(_by_sentences(labels, source), f"Labels are read by the sentence encoder {source}.")


def _by_words(labels: Sequence[str], path: Path) -> Meanings:
    """The mean of a label's words. One that the file lacks, such as ankle-boot, is tried in pieces."""
    words_by_label = [re.findall(r"[^\W_]+(?:[-'.][^\W_]+)*", key_of(label)) for label in labels]
    pieces_of = {word: re.split(r"[-'.]", word) for word in chain(*words_by_label)}
    table, width = _read_vectors(path, {*pieces_of, *chain(*pieces_of.values())})
    vectors = np.zeros((len(labels), width), np.float32)
    for index, words in enumerate(words_by_label):
        tried = chain.from_iterable([word] if word in table else pieces_of[word] for word in words)
        known = [table[word] for word in tried if word in table]
        if known:
            vectors[index] = np.mean(known, axis=0)
    found = int(vectors.any(1).sum())
    others = "; the others are read by their spelling alone" if found < len(labels) else ""
    return Meanings(vectors, f"{path.name} has words of {found} of the {len(labels)} labels{others}.")


def _read_vectors(path: Path, wanted: set[str]) -> tuple[dict[str, Array], int]:
    """Those of the wanted words, and their width. Only their lines are parsed, so a file may be of any size."""
    table: dict[str, Array] = {}
    width = 0
    with path.open("rb") as raw:
        encoding = "utf-16" if raw.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        text = io.TextIOWrapper(raw, encoding, errors="replace")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS), ""), 1):
            is_word2vec_header = not width and re.fullmatch(r"\s*\d+\s+\d+\s*", line)
            if line.isspace() or is_word2vec_header:
                continue
            word = line.split(None, 1)[0]
            width = width or len(_numbers(line, f"{path}: line {number}"))
            key = word.lower() if word.isascii() else key_of(word)
            if key in wanted and key not in table and not _is_phrase(line, width):
                table[key] = _numbers(line, f"{path}: line {number}", width)
                if len(table) == len(wanted):
                    break
    if not width:
        raise InputError(f"{path}: holds no word vectors")
    return table, width


def _is_phrase(line: str, width: int) -> bool:
    """Some of GloVe's own entries hold spaces, as "at name@domain.com" does. That is not the vector of "at"."""
    fields = line.split()
    return len(fields) > width + 1 and not re.fullmatch(r"[-+.\de]*\d", fields[1])


def _numbers(line: str, where: str, width: int = 0) -> Array:
    """Those after the line's word: `width` of them, or if that is not known yet, two or more."""
    try:
        numbers = np.array(line.split()[1:], np.float32)
    except ValueError:
        numbers = np.zeros(0, np.float32)
    has_right_count = len(numbers) == width if width else len(numbers) >= 2
    if not has_right_count or not np.isfinite(numbers).all():
        raise InputError(f"{where}: is not a word and {width or 'its'} numbers, as in GloVe's unzipped text files")
    return numbers


def _by_sentences(labels: Sequence[str], source: str) -> Array:
    """The mean over each label's tokens, as sentence-transformers pools them."""
    if not find_spec("transformers"):
        raise InputError(f"--words {source}: needs an extra; in the checkout, run: pip install '.[label]'")
    import torch
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils import logging

    from ..training import one_thread_each

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        model = AutoModel.from_pretrained(source, trust_remote_code=False, use_safetensors=True)
        with torch.no_grad(), one_thread_each():
            by_label = (tokenizer(key_of(label), return_tensors="pt", truncation=True) for label in labels)
            return np.array([model(**tokens).last_hidden_state[0].mean(0).float().numpy() for tokens in by_label])
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--words {source}: cannot be loaded as a sentence encoder: {first_line(error)}") from None
