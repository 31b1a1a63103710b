"""Scoring and reporting a large run, as `dvc repro` does them, and the quick commands after it.

The ledger is synthetic: the real arms' searches on one question, given other texts for each
question. Every text is different and has 150 tokens, and about half of the answers are right.
"""

import os
import shutil
import subprocess
import time
import uuid
from array import array
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import replace
from io import StringIO
from pathlib import Path
from random import Random

import psutil
import pytest
from scripted import ScriptedEngine
from tiny_models import save_checkpoint
from workspaces import FROZEN, RESULTS, Workspace, environment, write_questions

from tallybench.files import hash_file
from tallybench.project.setup import create_workspace
from tallybench.store.formats import read_record, write_record
from tallybench.store.searches import write_searches
from tallybench.store.tables import read_table
from tallybench.types import Call

QUESTIONS, TOKENS = {"small": 132, "large": 1319, "preset": 1319}, 150
PRESET = {"repeats": 3, "arms": {"sc": {"samples": 310}}}  # as many calls as `gsm8k` makes
ARMS = {  # about 400 distinct calls a question
    "greedy": {},
    "sc": {"samples": 254},
    "stepback": {"controls": ["random", "last", "first"]},
    "rstar": {"rollouts": 32},
}
STEP = "After that the shop has {} + {} = {} boxes of {} left in the store room.\n"
ENDINGS = ["The answer is {}."] * 17 + ["So it has **{}** boxes.", "\\boxed{{{}}}", "#### {}"]


def _text(rng, gold, ease):
    steps = (STEP.format(*rng.choices(range(2, 400), k=4)) for _ in range(6))
    answer = gold if rng.random() < ease else gold + int(rng.paretovariate(0.7))
    return "".join(steps) + rng.choice(ENDINGS).format(answer)


def _searches(pattern, golds):
    rng = Random(0)
    noise = array("f", [rng.expovariate(3) for _ in range(100_000)])
    ids = array("i", rng.choices(range(49152), k=100_000))
    logprobs, offsets = array("f", [-n for n in noise]), array("i", range(0, 3 * TOKENS, 3))
    for question, gold in golds.items():
        ease, made = rng.betavariate(0.7, 0.7), {}
        for call in {c.key: c for search in pattern for c in search.calls}.values():
            at = slice(start := rng.randrange(len(ids) - TOKENS), start + TOKENS)
            arrays = {"tokens": ids[at], "logprobs": logprobs[at], "surprisal": noise[at]}
            arrays["tokens"][0] = len(made)  # no two start alike
            fields = {"text": _text(rng, int(gold.value), ease), "request_id": uuid.uuid4().hex}
            made[call.key] = replace(
                call.completion, output_tokens=TOKENS, offsets=offsets, **fields, **arrays
            )
        yield [
            replace(
                search,
                question=question,
                trace=[
                    replace(e, completion=made[e.key]) if isinstance(e, Call) else e
                    for e in search.trace
                ],
            )
            for search in pattern
        ]


def _build(questions, repeats=1, arms=None):
    workspace = Workspace(pytest.MonkeyPatch())
    write_questions(questions)
    workspace.set(model={"name": str(save_checkpoint(Path("model"))), "revision": None})
    workspace.set(repeats=repeats, arms=ARMS | (arms or {}))
    workspace.set(data={"name": "file", "path": "questions.jsonl", "size": 1})
    workspace.generate(ScriptedEngine())
    pattern, generation = workspace.searches(), read_record(RESULTS.generation)
    segments = read_table(RESULTS.segments).drop("question").to_dicts()
    workspace.set(data={"size": None})
    workspace.freeze()
    write_searches(RESULTS, _searches(pattern, FROZEN.read_gold()), lambda _: segments)
    generation["inputs"][FROZEN.questions.name] = hash_file(FROZEN.questions)
    generation["settled"]["questions"] = questions
    write_record(RESULTS.generation, generation)
    return len({call.key for search in pattern for call in search.calls})


def _timed(*command):
    """Seconds, and the most memory that it and its children held at once."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as process:
        while True:
            with suppress(psutil.TimeoutExpired):
                if process.wait(0.5):
                    raise RuntimeError(f"{command} failed")
                return time.perf_counter() - started, peak
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(p.memory_info().rss for p in (process, *process.children(True)))
                )


def _opening():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        return "not opened: no Chromium"
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        started = time.perf_counter()
        tab.goto(Path("results/report.html").resolve().as_uri())
        tab.wait_for_selector(".question")
        return f"opens in {time.perf_counter() - started:.1f} s"


def _time_all():
    # In a real run, generating has already made Prefect's database.
    start = "from tallybench.pipeline.orchestration import *\n"
    start += "from tallybench.settings import *\n"
    _timed("python", "-c", start + "Orchestrator(load_settings()).wait()")
    os.sync()
    for stage in ("flows/score.py", "stages/report.py", "stages/track.py"):
        seconds, peak = _timed("python", stage)
        yield Path(stage).stem, f"{seconds:.1f} s; peak {peak / 1e9:.2f} GB"
    yield "report.html", f"{Path('results/report.html').stat().st_size / 1e6:.1f} MB; {_opening()}"
    for arguments in (["--help"], ["show"], ["audit", "sc"]):
        yield arguments[0], f"{_timed('tallybench', *arguments)[0]:.2f} s"


def measure(options, scratch):
    for size in options.sizes:
        create_workspace(folder := scratch / size)
        with chdir(folder):
            with redirect_stdout(StringIO()):
                calls = _build(QUESTIONS[size], **(PRESET if size == "preset" else {}))
            load = f"{QUESTIONS[size]:,} × {calls} calls"
            for name, result in _time_all():
                yield load, name, result
