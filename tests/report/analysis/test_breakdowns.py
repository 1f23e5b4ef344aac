import pytest

from terrarium import UsageError, load


def write_csv(file, *lines):
    file.write_text("\n".join(lines))
    return file


def test_the_best_of_k_short_runs_is_compared_with_one_long_run(tmp_path):
    points = [(0, 0.5, 10), (0, 1, 50), (1, 0.5, 40), (1, 1, 50), (2, 0.3, 70), (2, 1, 80)]
    rows = [f"t,a,{seed},{usd},{score},0,100" for seed, usd, score in points]
    file = write_csv(tmp_path / "curves.csv", "task,optimizer,seed,usd,score,low,high", *rows)
    table = load(file, budget={"usd": 1}).restarts
    assert table["k"].tolist() == [2, 3]
    assert table["one_run"].tolist() == [60, 60]
    assert table["best_of_k"].tolist() == pytest.approx([(40 + 70 + 70) / 3, 70])


def test_categories_have_one_row_and_survive_runs_csv(tmp_path):
    rows = ["p,a,0,10,math", "q,a,0,30,math", "r,a,0,90,", "p,b,0,40,math", "q,b,0,60,math", "r,b,0,0,"]
    study = load(write_csv(tmp_path / "given.csv", "task,optimizer,seed,score,Category", *rows))
    study.write(tmp_path / "report", quick=True)
    for source in (study, load(tmp_path / "report/runs.csv")):
        assert source.table("categories").rows == [
            ["math", "2", "20.0", "50.0"],
            ["(none)", "1", "90.0", "0.0"],
        ]
    assert "By category" in (tmp_path / "report/report.html").read_text()


def test_references_are_compared_on_common_tasks_and_change_no_test(tmp_path):
    rows = [
        f"frontier_cs/{task},{name},0,{score + task}"
        for task in range(3)
        for name, score in (("a", 50), ("b", 40))
    ]
    scores = write_csv(tmp_path / "given.csv", "task,optimizer,seed,score", *rows)
    official = write_csv(tmp_path / "opus.csv", "problem_id,score,provenance", "0,60,x", "2,62,x", "9,0,x")
    named = write_csv(tmp_path / "named.csv", "task,name,score", "frontier_cs/1,human,99")
    study = load(scores, references=[official, named])
    assert study.table("references").rows == [
        ["opus", "2", "61.0", "51.0", "41.0"],
        ["human", "1", "99.0", "51.0", "41.0"],
    ]
    assert study.comparisons.equals(load(scores).comparisons)
    assert study.verdict == load(scores).verdict
    with pytest.raises(UsageError, match="no score on a task of this report"):
        load(scores, references=write_csv(tmp_path / "other.csv", "task,score", "x,1"))


def test_a_batch_result_file_gives_one_reference_per_model(tmp_path):
    scores = write_csv(tmp_path / "given.csv", "task,optimizer,seed,score", "7,a,0,50")
    solutions = ["7/m4.1.cpp,7,10", "7/m4.1_1.cpp,7,30", "7/other.cpp,7,80"]
    study = load(scores, references=write_csv(tmp_path / "results.csv", "solution,problem,score", *solutions))
    assert study.table("references").rows == [["m4.1", "1", "20.0", "50.0"], ["other", "1", "80.0", "50.0"]]
    assert "averaged in the references m4.1." in " ".join(study.notes)


def test_a_glob_pattern_selects_references(tmp_path):
    scores = write_csv(tmp_path / "given.csv", "task,optimizer,seed,score", "7,a,0,50")
    for name in ("x-new", "y-new", "z-old"):
        write_csv(tmp_path / f"{name}.csv", "task,score", "7,60")
    study = load(scores, references=tmp_path / "*-new.csv")
    assert list(study.reference_means["reference"]) == ["x-new", "y-new"]
    with pytest.raises(UsageError, match="matches no CSV file"):
        load(scores, references=tmp_path / "*-absent.csv")
