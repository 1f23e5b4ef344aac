"""A real sweep of every optimizer kind, on a scripted model whose replies contain markup injection."""

import json

from tests.support.endpoint import ScriptedReply, make_block

HOSTILE = (
    '</script><script>window.broken = 1</script><img src=x onerror="window.broken = 1"><!--'
    "</textarea>{{ 7 * 7 }} ${window.broken = 1} &amp;"
)

EVALUATOR = """
def evaluate(candidate, example):
    number = int(candidate.split()[0])
    if number % 7 == 3:
        raise ValueError(candidate)
    return number, {"echo": candidate, "__proto__": example["id"]}
"""

OPTIMIZERS = ["gepa", "autoresearch", "meta_harness", "omni-gepa", "race", "ballot", "crash", "mute"]


def generate_reply(request):
    if request.get("tools") and not any(message["role"] == "tool" for message in request["messages"]):
        return ScriptedReply(None, tool_calls=[("run", {"command": f"echo '{HOSTILE}'"})])
    return make_block(f"{request['seed'] % 90 + 1} apples\nunchanged\n{HOSTILE}")


def run_sweep(lab):
    lab.endpoint.script = generate_reply
    splits = {name: f"{name}.jsonl" for name in ("train", "val", "test")}
    files = {
        file: "".join(json.dumps({"id": f"{name}{n}"}) + "\n" for n in range(2))
        for name, file in splits.items()
    }
    lab.write_task(evaluator=EVALUATOR, seed="0 apples\nunchanged", files=files, objective=HOSTILE, **splits)
    lab.write_engine("crash", f"server.evaluate('8 apples')\nraise RuntimeError({HOSTILE!r})", baseline=True)
    lab.write_engine("mute", "server.complete('hello')", baseline=True)
    vote = "+compositions.ballot={vote:[refine,best_of_n]}"
    optimizers = f"optimizers=[{','.join(OPTIMIZERS)}]"
    lab.run_sweep(optimizers, vote, "budget.evals=72", "continuations=true", "report=full", status=1)
