import pytest

from depthgate.models.methods.label.text import key_of


@pytest.mark.parametrize(("label", "other"), [("M8 10", "M81 0"), ("A-1", "A_1"), ("O1", "01"), ("1.5", "15")])
def test_labels_that_differ_in_any_sign_stay_apart(label, other):
    assert key_of(label) != key_of(other)


@pytest.mark.parametrize(
    ("label", "other"),
    [("ankle boot", " ANKLE\u00a0 boot\t"), ("Größe 2", "\ufeffGRO\u0308SSE \uff12\x00"), ("a/b", "a \uff0f b")],
)
def test_case_width_and_stray_spaces_are_folded(label, other):
    assert key_of(label) == key_of(other)
