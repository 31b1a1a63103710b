import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from aiohttp import web
from filelock import FileLock
from llama_cpp import serving
from scripted import ScriptedEngine, script
from scripted_server import ScriptedServer, Serving
from workspaces import command, environment, prefect_history, tallybench, write_questions

from tallybench.engines.factory import EngineFactory
from tallybench.nightly import gate, run_night
from tallybench.nightly.changes import _where_they_differ
from tallybench.report.nights import night_lines
from tallybench.settings import Nightly
from tallybench.tracking.store import open_store
from tallybench.types import TallyError


def test_the_gates_numbers():
    assert gate.drop_p(9, 2) == pytest.approx(0.0327, abs=1e-4)
    table = {
        12: [0, 0, 0, 0.0002],
        200: [0.0009, 0.083, 0.319, 0.912],
        1319: [0.0017, 0.891, 0.999, 1],
    }
    for questions, chances in table.items():
        found = [gate.alarm_chance(questions, 0.04, drop) for drop in (0, 0.03, 0.05, 0.10)]
        assert found == pytest.approx(chances, abs=6e-4)


def simulated(rng, ease, drop=0):
    def point(arm):
        right = (rng.random(ease.shape) < ease - drop * ease / ease.mean()).astype(float)
        costs = dict.fromkeys(gate.AXES, rng.gamma(4, 50, ease.shape))
        return gate.Drawn(arm, right, costs, rng.binomial(4, 0.05, ease.shape) / 4)

    return gate.Night({f"{arm}@1": point(arm) for arm in ("sc", "stepback", "rstar")})


def alarms(nights, drop):
    rng = np.random.default_rng(0)
    ease = rng.beta(0.5, 0.4, (200, 1))
    baselines = [simulated(rng, ease), simulated(rng, ease)]

    def night(_=None):
        return simulated(rng, ease, drop(baselines))

    return [
        [c for c in gate.judge_night(night(), baselines, night, Nightly()) if c["failed"]]
        for _ in range(nights)
    ]


def test_200_unchanged_nights_raise_at_most_2_alarms():
    assert sum(map(bool, alarms(200, lambda _: 0))) <= 2


def test_the_stated_smallest_drop_is_mostly_caught():
    def stated(baselines):
        return gate.smallest_drop(*(night.points["sc@1"] for night in baselines))

    caught = [any(check["arm"] == "sc" for check in failed) for failed in alarms(30, stated)]
    assert 0.5 < np.mean(caught) < 1


class Nights:
    def __init__(self, monkeypatch):
        self.engine = None

        async def start(factory, role):
            return self.engine

        monkeypatch.setattr(EngineFactory, "start", start)

    def writing(self, write):
        self.engine = ScriptedEngine(write)

    def run(self, write=None):
        self.writing(write or sound)
        return run_night(Path("params.yaml"), Path("data/starter.jsonl"))


def sound(*arguments):
    return script(*arguments, accuracy=1)


@pytest.fixture
def nights(workspace, monkeypatch):
    write_questions(12)
    workspace.set(arms={"greedy": {}, "sc": {"samples": 3}})
    (nights := Nights(monkeypatch)).writing(sound)
    assert tallybench("nightly", "accept", "--json")["accuracies"]["sc@3"] == [1, 1]
    return nights


def failed(report):
    return {(check["figure"], check["check"]) for check in report["checks"] if check["failed"]}


def changed(report):
    return {change["what"] for change in report["changes"]}


