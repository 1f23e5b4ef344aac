import pytest

from terrarium import UsageError

YAML = "objective: Win.\nevaluator: evaluate.py\n"


def test_sibling_modules_with_the_same_name_are_isolated(load_task):
    code = "import helper\ndef evaluate(candidate):\n    import late\n"
    code += "    return helper.N + late.N + int(open('n').read())\n"
    specs = [
        load_task(
            YAML, {"evaluate.py": code, "helper.py": f"N = {n}", "late.py": f"N = {n}", "n": str(n)}, f"t{n}"
        )
        for n in (1, 10)
    ]
    assert [spec.evaluator("", None) for spec in specs * 2] == [3, 30, 3, 30]


def test_example_keys_are_case_insensitive(load_task):
    code = "def evaluate(candidate, example):\n    return int(example['size']) + int(example.get('size'))\n"
    spec = load_task(YAML + "train: t.csv\n", {"evaluate.py": code, "t.csv": "Size\n4\n"})
    assert spec.evaluator("", spec.train[0]) == 8


def test_what_an_evaluator_writes_beside_itself_does_not_change_the_task(load_task):
    code = "def evaluate(candidate):\n    return open(__file__ + '.txt', 'a').write('x')\n"
    spec = load_task(YAML, {"evaluate.py": code})
    assert spec.evaluator("", None) == 1
    assert load_task(YAML).version == spec.version


@pytest.mark.parametrize(
    ("code", "keys", "message"),
    [
        ("\nimport not_installed\n", "", "line 2: failed to load: ModuleNotFoundError"),
        ("def evaluate(:", "", "SyntaxError"),
        ("async def evaluate(candidate): ...", "", "must define a plain function"),
        ("def evaluate(candidate, example): ...", "", r"needs evaluate\(candidate\)"),
        ("def evaluate(candidate): ...", "train: t.csv", r"needs evaluate\(candidate, example\)"),
    ],
)
def test_a_broken_evaluator_is_refused_before_any_evaluation(load_task, code, keys, message):
    spec = load_task(YAML + keys, {"evaluate.py": code, "t.csv": "a\n1\n"})
    with pytest.raises(UsageError, match=f"evaluate.py.*{message}"):
        spec.evaluator.prepare()
