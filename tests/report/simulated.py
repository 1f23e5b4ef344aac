"""Seeded synthetic ledgers in the real schema, for tests and benchmarks."""

import hashlib
import json
import random
from contextlib import closing
from itertools import count, product

from terrarium.ledger.file import open_for_writing
from terrarium.stats.design import SequentialDesign

ENGINES = ("gepa", "autoresearch", "meta_harness")
BASELINES = ("zero_shot", "best_of_n", "refine")
NINE_OPTIMIZERS = (*BASELINES, *ENGINES, *(f"omni-{engine}" for engine in ENGINES))
NO_ENGINES = json.dumps({"versions": {}})
USD, TOKENS, SECONDS = 0.2, 9000, 7.5  # The cost of one call and its evaluation.


def simulate_sweep(
    directory, *, tasks=3, optimizers=NINE_OPTIMIZERS, seeds=2, evals=12, forks=False, order=0, **settings
):
    """Write a finished sweep. `order` changes only the row ids and the order in which runs finish."""
    directory.mkdir(parents=True, exist_ok=True)
    names = [f"task{index:03}" for index in range(tasks)] if isinstance(tasks, int) else tasks
    settings = {
        "model": {"provider": "simulated", "name": "simulated-model"},
        "budget": {"usd": round(USD * evals, 6), "tokens": None, "evals": None, "seconds": None},
        "prices": {"input": 3, "output": 15},
    } | settings
    with closing(open_for_writing(directory)) as db:
        db.execute("BEGIN")
        writer = LedgerWriter(db, evals, forks)
        for name, value in settings.items():
            writer.add("settings", name=name, json=json.dumps(value))
        sandbox = json.dumps({"backend": "bubblewrap", "image": None, "compiler": "g++ 12"})
        writer.add("launches", started="2027-01-01T00:00:00Z", config="{}", versions="{}", sandbox=sandbox)
        for name in names:
            db.execute("INSERT INTO tasks VALUES (?, 'v1', 'Pack more.', '.py', 0, 1, 1, 0)", [name])
        for name in optimizers:
            kind = "omni" if name.startswith("omni-") else "baseline" if name in BASELINES else "engine"
            writer.add(
                "optimizers", name=name, kind=kind, engine=name.removeprefix("omni-"), definition=NO_ENGINES
            )
        runs = list(product(names, optimizers, range(seeds)))
        random.Random(order).shuffle(runs)
        for run in runs:
            writer.add_run(*run)
        db.execute("COMMIT")
    return directory


def simulate_race(directory, tasks=24):
    """Write a sweep under `until=decided`, with a smaller budget whose ranks are the reverse."""
    simulate_sweep(directory, tasks=tasks, seeds=1, evals=4)
    names = dict.fromkeys(f"task{index:03}" for index in range(tasks))
    design = SequentialDesign.from_tasks(NINE_OPTIMIZERS, names, seeds=1, block=8, margin=25)
    edit_ledger(directory, "INSERT INTO designs VALUES (1, ?, 1, '')", json.dumps(design.to_dict()))
    copied = "task, optimizer, seed, status, stop_reason"
    smaller = f"INSERT INTO runs ({copied}, score, budget) SELECT {copied}, 1 - score, ? FROM runs"
    edit_ledger(directory, smaller, json.dumps({"usd": 2 * USD}))
    return directory


def edit_ledger(directory, statement, *values):
    with closing(open_for_writing(directory)) as db:
        db.execute(statement, values)


def make_spend_columns(steps, prefix=""):
    amounts = {
        "usd": round(steps * USD, 6),
        "tokens": steps * TOKENS,
        "evals": steps,
        "seconds": steps * SECONDS,
    }
    return {prefix + name: amount for name, amount in amounts.items()}


