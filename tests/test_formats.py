"""What an earlier format stored still opens, and a later one is refused by name."""

import json
import shutil
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from scripted import ScriptedEngine
from workspaces import RESULTS, read_searches, tallybench

from tallybench import api
from tallybench.calls.dispatcher import call_key
from tallybench.store.formats import read_record
from tallybench.types import Preamble, Prompt, Request, TallyError

# Workspaces with scripted runs, as commit 309284e wrote them.
FORMAT_2 = Path(__file__).with_name("formats") / "2"


def restore(name):
    for archive in ("model.zip", f"{name}.zip"):
        zipfile.ZipFile(FORMAT_2 / archive).extractall()
    return json.loads(RESULTS.summary.read_text())


def test_a_run_of_format_2_is_shown_audited_and_exported(workspace):
    stored = restore("local")
    assert stored.pop("format") == 2
    # An upgraded workspace keeps its own parser and prompts.
    shutil.copy(RESULTS.inputs.parser, "data/parsers/default.py")
    Path("data/prompts/default.yaml").write_text(json.dumps(read_record(RESULTS.inputs.prompts)))
    shown = tallybench("show", "--json")
    assert {key: shown[key] for key in stored} == stored
    assert "stale" not in shown
    for figure in ("sc@3", "sc/lead", "stepback", "stepback/first", "rstar"):
        assert "worked out again" in tallybench("audit", figure, "--reparse", "--question", "q0")
    again = tallybench("rescore", "--json")["rows"]
    for now, then in zip(again, stored["rows"], strict=True):
        assert (now["arm"], now["accuracy_as_drawn"]) == (then["arm"], then["accuracy"])
        figure = tallybench("audit", f"{then['arm']}@{then['budget']}", "--json")["figure"]
        assert {key: figure[key] for key in then} == then
    assert tallybench("export", "out", "--format", "all", "--json")["files"]
    tallybench("export", "run.zip")
    assert "unresolved" in tallybench("compare", "results", "run.zip")
    assert api.load().decisions["output_tokens"].sum() > 0

    tallybench("rescore", "--out", "anew")
    anew = tallybench("show", "--run", "anew", "--json")
    assert [row["accuracy"] for row in anew["rows"]] == [row["accuracy"] for row in again]
    assert anew["headline"][0]["arm"] == "sc"
    assert "worked out again" in tallybench("audit", "sc/lead", "--run", "anew")
    assert tallybench("show", "--json") == shown


@pytest.mark.parametrize("kept", ["results", ".tallybench"])
@pytest.mark.parametrize("name", ["local", "completions", "chat"])
def test_the_calls_of_format_2_are_still_found(workspace, server, name, kept):
    restore(name)
    shutil.rmtree(({"results", ".tallybench"} - {kept}).pop())
    if name != "local":
        workspace.set(engine={"url": server.url})
        server.chat_only = name == "chat"
        server.context += 1000 * (kept == "results")  # only a run recorded the old one
    canary = 8 * ((name, kept) == ("chat", "results"))  # its calls are in no run's tables
    assert workspace.generate(ScriptedEngine() if name == "local" else None) == canary
    if name != "local":
        assert workspace.generate() == 0
        server.weights = 1
        assert workspace.generate() >= 16


def test_a_key_is_what_format_2_made():
    request = Request(Prompt(Preamble("s"), "u"), 0.7, 0.95, 1, 64, 64)
    assert (
        call_key("m", request) == "8580f8ebb9cec1f73e6cce7a8798522178870c98e6f8a186593b274dfe4ad983"
    )


def test_a_newer_table_or_record_is_refused_by_name(workspace):
    workspace.run()
    table = pq.read_table(RESULTS.traces).replace_schema_metadata({"tallybench.format": "99"})
    pq.write_table(table, RESULTS.traces)
    with pytest.raises(TallyError, match=r"traces\.parquet has format 99"):
        read_searches(RESULTS)
    RESULTS.manifest.write_text('{"format": 99}')
    with pytest.raises(TallyError, match=r"manifest\.json has format 99"):
        tallybench("show")