def test_nights(nights, workspace, monkeypatch):
    heard = []

    async def hear(request):
        heard.append(await request.json())
        return web.Response()

    (hook := web.Application()).router.add_post("/secret", hear)
    workspace.run(ScriptedEngine(sound))
    workspace.commit()
    assert "baselines.dvc" in command("git", "ls-files")
    results = {path: path.read_bytes() for path in Path("results").glob("*.*")}

    with Serving(hook) as url:
        monkeypatch.setenv("TALLYBENCH_WEBHOOK", f"{url}/secret")
        quiet = nights.run()
        assert (quiet["outcome"], quiet["changes"], len(nights.engine.requests)) == ("pass", [], 48)
        assert 0.4 < quiet["smallest_drop"]["greedy@1"] < quiet["smallest_drop"]["sc@3"]

        damaged = nights.run(lambda *arguments: script(*arguments, accuracy=0))
        assert failed(damaged) == {("greedy@1", "accuracy"), ("sc@3", "accuracy")}
        assert len(nights.engine.requests) == 96
        page = Path(damaged["page"])
        assert "sc@3 accuracy: 100.0% → 0.0%" in page.read_text()
        assert 'href="attempt-2/run/report.html"' in page.read_text()
        assert (page.parent / "attempt-2/run/report.html").exists()

        wordy = nights.run(lambda *arguments: [(" ", 0.0)] * 30 + sound(*arguments))
        assert ("sc@3", "output_tokens") in failed(wordy)
        mute = nights.run(lambda *_: "No idea.")
        assert {("sc@3", "parse_failures"), ("sc", "parse_failure_rate")} <= failed(mute)

        def down(*_):
            raise TallyError("<the server> is down")

        assert nights.run(down)["errors"] == ["<the server> is down"]
        assert "error: &lt;the server&gt; is down" in page.read_text()
        with FileLock(".tallybench/nightly/lock"):
            assert "Another nightly" in nights.run()["errors"][0]
        Path("params.yaml").rename("away.yaml")
        assert "No params.yaml" in command("tallybench", "nightly", "run", status=1)
        Path("away.yaml").rename("params.yaml")
    assert [h["report"]["outcome"] for h in heard] == ["regression"] * 3 + ["could not run"] * 3
    assert "&lt;the server&gt;" in heard[3]["text"]

    assert not command("git", "status", "--porcelain")
    assert results == {path: path.read_bytes() for path in Path("results").glob("*.*")}
    with open_store(Path(".tallybench").resolve()) as client:
        experiment = client.get_experiment_by_name("tallybench-nightly").experiment_id
        (trend,) = client.search_runs([experiment], "attributes.run_name = 'trend'")
        history = client.get_metric_history(trend.info.run_id, "sc/accuracy")
    assert sorted((point.step, point.value) for point in history) == [
        (1, 1),
        (2, 0),
        (3, 1),
        (4, 0),
    ]
    assert (
        tallybench("audit", "sc@3", "--run", damaged["mlflow_runs"][0], "--json")["figure"][
            "accuracy"
        ]
        == 0
    )


def test_one_bad_draw_is_cleared_by_the_rerun_and_a_parser_is_told_from_a_model(nights, workspace):
    fluke = nights.run(lambda *a: script(*a, accuracy=len(nights.engine.requests) > 48))
    assert fluke["outcome"] == "pass"
    assert any("rerun" in check for check in fluke["checks"])

    Path("mine.py").write_text("def parse(text, finish): return '1', 'one', None\n")
    workspace.set(parser="mine.py")
    report = nights.run()
    effects = report["parser_effects"]["sc@3"]
    assert (report["outcome"], changed(report)) == ("regression", {"parser"})
    assert (effects["parser"]["failed"], effects["rest"]["failed"]) == (True, False)

    workspace.set(parser="data/parsers/strict.py", decoding={"temperature": 1})
    report = nights.run(lambda *arguments: script(*arguments, accuracy=0))
    effects = report["parser_effects"]["sc@3"]
    assert (effects["parser"]["failed"], effects["rest"]["failed"]) == (False, True)
    assert changed(report) == {"parser", "settings"}

    workspace.set(data={"size": 5})
    assert "not the baselines'" in nights.run()["errors"][0]
    nights.writing(lambda *_: "No idea.")
    accepted = Path("baselines.dvc").read_text()
    with pytest.raises(TallyError, match="guard failed"):
        tallybench("nightly", "accept")
    assert Path("baselines.dvc").read_text() == accepted


