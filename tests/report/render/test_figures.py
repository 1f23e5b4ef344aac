import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from terrarium import UsageError, load
from terrarium.report.analysis import curves
from terrarium.report.render.figures import FIGURES
from tests.report.simulated import NINE_OPTIMIZERS, edit_ledger, simulate_race, simulate_sweep
from tests.support.pages import OLD_STUDY

RACE_FIGURES = {"race", "ranks"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return load(simulate_sweep(tmp_path_factory.mktemp("sweep"), tasks=["p10", "p2", "p1"], forks=True))


@pytest.fixture(scope="module")
def published_study():
    return load(OLD_STUDY)


@pytest.fixture(scope="module")
def sequential_study(tmp_path_factory):
    return load(simulate_race(tmp_path_factory.mktemp("race")))


def get_labelled_lines(axes):
    return [line for line in axes.lines if not line.get_label().startswith("_")]


def extract_texts(figure):
    texts = [text.get_text() for text in figure.findobj(Text)]
    return {*texts, *" ".join(texts).split()}


def test_curves_end_at_the_leaderboards_means(study):
    (axes,) = study.figure("plateau", against="usd").axes
    ends = sorted((line.get_ydata()[-1] for line in get_labelled_lines(axes)), reverse=True)
    assert ends == pytest.approx(list(study.leaderboard["mean"]))


def test_a_tasks_panel_has_that_tasks_scores(study):
    for axes in study.figure("plateau-tasks", against="tokens").axes:
        scores = study.scores[study.scores["task"] == axes.get_title("left")].set_index("optimizer")["score"]
        assert {line.get_label(): line.get_ydata()[-1] for line in get_labelled_lines(axes)} == pytest.approx(
            dict(scores)
        )


@pytest.mark.parametrize(
    ("curve", "ends", "proposals", "step"),
    [
        ([np.nan, 10, 50, 106, 110, 110], [5], [5], 3),
        ([10, 20, 30, 40], [3], [3], None),
        ([5, 5], [1], [9], None),
        # One proposal with no gain, at the very end.
        ([0, 1, 2, 3, 4, 5, 6, 7, 7], [8], [8], None),
        # The mean is flat only because most runs have ended.
        ([0, 5, 9, 9, 9, 9], [2, 2, 5], [2, 2, 5], None),
        ([0, 5, 9, 9, 9, 9], [2, 5, 5], [2, 5, 5], 2),
        ([0, 5, 9, 9, 9, 9], [2, 5], [2, 5], None),
        # One proposal each, of which only the cheapest gained.
        ([0, 9, 9, 9, 9, 9], [1, 5, 5], [1, 1, 1], None),
    ],
)
def test_plateau_requires_the_gain_and_a_majority_of_continuing_runs(curve, ends, proposals, step):
    assert curves.find_plateau_step(np.arange(len(curve)), *map(np.array, (curve, ends, proposals))) == step


@pytest.mark.parametrize("name", ["plateau", "targets"])
@pytest.mark.parametrize("resource", ["tokens", "evals", "seconds"])
def test_a_curve_ends_with_its_runs_and_zero_shot_has_no_plateau(published_study, name, resource):
    (axes,) = published_study.figure(name, against=resource).axes
    ends = {line.get_label(): line.get_xdata()[-1] for line in get_labelled_lines(axes)}
    assert ends == pytest.approx(dict(published_study.runs.groupby("optimizer")[resource].max()))
    # Most of refine's runs had ended, in seconds, by the time that its slowest made the last large gain.
    for optimizer, marked in (("zero_shot", False), ("refine", resource != "seconds")):
        (axes,) = published_study.figure(name, against=resource, optimizers=optimizer).axes
        assert any(line.get_marker() == "*" and line.get_markevery() for line in axes.lines) == marked


def test_bands_show_for_a_few_optimizers_or_on_request(study):
    def count_bands(**options):
        (axes,) = study.figure("plateau", against="usd", **options).axes
        return sum(band.get_facecolor()[0][3] > 0 for band in axes.collections)

    assert [count_bands(), count_bands(bands=True), count_bands(optimizers=NINE_OPTIMIZERS[:3])] == [0, 9, 3]


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_is_legible_in_a_column_with_the_callers_names(published_study, sequential_study, name):
    options = {"labels": {"gepa": "Ours"}, "title": "A title"}
    chart = (sequential_study if name in RACE_FIGURES else published_study).figure(
        name, figsize=(3.3, 4), **options
    )
    assert tuple(chart.get_size_inches()) == (3.3, 4)
    pdf = chart.render("pdf")
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    drawn = chart.get_tightbbox()
    assert min(drawn.x0, drawn.y0, 3.3 - drawn.x1, 4 - drawn.y1) > -0.01
    assert min(text.get_size() for text in chart.findobj(Text) if text.get_text()) >= 6
    assert "A title" in extract_texts(chart)
    assert "Ours" in extract_texts(chart)
    assert "gepa" not in extract_texts(chart)


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_draws_the_chosen_optimizers_on_the_callers_axes(study, sequential_study, name):
    study = sequential_study if name in RACE_FIGURES else study
    figure = Figure((7, 4), layout="constrained")
    target_axes, other = figure.subplots(1, 2)
    options = {"tasks": "p2"} if name == "plateau-tasks" else {}
    assert study.figure(name, ax=target_axes, optimizers=["gepa"], title="Left", **options) is figure
    assert target_axes.has_data()
    assert not other.has_data()
    assert "Left" in target_axes.get_title("left")
    assert "gepa" in " ".join(extract_texts(figure))
    assert not {"refine", "omni-gepa"} & extract_texts(figure)


def test_a_pdf_is_the_same_in_every_process(tmp_path):
    (tmp_path / "scores.csv").write_text("task,optimizer,seed,score\nt,a,0,60\nt,b,0,40\n")
    program = "import sys, terrarium; terrarium.load(sys.argv[1]).write(sys.argv[2])"
    subprocess.run([sys.executable, "-c", program, tmp_path / "scores.csv", tmp_path / "one"], check=True)
    load(tmp_path / "scores.csv").write(tmp_path / "two")
    one, two = ((tmp_path / out / "figures/leaderboard.pdf").read_bytes() for out in ("one", "two"))
    assert one == two
    assert b"/MediaBox [ 0 0 237.6 " in one
    assert b"CreationDate" not in one


def test_an_engine_keeps_its_colour_and_shares_it_only_with_its_omni(study, load_scores):
    names = [*NINE_OPTIMIZERS, *(f"outside{index}" for index in range(6))]
    styles = load_scores({name: [1] for name in names}).styles
    assert styles["gepa"] == study.styles["gepa"]
    assert styles["omni-gepa"].colour == styles["gepa"].colour
    assert len({style.colour for style in styles.values()}) == 12
    assert len(set(styles.values())) == 15


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE tasks SET low = NULL, high = NULL",
        "UPDATE runs SET status = IIF(id % 3, 'done', 'interrupted') WHERE task = 'b'",
        "DELETE FROM points",
    ],
)
def test_figures_handle_edge_case_sweeps_and_render_names_as_text(tmp_path, change):
    name = "$\\frac$ <b>&\x07\u6f22"
    directory = simulate_sweep(
        tmp_path, tasks=[name, "b"], optimizers=["gepa", "omni-gepa", f"_{name}"], forks=True
    )
    edit_ledger(directory, change)
    drawn = {file: ElementTree.fromstring(chart.render("svg")) for file, chart in load(directory).figures()}
    assert set(FIGURES) - set(drawn) <= {"targets", *RACE_FIGURES}
    for file in ("leaderboard", "plateau"):
        assert "$\\frac$ <b>&" in "".join(drawn[file].itertext())


