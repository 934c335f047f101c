from importlib.util import find_spec

import numpy as np
import pytest

from depthgate.calibration.methods.label.words import meanings_of
from depthgate.models.errors import InputError
from depthgate.models.methods.label.text import SAME_LABEL_COSINE, Vocabulary

GLOVE = "the 9 9\nboot lace@shop.com 7 7\nankle 1.0 0\nBoot 0 3e0\nt-shirt 2 2\nboot 5 5\n"
LABELS = ["Ankle_boot", "ankle-boot", "T-SHIRT", "AX-10401"]


@pytest.mark.parametrize(
    "content",
    [
        GLOVE.encode(),
        b"\xef\xbb\xbf6 2\r\n" + GLOVE.replace("\n", " \r\n").encode(),
        ("\n" + GLOVE.replace(" ", "\t")).encode("utf-16"),
        GLOVE.encode() + b"caf\xe9 1 1",
    ],
)
def test_a_label_is_the_mean_of_its_words_however_the_file_was_saved(tmp_path, content):
    (tmp_path / "words.TXT").write_bytes(content)
    meanings = meanings_of(LABELS, str(tmp_path / "words.TXT"))
    assert meanings.vectors.tolist() == [[0.5, 1.5], [0.5, 1.5], [2, 2], [0, 0]]
    assert "3 of the 4 labels" in meanings.note


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no word vectors"),
        (b"PK\x03\x04\xff\xfe\x00", "line 1: is not a word"),
        (b"the 1 2\nankle 1\n", "line 2: is not a word and 2 numbers"),
        (b"the 1 2\nankle 1 2 3\n", "line 2"),
        (b"the 1 2\nankle 1 nan\n", "line 2"),
    ],
)
def test_a_file_that_is_not_word_vectors_is_refused(tmp_path, content, cause):
    (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        meanings_of(LABELS, str(tmp_path / "words.txt"))


def test_a_sentence_encoder_sees_part_numbers_as_nearly_one_and_the_vocabulary_does_not(need):
    need(find_spec("transformers"), "the label extra")
    labels = ["AX-10401", "AX-10402", "ankle boot"]
    vectors = meanings_of(labels, "sentence-transformers/all-MiniLM-L6-v2").vectors
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert units[0] @ units[1] > 0.9 > 0.3 > units[0] @ units[2]
    known = Vocabulary(labels, vectors).vectors
    assert known[0] @ known[1] < 0.5 < SAME_LABEL_COSINE < known[0] @ known[0]
