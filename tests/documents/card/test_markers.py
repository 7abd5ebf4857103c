import pytest

from tensordoc.documents.card.markers import START, with_section


@pytest.mark.parametrize(
    ("card", "before"),
    [("", ""), ("\ufeff", "\ufeff"), ("a", "a\n\n"), ("a\n", "a\n\n"), ("a\n\n", "a\n\n"), ("a\r\n", "a\r\n\r\n")],
)
def test_new_markers_follow_one_blank_line(card, before):
    assert with_section(card, "section").partition(START)[0] == before


def test_markers_in_capitals_are_markers():
    card = "<!-- TENSORDOC:START -->\nold\n<!-- TensorDoc:End -->\n"
    assert with_section(card, "new") == card.replace("\nold\n", "\n\nnew\n\n")