def test_csv_scores_give_the_figures_that_need_no_spend(load_scores):
    assert [name for name, _ in load_scores({"a": [1, 2], "b": [2, 3]}).figures()] == [
        "leaderboard",
        "scores",
    ]


def test_invalid_figure_options_are_reported(study):
    for name, options, cause in [
        ("pie", {}, "choose from leaderboard"),
        ("plateau", {"against": "euros"}, "choose from usd"),
        ("plateau-tasks", {"tasks": ["p3"]}, "'p3' is not among"),
        ("plateau", {"size": 3}, "no option 'size': expected one of optimizers"),
        ("leaderboard", {"optimizers": ["gpea"]}, "'gpea' is not ranked"),
        ("leaderboard", {"optimizers": []}, "optimizers is empty"),
        ("leaderboard", {"labels": {"gpea": "GEPA"}}, "labels has 'gpea'"),
        ("leaderboard", {"labels": ["GEPA"]}, "expected a mapping"),
        ("leaderboard", {"figsize": (3, -1)}, "expected a width"),
        ("leaderboard", {"figsize": "wide"}, "expected a width"),
        ("plateau", {"figsize": (3.3, 0.8)}, "is too small"),
        ("breakthroughs", {"figsize": (3.3, 1.5)}, "more height"),
        ("plateau", {"ax": Figure()}, "expected matplotlib axes"),
        ("plateau-tasks", {"ax": Figure().subplots()}, "needs 3 axes"),
        ("plateau", {"ax": Figure().subplots(), "figsize": 3}, "not both"),
    ]:
        with pytest.raises(UsageError, match=cause):
            study.figure(name, **options)