class LedgerWriter:
    def __init__(self, db, evals, forks):
        self.db, self.evals, self.forks, self.keys = db, evals, forks, count()

    def add(self, table, **row):
        statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return self.db.execute(statement, list(row.values())).lastrowid

    def add_document(self, value):
        text = json.dumps(value)
        statement = (
            "INSERT INTO documents (hash, json) VALUES (?, ?) ON CONFLICT DO UPDATE SET id = id RETURNING id"
        )
        return self.db.execute(statement, [hashlib.sha256(text.encode()).digest()[:16], text]).fetchone()[0]

    def add_run(self, task, optimizer, seed):
        rng = random.Random(f"{task} {optimizer} {seed}")
        floor = round(random.Random(task).uniform(0, 0.2), 4)
        best = self.add_document(make_program(task, floor)), floor
        run = self.add("runs", task=task, optimizer=optimizer, seed=seed)
        plan = [(optimizer, 1 if optimizer == "zero_shot" else self.evals)]
        if optimizer.startswith("omni-"):
            plan = [(engine, self.evals // 4) for engine in (*ENGINES, optimizer.removeprefix("omni-"))]
        history, start, leader = [best], best, None
        for position, (engine, steps) in enumerate(plan):
            start = best if position == 3 else start
            stage, best_history = self.add_stage(task, engine, seed, start, steps, rng)
            used = {"last_step": 2 * steps, "calls": steps, "proposals": steps, **make_spend_columns(steps)}
            scores = {"start_score": start[1], "answer": best_history[-1][0], "score": best_history[-1][1]}
            self.add("slices", run=run, position=position, stage=stage, **scores, **used)
            if position == 3:
                self.add_handoff(run, "omni", leader, engine, stage, len(history) - 1, best_history)
            if best_history[-1][1] > best[1]:
                leader = engine
            history += [best := max(best, entry, key=lambda pair: pair[1]) for entry in best_history[1:]]
        self.add_points(run, None, 0, history)
        if self.forks and optimizer in ENGINES:
            self.add_forks(run, (task, optimizer, seed), stage, history, rng)
        steps = len(history) - 1
        final_columns = {
            "status": "done",
            "stop_reason": "usd" if steps > 1 else "finished",
            "answer": best[0],
        }
        final_columns |= {"start_score": floor, "score": best[1], "selection_score": best[1]}
        final_columns |= {"calls": steps, "proposals": steps, **make_spend_columns(steps)}
        self.db.execute(
            f"UPDATE runs SET {' = ?, '.join(final_columns)} = ? WHERE id = ?", [*final_columns.values(), run]
        )

    def add_forks(self, run, name, main_stage, history, rng):
        (task, optimizer, seed), stall_limit = name, self.evals // 4
        plateau_index = next(
            (
                start_step
                for start_step in range(stall_limit, self.evals)
                if history[start_step] == history[start_step - stall_limit]
            ),
            None,
        )
        if plateau_index is None:
            return
        branches = [("stay", optimizer, main_stage, history[plateau_index:])]
        for engine in ENGINES:
            stage, best_history = self.add_stage(
                task, engine, seed, history[plateau_index], self.evals - plateau_index, rng
            )
            branches.append(
                ("restart" if engine == optimizer else "continuation", engine, stage, best_history)
            )
        for kind, engine, stage, best_history in branches:
            self.add_points(
                run,
                self.add_handoff(run, kind, optimizer, engine, stage, plateau_index, best_history),
                plateau_index,
                best_history,
            )

    def add_stage(self, task, engine, seed, start, steps, rng):
        """Return the stage, and its best (candidate, score) at the start and after each step."""
        stage = self.add(
            "stages", key=b"%d" % next(self.keys), task=task, kind="search", engine=engine, seed=seed,
            start=start[0], budget="{}", status="done", stop_reason="usd",
        )  # fmt: skip
        skill = {"zero_shot": -0.1, "best_of_n": -0.15, "refine": -0.05}.get(engine, 0.05)
        ceiling = random.Random(task).uniform(0.3, 0.8) + random.Random(task + engine).gauss(skill, 0.1)
        ceiling, best_history = min(1, ceiling + rng.gauss(0, 0.05)), [start]
        for step in range(1, steps + 1):
            parent, cumulative = best_history[-1]
            score = round(
                max(0, cumulative + max(ceiling - cumulative, 0) * rng.uniform(-0.7, 0.5) - 0.02), 4
            )
            failed, text = rng.random() < 0.1, make_program(task, score)
            candidate = self.add_document(text)
            message = self.add_document(
                {"role": "user", "content": f"Improve this.\n{make_program(task, cumulative)}"}
            )
            prompt = self.db.execute(
                "INSERT INTO prompts VALUES (NULL, 0, ?) ON CONFLICT DO UPDATE SET id = id RETURNING id",
                [message],
            ).fetchone()[0]
            reply = {"message": {"role": "assistant", "content": f"```\n{text}```"}, "finish_reason": "stop"}
            timing = {"stage": stage, "seconds": step * SECONDS}
            self.add(
                "calls", **timing, step=2 * step - 1, key=b"%d" % step, caller="engine", state="done",
                prompt=prompt, parameters=message, reply=self.add_document({"choices": [reply]}),
                picousd=round(USD * 1e12), input_tokens=TOKENS - 1000, output_tokens=1000,
            )  # fmt: skip
            info = (
                {"failed": True, "error": "It timed out."} if failed else {"feedback": f"Packed {score:.1%}."}
            )
            self.add(
                "evaluations", **timing, step=2 * step, launch=1, candidate=candidate, example="",
                state="failed" if failed else "scored", score=0 if failed else score, occurrence=step,
                info=self.add_document(info), duration=0.1, reusable=0,
            )  # fmt: skip
            self.db.execute("INSERT OR IGNORE INTO parents VALUES (?, ?, ?)", [stage, candidate, parent])
            best_history.append((candidate, score) if score > cumulative and not failed else best_history[-1])
        return stage, best_history

    def add_handoff(self, run, kind, source, engine, stage, start_step, best_history):
        first = next((step for step, pair in enumerate(best_history) if pair != best_history[0]), None)
        return self.add(
            "handoffs", run=run, kind=kind, from_engine=source, to_engine=engine, stage=stage,
            plateau_score=best_history[0][1], final_score=best_history[-1][1],
            **make_spend_columns(start_step, "plateau_"),
            **(make_spend_columns(first, "first_gain_") if first else {}),
        )  # fmt: skip

    def add_points(self, run, fork, start_step, best_history):
        for step, (_, score) in enumerate(best_history):
            if step in (0, len(best_history) - 1) or best_history[step - 1][1] != score:
                self.add("points", run=run, fork=fork, score=score, **make_spend_columns(start_step + step))


def make_program(task, score):
    return (
        f"# {task}\ndef priority(item, room):\n    if item.size > room:\n        return 0\n"
        f"    weight = {score}\n    return item.value / item.size**weight\n"
    )
