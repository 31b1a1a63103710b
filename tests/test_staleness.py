"""A run is labelled by what it froze, and results that the workspace has moved past say so."""

import json
from pathlib import Path

import pytest
from aiohttp import web
from scripted import ScriptedEngine, script
from workspaces import command, row, tallybench, write_questions

from tallybench import api
from tallybench.pipeline.orchestration import START_SECONDS, PrefectServer
from tallybench.settings import load_settings
from tallybench.types import TallyError


def metrics():
    shown = json.loads(command("dvc", "metrics", "show", "--json"))
    return shown[""]["data"]["results/metrics.json"]["data"]


def stale_everywhere(cause):
    assert cause in metrics()["stale"]
    assert cause in Path("results/report.html").read_text().partition('id="stale"')[2]
    assert cause in command("tallybench", "export", status=1)


@pytest.fixture
def teams_prefect(workspace, monkeypatch):
    """One server for all the flows, as a team has. It spares each flow starting its own."""
    prefect = PrefectServer(load_settings(), {"PREFECT_UI_ENABLED": "0"})
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{prefect.port}/api")
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", prefect.login)
    monkeypatch.setenv("PREFECT_HOME", str(prefect.home))
    prefect.wait_until_listening(START_SECONDS)
    yield
    prefect.stop()


@pytest.mark.slow
def test_edits_failures_and_checkouts_under_dvc(workspace, server, teams_prefect):
    async def edit_once(*_):
        server.fault = None
        workspace.set(data={"size": 3}, parser="data/parsers/strict.py", decoding={"top_p": 0.5})

    server.fault = edit_once
    assert "`data` and `decoding` and `parser` changed" in " ".join(command("dvc", "repro").split())
    audit = tallybench("audit", "sc@4", "--json")
    assert (audit["data"]["size"], audit["figure"]["questions"]) == (None, 6)
    assert audit["parser"]["path"] == audit["settings"]["parser"] == "data/parsers/default.py"
    assert audit["settings"]["decoding"]["top_p"] == 0.95

    assert "stale" not in command("dvc", "repro")
    assert (server.bodies[-1]["top_p"], tallybench("show", "--json")["questions"]) == (0.5, 3)
    assert "stale" not in metrics()
    good, current = workspace.commit(), metrics()

    workspace.set(decoding={"max_tokens": 20})
    command("dvc", "repro", status=255)
    stale_everywhere("Raise decoding.max_tokens")
    assert "Raise decoding.max_tokens" in command("tallybench", "show", status=1)

    async def refuse(*_):
        return web.Response(status=400, text="not today")

    command("git", "checkout", "--", ".")
    command("dvc", "checkout", "--force")  # the failed stage left tables that DVC has not stored
    assert metrics() == current
    assert "stale" not in tallybench("show", "--json")

    server.fault = refuse
    workspace.set(seed=1)
    command("dvc", "repro", status=255)
    stale_everywhere("not today")
    assert "generate stage" in tallybench("show")
    server.fault, server.name = None, "another"
    command("dvc", "repro", status=255)
    stale_everywhere("pin stage")

    server.name = "model"
    command("dvc", "repro")
    later = workspace.commit()
    command("git", "checkout", good)
    stale_everywhere("`seed` changed")
    command("git", "checkout", later)
    assert "stale" not in metrics()
    assert 'id="stale"' not in Path("results/report.html").read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: Path("data/parsers/default.py").write_text("#"), "default.py changed"),
        (lambda: Path("data/prompts/default.yaml").write_text("tasks: {}"), "default.yaml changed"),
        (lambda: write_questions(6, gold=len), "questions or their answers changed"),
        (lambda: Path("results/generation.json").unlink(), "has not finished"),
        (lambda: Path("params.yaml").write_text("seed: ["), "not valid YAML"),
    ],
)
def test_every_reader_says_that_results_are_stale(workspace, change, cause):
    workspace.set(arms={"sc": {"samples": 3}})
    summary = workspace.run()
    workspace.set(state="elsewhere", nightly={"cron": "0 3 * * *"})  # these change no result
    assert tallybench("show", "--json") == summary
    change()
    assert cause in tallybench("show", "--json")["stale"]
    assert cause in " ".join(tallybench("show").split())
    with pytest.raises(TallyError, match="--run results"):
        tallybench("export")
    assert tallybench("export", "out", "--format", "csv", "--run", "results", "--json")["files"]
    if cause != "has not finished":
        assert cause in tallybench("show", "--budget", 999, "--json")["stale"]
        with pytest.warns(UserWarning, match="stale"):
            api.load()


def test_an_arm_edited_during_a_run_is_stored_as_it_ran(workspace):
    source = "from tallybench.arms.greedy import Options, decide, search\n"
    (arm := Path("mine.py")).write_text(source)
    workspace.set(arms={"mine": {"method": "mine.py"}})

    def edit(*arguments):
        arm.write_text("raise SystemExit")
        return script(*arguments)

    assert row(workspace.run(ScriptedEngine(edit)), "mine@1")["questions"] == 6
    assert Path("results/inputs/arms/mine.py").read_text() == source
    assert "mine.py changed" in tallybench("show", "--json")["stale"]


def test_a_hook_of_the_users_is_left_alone(workspace):
    (hook := Path(".git/hooks/post-checkout")).write_text("#!/bin/sh\n")
    command("python", "stages/settings.py")
    assert hook.read_text() == "#!/bin/sh\n"
