import pytest

from terrarium import UsageError
from terrarium.task.prompt.numbers import normalize_numbers


def normalize_column(*texts):
    return normalize_numbers([(f"line {line}", text) for line, text in enumerate(texts, 1)])


@pytest.mark.parametrize(
    ("texts", "plain"),
    [
        (["3.142", "070", "1/3", "\N{MINUS SIGN}1.2E+01"], ["3.142", "070", "1/3", "-1.2E+01"]),
        (["($1,200.50)", "3-"], ["-1200.50", "-3"]),
        (["12,000", "$2.50"], ["12000", "2.50"]),
        (["12,000", "1,000,000"], ["12000", "1000000"]),
        (["12.000", "2,5", "1\N{NO-BREAK SPACE}250,50 €"], ["12000", "2.5", "1250.50"]),
        (["12,000", "0,125"], ["12.000", "0.125"]),
    ],
)
def test_the_decimal_mark_is_inferred_from_the_column(texts, plain):
    assert normalize_column(*texts) == plain


@pytest.mark.parametrize("texts", [["7", "12,000"], ["0.5", "12.000", "0,5"]])
def test_an_ambiguous_number_is_refused(texts):
    with pytest.raises(UsageError, match=r"line 2: .* is ambiguous"):
        normalize_column(*texts)
