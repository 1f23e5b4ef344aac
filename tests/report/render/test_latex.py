import re

from terrarium.report.render.sheet import Sheet


def find_bold_values(text):
    return re.findall(r"\\textbf\{(.*?)\}", text)


def test_the_leaderboard_has_its_interval_and_the_best_in_bold(load_scores):
    study = load_scores({"a": [[60, 62], [40, 42]], "b": [[70, 72], [20, 22]]})
    text = study.table("leaderboard", labels={"a": "Ours & co"}).to_latex()
    assert r"Ours \& co & \textbf{51.0} & 48.0 to 54.0 & \textbf{1.50} & \textbf{1.0} \\" in text
    assert r"b & 46.0 & 43.0 to 49.0 & \textbf{1.50} & \textbf{1.0} \\" in text
    assert find_bold_values(study.table("leaderboard").only(["Optimizer", "IQM"]).to_latex()) == ["51.0"]
    assert find_bold_values(study.table("scores").to_latex()) == ["71.0", "41.0"]


def test_a_lead_that_rounding_hides_is_not_a_tie(load_scores):
    sheet = (
        load_scores({"a": [50.04], "b": [50.01], "c": [10]}).table("leaderboard").only(["Optimizer", "Mean"])
    )
    assert find_bold_values(sheet.to_latex()) == ["50.0"]


def test_large_table_is_split_without_losing_or_duplicating_values():
    rows = [[f"task{y}", *(f"{y}.{x:02}" for x in range(30))] for y in range(100)]
    sheet = Sheet(["Task", *(f"engine{x}" for x in range(30))], rows)
    parts, cells = sheet.to_latex().split(r"\par"), []
    for part in parts:
        head, *body = (line.removesuffix(r" \\").split(" & ") for line in part.splitlines() if " & " in line)
        assert len(head) <= 13
        assert len(body) <= 48
        cells += [(row[0], *pair) for row in body for pair in zip(head[1:], row[1:], strict=True)]
    assert sorted(cells) == sorted(
        (f"task{y}", f"engine{x}", f"{y}.{x:02}") for y in range(100) for x in range(30)
    )
    assert sheet.to_latex(width=3.3).count(r"\par") > len(parts)


def test_minus_signs_use_math_mode_and_hyphens_are_unchanged():
    assert r"run-1 & $-$5.2 to 1e-05 \\" in Sheet(["Name", "Gain"], [["run-1", "-5.2 to 1e-05"]]).to_latex()
