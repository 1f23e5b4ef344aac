from hypothesis import given, settings
from hypothesis import strategies as st

from terrarium.toolkit.search.text import elide_evenly, elide_middle, format_excerpt, format_fields


def test_a_cut_is_visible_and_keeps_both_ends():
    text = elide_middle(f"start{'x' * 1000}end", 30)
    assert text.startswith("start") and text.endswith("end")
    assert "[... 978 characters cut ...]" in text


def test_length_unused_by_short_texts_goes_to_long_ones():
    assert elide_evenly(["a" * 90, "b" * 10], 100) == ["a" * 90, "b" * 10]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5000), max_size=50), st.integers(0, 5000))
def test_an_excerpt_fits_max_length(lengths, max_length):
    text = format_excerpt(["X" * length for length in lengths], max_length)
    assert text.count("X") <= max_length
    if sum(lengths) <= max_length:
        assert text.count("X") == sum(lengths)
    else:
        assert "cut ...]" in text


def test_excess_results_are_omitted_rather_than_truncated():
    text = format_excerpt([f"result {number} {'x' * 90}" for number in range(100)], 1000)
    assert f"result 8 {'x' * 90}" in text
    assert text.endswith("[... 90 more results cut ...]")


def test_text_is_not_escaped():
    fields = {"error": 'line "1"\nline 2\n', "cases": [1, "é"]}
    assert format_fields(fields) == 'error:\nline "1"\nline 2\ncases: [1, "é"]'
