import io
import re

import pytest
from rich.console import Console

from terrarium import load
from tests.support.pages import OLD_STUDY


def render_summary(study, width=80, height=24):
    console = Console(file=io.StringIO(), width=width, height=height, force_terminal=True, color_system=None)
    study.show(console)
    return console.file.getvalue()


@pytest.mark.parametrize(("width", "height"), [(80, 24), (60, 24), (100, 30), (120, 45), (200, 70)])
def test_summary_fits_the_screen_and_counts_omissions(load_scores, width, height):
    many = load_scores({f"{'long-' * (n % 8)}{n}": [[n, n + 2], [n + 5, n]] for n in range(40)})
    for study in (load(OLD_STUDY), many):
        text = render_summary(study, width, height)
        lines, joined = text.splitlines(), " ".join(text.split())
        assert len(lines) <= height - 3
        assert study.verdict.headline in text
        assert study.spend_summary in joined
        for note in study.notes:
            assert note in joined or "more note" in joined
        assert (study.verdict.sentences[0] in joined) != ("the verdict's reasons" in joined)
        rows = sum(bool(re.search(r"\d to \d", line)) for line in lines)
        omitted_count = len(study.leaderboard) - rows
        assert rows >= 5
        assert omitted_count == 0 or f"has {omitted_count} more optimizer" in joined


def test_a_tall_screen_also_gets_the_smaller_tables():
    study = load(OLD_STUDY)
    assert "Standalone" not in render_summary(study)
    assert all(part in render_summary(study, height=70) for part in ("Standalone", "job_queue", "zero_shot"))


def test_interval_that_spans_the_scale_is_omitted(load_scores):
    assert "95% over" not in render_summary(load_scores({"a": [20, 80], "b": [30, 75]}))
    text = render_summary(load_scores({"a": [20, 80], "b": [50, 51]}))
    assert "44.15 to 56.85" in text
    assert "to 100.0" not in text