@pytest.mark.slow
def test_a_scheduled_night_fires_and_logs_to_a_real_mlflow_server(workspace, tmp_path, monkeypatch):
    model, store = ScriptedServer(), f"sqlite:///{tmp_path}/team.db"
    mlflow = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--workers",
        1,
        "--backend-store-uri",
        store,
    ]
    mlflow += ["--artifacts-destination", tmp_path / "artifacts"]
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with Serving(model.app()) as url, serving(mlflow, tmp_path / "log", quiet) as team:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", team)
        write_questions(30)
        workspace.set(engine={"kind": "server", "url": url}, model={"served_as": "model"})
        workspace.set(
            arms={"sc": {"samples": 3}},
            nightly={"cron": "* * * * * */20", "timezone": "Asia/Tokyo"},
        )
        tallybench("nightly", "accept")

        async def scramble(request, body, reply):
            reply["choices"][0]["token_ids"][-3] = ord("0") + body["seed"] % 10
            reply["choices"][0]["token_ids"][-4] = ord("0")

        model.fault, model.weights = scramble, 1
        report = json.loads(
            command("tallybench", "nightly", "run", "--json", status=3).partition("\n}\n")[0] + "}"
        )
        assert (failed(report), changed(report)) == ({("sc@3", "accuracy")}, {"model"})
        assert "night 1, regression: sc@3 accuracy" in prefect_history("SELECT name FROM flow_run")
        assert "sc@3" in prefect_history("SELECT data FROM artifact")

        model.fault, model.weights = None, 0
        serve = ["tallybench", "nightly", "serve"]
        with subprocess.Popen(
            serve, env=environment(), stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                last, deadline = Path(".tallybench/nightly/last/report.json"), time.time() + 240
                while time.time() < deadline and server.poll() is None:
                    if last.exists() and json.loads(last.read_text()).get("night") == 2:
                        break
                    time.sleep(0.5)
                fired, family = (
                    json.loads(last.read_text()),
                    psutil.Process(server.pid).children(True),
                )
            finally:
                server.send_signal(signal.SIGTERM)
        assert (fired["night"], fired["errors"], fired["changes"]) == (2, [], [])
        assert not [
            p for p in psutil.wait_procs(family, 30)[1] if p.status() != psutil.STATUS_ZOMBIE
        ]
        assert tallybench("show", "--run", fired["mlflow_runs"][0], "--json")["questions"] == 30
    assert not Path(".tallybench/mlflow.db").exists()


def test_a_change_is_named_in_words_and_never_as_two_like_values():
    long = "/".join(["models"] * 9)
    was, now = _where_they_differ(f"{long}/first", f"{long}/second")
    assert (was[-5:], now[-6:]) == ("first", "second")
    changes = [
        {"what": "parser", "key": "hash", "was": "a" * 40, "now": "b" * 40},
        {"what": "model", "key": "generator.source.files", "was": "c" * 40, "now": "d" * 40},
        {"what": "settings", "key": "decoding.top_p", "was": "0.95", "now": "0.5"},
    ]
    report = {"outcome": "regression", "errors": [], "checks": [], "changes": changes}
    said = "\n".join(
        night_lines(report | {"parser_effects": {}, "smallest_drop": {}, "not_gated": []})
    )
    assert "The parser was edited.\n  The files of the generator changed." in said
    assert "The setting decoding.top_p changed from 0.95 to 0.5." in said


def test_a_night_that_cannot_start_replaces_the_last_page(workspace):
    workspace.set(state="kept", repeats="often")
    (page := Path("kept/nightly/last/report.html")).parent.mkdir(parents=True)
    page.write_text("All is well.")
    with FileLock("kept/nightly/lock"):
        assert "page" not in run_night(Path("params.yaml"), Path("none"))
    assert page.read_text() == "All is well."

    assert f"Its page is {page}" in command("tallybench", "nightly", "run", status=1)
    assert "could not run" in page.read_text()
    assert "repeats" in page.read_text()

    Path("params.yaml").write_text("[")
    report = run_night(Path("params.yaml"), Path("none"))
    assert report["page"] == ".tallybench/nightly/last/report.html"
