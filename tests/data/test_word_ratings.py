import pytest

from shamisa import ShamisaError
from shamisa.data import TableOptions, read_table


@pytest.fixture
def read(tmp_path):
    def read(title, words, **options):
        lines = [f"{number}.png,{word}" for number, word in enumerate(words * 6)]
        (tmp_path / "set.csv").write_text("\n".join([f"image,{title}", *lines]))
        return read_table(tmp_path / "set.csv", TableOptions(**options)).scores[: len(words)].tolist()

    return read


@pytest.mark.parametrize(
    ("title", "worst_first"),
    [
        ("rating", ["bad", "Good"]),
        ("label", ["REJECT", "maybe", "keep"]),
        ("my verdict", ["very bad", "bad", "poor", "fair", "good", "very good", "excellent"]),
        ("quality", ["low", "medium", "high"]),
        ("keep", ["no", "yes"]),
        ("is_bad", ["TRUE", "FALSE"]),
    ],
)
def test_words_keep_their_order(read, title, worst_first):
    scores = read(title, worst_first)
    assert scores == sorted(set(scores))


def test_yes_and_no_need_a_direction_under_any_other_title(read):
    with pytest.raises(ShamisaError, match="higher or lower"):
        read("blurry", ["yes", "no"])
    yes, no = read("blurry", ["yes", "no"], direction="lower")
    assert yes < no


@pytest.mark.parametrize("stranger", ["godo", "3", "yes"])
def test_a_cell_that_is_not_on_the_ladder_is_named(read, stranger):
    with pytest.raises(ShamisaError, match=f"row 4: 'label' is '{stranger}'"):
        read("label", ["good", "bad", stranger])


def test_words_cannot_be_turned_over(read):
    with pytest.raises(ShamisaError, match="say themselves"):
        read("label", ["good", "bad"], direction="lower")
