"""Real processes that are killed, run out of disk or share a cache. Nothing may be lost."""

import asyncio
import json
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import psutil
import pytest
from dvc.repo import Repo
from scripted import ScriptedEngine
from scripted_server import ScriptedServer, Serving
from workspaces import FROZEN, RESULTS, command, environment, tallybench, write_questions

from tallybench import dvc_lock
from tallybench.calls.claims import Claims
from tallybench.store.run import RunFolder
from tallybench.types import TallyError

KILLS = int(os.environ.get("TALLYBENCH_TEST_KILLS", 4))
AT_ONCE = 4


@pytest.fixture
def server(workspace):
    server = ScriptedServer()
    with Serving(server.app()) as url:
        workspace.set(
            engine={"kind": "server", "url": url, "batch": AT_ONCE}, model={"served_as": "model"}
        )
        yield server


def figures(summary):
    return [
        (row["arm"], row["budget"], row["accuracy"], row["total_tokens"]) for row in summary["rows"]
    ]


def stored_calls():
    with closing(sqlite3.connect(".tallybench/calls.sqlite")) as db:
        return db.execute("SELECT count(*) FROM calls").fetchone()[0]


def marked(mark):
    """The live processes that inherited our mark."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.cmdline()] * (process.environ().get("TEST_MARK") == mark)
    return found


def kill_a_run(how, whole_group, has_come, delay):
    """Signals `dvc repro` a while after a moment has come. True if it was still running."""
    mark = uuid.uuid4().hex
    env, log = environment() | {"TEST_MARK": mark}, Path("../dvc.log")
    with (
        log.open("w") as output,
        subprocess.Popen(
            ["dvc", "repro"], env=env, stdout=output, stderr=output, process_group=0
        ) as dvc,
    ):
        while dvc.poll() is None and not has_come():
            time.sleep(0.005)
        time.sleep(delay)
        assert dvc.poll() in (None, 0), log.read_text()
        if landed := dvc.returncode is None:
            (os.killpg if whole_group else os.kill)(dvc.pid, how)
    deadline = time.monotonic() + 30
    while marked(mark) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not marked(mark)
    return landed


@pytest.mark.slow
def test_killed_at_random_moments(workspace, server):
    write_questions(2 * KILLS)
    workspace.set(state="reference")
    needed = workspace.generate()
    expected = figures(workspace.score())
    workspace.set(state=".tallybench")
    shutil.rmtree("results")
    server.bodies.clear()
    server.fault = lambda *_: asyncio.sleep(0.01)

    rng = Random(0)
    for number in range(KILLS):
        how = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)[number % 3]
        whole_group = how == signal.SIGINT or rng.random() < 0.5  # a terminal signals the group
        goal = len(server.bodies) + rng.randrange(1, 60)
        if number >= 0.75 * KILLS:  # while scoring, tracking or reporting
            kill_a_run(how, whole_group, RESULTS.generation.exists, rng.uniform(0, 20))
        elif number % 4:  # while generating
            assert kill_a_run(how, whole_group, lambda n=goal: len(server.bodies) >= n, 0)
            assert not RESULTS.generation.exists()
        else:  # while starting
            assert kill_a_run(how, whole_group, lambda: True, rng.uniform(0, 8))

    command("dvc", "repro")
    assert figures(tallybench("show", "--json")) == expected
    assert stored_calls() == needed
    asked = Counter(json.dumps(body) for body in server.bodies)
    assert asked.total() - len(asked) <= 3 * AT_ONCE * KILLS  # in flight, or awaiting one commit
    print(f"{asked.total() - len(asked)} of {needed} calls were asked for again")
    assert not list(Path().rglob("*.part"))


def test_a_full_disk_stops_the_run_and_loses_no_stored_call(workspace, server):
    workspace.freeze()
    script = "from workspaces import *; import pytest; from tallybench.errors import reported\n"
    script += "with reported(): Workspace(pytest.MonkeyPatch()).generate()"

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), os.pathsep)
        said = command(sys.executable, "-c", script, status=1, preexec_fn=fill_up)
    assert "Traceback" not in said
    assert "disk has room" in said or "File too large" in said
    assert not RESULTS.calls.exists()
    kept = stored_calls()
    assert workspace.generate() + kept == stored_calls() > kept > 0


def test_two_runs_at_once_share_one_cache(workspace, server, tmp_path, monkeypatch):
    server.fault = lambda *_: asyncio.sleep(0.1)
    workspace.set(arms={"sc": {"samples": 20}})
    workspace.freeze()
    monkeypatch.setenv("DVC_ROOT", str(Path.cwd()))  # as `dvc exp run --queue` sets it
    copies = [
        shutil.copytree(".", tmp_path / name, ignore=lambda *_: [".tallybench"]) for name in "ab"
    ]
    runs = [subprocess.Popen([sys.executable, "flows/generate.py"], cwd=copy) for copy in copies]
    assert [run.wait() for run in runs] == [0, 0]
    first, second = (RunFolder(copy / "results").calls.read_bytes() for copy in copies)
    assert first == second
    assert len(server.bodies) == 6 * 20  # neither paid for a call that the other was making
    assert workspace.generate() == 0


def test_a_changed_byte_in_the_cache_never_becomes_a_result(workspace):
    expected = workspace.run()
    cache = Path(".tallybench/calls.sqlite")
    shutil.copytree("results", "pulled")
    cache.write_bytes(cache.read_bytes().replace(b"The answer is 1", b"The answer is 2"))
    with pytest.raises(TallyError, match=r"checksum.*move it aside"):
        workspace.run()
    cache.unlink()
    shutil.copytree("pulled", "results", dirs_exist_ok=True)
    assert workspace.generate(ScriptedEngine()) == 0
    assert workspace.score() == expected


def test_the_cache_is_inspected_and_pruned(workspace, checkpoint):
    calls = workspace.generate(ScriptedEngine())
    workspace.score()
    (found,) = tallybench("cache", "info", "--json")["models"]
    assert (found["model"], found["calls"]) == (str(checkpoint), calls)
    with pytest.raises(TallyError, match="Say what to remove"):
        tallybench("cache", "prune")
    for spares in (("--older-than", 1), ("--model", "another"), ("--all", "--dry-run")):
        tallybench("cache", "prune", *spares)
        assert stored_calls() == calls
    assert "were removed" in tallybench("cache", "prune", "--older-than", 0)
    assert stored_calls() == 0
    assert "stale" not in tallybench("show", "--json")
    assert workspace.generate(ScriptedEngine()) == 0  # results/ gave them back


@pytest.mark.parametrize("pulled", [False, True])
def test_discarded_calls_never_come_back(workspace, checkpoint, pulled):
    workspace.run(bad := ScriptedEngine())
    pin = FROZEN.pin.read_bytes()
    shutil.copytree("results", "old")
    if pulled:
        shutil.rmtree(".tallybench")
    tallybench("cache", "prune", *(("--model", checkpoint) if pulled else ("--all",)))
    assert "discarded" in tallybench("show", "--json")["stale"]
    assert workspace.generate(ScriptedEngine(hardware="good")) == len(bad.requests)
    assert FROZEN.pin.read_bytes() != pin  # or DVC would skip the stage

    tallybench("cache", "prune", "--older-than", 0)
    shutil.copytree("old", "results", dirs_exist_ok=True)  # as from an older commit
    assert workspace.run(ScriptedEngine(hardware="good"))["hardware"] == ["good"]


def test_a_call_that_a_killed_run_had_claimed_is_taken_over(tmp_path):
    code = "import pathlib, sys, time; from tallybench.calls.claims import Claims\n"
    code += "Claims(pathlib.Path(sys.argv[1])).take('a' * 64); print(flush=True); time.sleep(60)"

    async def take_over(other):
        asyncio.get_running_loop().call_later(0.3, other.kill)
        await Claims(tmp_path).wait_for("a" * 64)
        return other.wait(1)

    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert asyncio.run(take_over(other)) == -signal.SIGKILL


def test_dvc_starts_after_a_kill_that_emptied_its_lock_files(workspace):
    command("dvc", "repro", "settings")
    Path(".dvc/tmp/rwlock").write_text("")
    Path("dvc.lock").write_text("")
    command("dvc", "repro", "slice")
    assert FROZEN.questions.exists()


def test_a_lock_file_that_a_live_dvc_is_writing_is_left_alone(workspace):
    command("dvc", "repro", "settings")
    Path("dvc.lock").write_text("")
    with Repo() as repository, repository.lock:
        dvc_lock.repair()
    assert Path("dvc.lock").exists()


def test_a_stage_ends_if_dvc_died_while_it_was_starting():
    stage = "import time; from tallybench.processes import end_with_dvc; time.sleep(0.5)\n"
    stage += "print('started', flush=True); end_with_dvc(); time.sleep(5); print('ran on')"
    dvc = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {stage!r}])"
    env = os.environ | {"DVC_STAGE": "generate"}
    done = subprocess.run(
        [sys.executable, "-c", dvc], env=env, process_group=0, capture_output=True, text=True
    )
    assert done.stdout == "started\n"


def test_a_downloaded_model_is_found_with_no_network(workspace, smollm, monkeypatch):
    workspace.set(model=smollm | {"revision": None}, discriminator=smollm)
    tallybench("fetch")
    with Serving(ScriptedServer().app()) as closed:
        monkeypatch.setenv("HF_ENDPOINT", closed)
    script = (
        "from tallybench.engines.factory import *; from tallybench.generation.pin import make_pin\n"
    )
    script += "from tallybench.settings import load_settings; s = load_settings()\n"
    script += "print(EngineFactory(s, make_pin(s)).weights('generator')[0])"
    assert (Path(command(sys.executable, "-c", script).strip()) / "model.safetensors").exists()
