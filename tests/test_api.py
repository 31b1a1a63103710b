"""Running from Python and from one command, with no workspace."""

import asyncio
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from scripted import ScriptedEngine
from workspaces import row, tallybench, write_questions

from tallybench import api
from tallybench.arms import ArmOptions, Decision, ToolCall
from tallybench.engines.factory import EngineFactory
from tallybench.types import TallyError

NOTEBOOK = Path(__file__).parents[1] / "examples" / "first_comparison.ipynb"


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    async def start(factory, role):
        return engine

    engine = ScriptedEngine()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(EngineFactory, "start", start)
    write_questions(4)
    return engine


def test_a_run_works_inside_an_event_loop_and_takes_an_arm_as_an_object(scripted, checkpoint):
    class Begun:
        class Options(ArmOptions):
            start: str = "Well,"

        async def search(self, question, model, options):
            prompt = model.prompt("solve", question=question.text).continuing(options.start)
            call = await model.generate(prompt, "begun")
            return [call, ToolCall("count/0", {"length": len(call.text)}, (call.name,))]

        def decide(self, trace, answers, options):
            yield Decision(1, answers["begun/0"], used=("count/0",), voters=("begun/0",))

    async def in_a_notebook(temperature):
        arms = {"sc": {"samples": 3}, "mine": {"method": Begun(), "start": "So"}}
        return api.run(
            checkpoint, "questions.jsonl", arms=arms, decoding={"temperature": temperature}
        )

    first, second = (asyncio.run(in_a_notebook(temperature)) for temperature in (0.5, 0.9))
    assert row(first.summary, "mine@1")["tool_calls"] == 1
    assert {request.prompt.prefill for request in scripted.requests} == {"", "So"}
    assert "dvc" not in repr(first)
    audit = tallybench("audit", "mine", "--run", first.reference, "--run-arms", "--json")
    assert audit["recomputed_from"] == "stored answers"
    assert "async def search" in (Path(first.reference) / "inputs/arms/mine.py").read_text()

    compared = api.compare(first, second)
    assert compared.runs["label"].tolist() == ["temperature=0.5", "temperature=0.9"]
    assert "temperature=0.9: sc@3" in compared._repr_html_()
    assert len(compared.pairs) == 2


def test_the_command_gives_what_the_function_gives(scripted, checkpoint):
    given = ("--model", checkpoint, "--data", "questions.jsonl", "-S", "arms={sc: {samples: 3}}")
    shown = tallybench("run", *given, "--out", "mine", "--json")
    calls = len(scripted.requests)
    again = api.run(checkpoint, "questions.jsonl", arms={"sc": {"samples": 3}})
    assert (again.summary["rows"], len(scripted.requests)) == (shown["rows"], calls)
    assert "worked out again" in tallybench("audit", "sc", "--run", "mine", "--reparse")
    assert Path("mine/report.html").is_file()
    with pytest.raises(TallyError, match="exists already"):
        tallybench("run", *given, "--out", "mine")
    with pytest.raises(TallyError, match="did you mean 'decoding'"):
        api.run(checkpoint, decodng={})


def test_the_version_is_printed():
    assert tallybench("--version").startswith("tallybench 0.")


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path):
    notebook = nbformat.read(NOTEBOOK, 4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", ())]
    pages = [out["data"].get("text/html", "") for out in outputs if "data" in out]
    assert sum("<img" in page and "<table" in page for page in pages) == 3
