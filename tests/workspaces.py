"""The pipeline's stages in this process, without DVC and Prefect, for tests that need many runs."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from ruamel.yaml import YAML
from scripted import ScriptedEngine, truth
from typer.testing import CliRunner

from tallybench.cli import app
from tallybench.datasets.problems import problems_of, read_entries
from tallybench.engines.factory import EngineFactory
from tallybench.errors import first_cause
from tallybench.generation.pin import write_pin
from tallybench.generation.refill import refill_cache
from tallybench.generation.run import generating
from tallybench.guards import expectations
from tallybench.pipeline import steps
from tallybench.project import freeze
from tallybench.project.staleness import FROZEN, RESULTS, clear_setback
from tallybench.store.searches import searches_of
from tallybench.store.tables import read_table


def read_problems(path, id_prefix, columns=None, decimal=None):
    return problems_of(read_entries([path], id_prefix, columns), "number", decimal)


def read_searches(run):
    return searches_of(read_table(run.calls), read_table(run.traces))


def read_decisions():
    """Each row of the decisions table, with its calls as tuples and its details parsed."""
    return [
        SimpleNamespace(
            **row
            | {"used": tuple(row["used"]), "voters": tuple(row["voters"])}
            | {"details": json.loads(row["details"])}
        )
        for row in read_table(RESULTS.decisions).to_dicts()
    ]


def write_questions(count, gold=truth):
    questions = [f"How many are {number} boxes and {number * 7} bags?" for number in range(count)]
    rows = ({"id": f"q{n}", "question": q, "answer": gold(q)} for n, q in enumerate(questions))
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


class Workspace:
    """The current directory, which `tallybench init` has filled."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch

    def set(self, **changes):
        """Sections are merged, except `arms`."""
        yaml, path = YAML(typ="safe"), Path("params.yaml")
        yaml.sort_base_mapping_type_on_output = False
        params = yaml.load(path)
        for key, value in changes.items():
            merge = isinstance(params.get(key), dict) and key != "arms"
            params[key] = params[key] | value if merge else value
        yaml.dump(params, path)

    def freeze(self):
        clear_setback()
        settings = freeze.freeze_settings(Path("params.yaml"), FROZEN)
        freeze.freeze_all(settings, Path("data/starter.jsonl"), FROZEN)
        refill_cache(settings, RESULTS)
        write_pin(settings, FROZEN)
        shutil.rmtree(RESULTS.folder, ignore_errors=True)  # as DVC does
        return settings

    def generate(self, engine=None):
        """With no engine, the one in the settings. Returns the number of new calls."""
        settings = self.freeze()

        async def start(factory, role, real=EngineFactory.start):
            return await real(factory, role) if role == "verifier" else engine

        async def flow():
            async with generating(settings, FROZEN, RESULTS) as generation:
                await generation.run(generation.run_arm)
            return generation.dispatcher.new_calls

        with self._monkeypatch.context() as patch:
            if engine:
                patch.setattr(EngineFactory, "start", start)
            try:
                return asyncio.run(flow())
            except ExceptionGroup as group:
                raise first_cause(group) from None

    def score(self, data_docs=False):
        """Data Docs take a quarter of a small run's time, so they are left out unless asked for."""
        with self._monkeypatch.context() as patch:
            if not data_docs:
                patch.setattr(expectations, "_write_data_docs", lambda *_: None)
            steps.score(steps.collect(FROZEN.read_settings(), FROZEN, RESULTS), enforce_guards=True)
        return RESULTS.read_summary_json()

    def run(self, engine=None, data_docs=False):
        self.generate(engine or ScriptedEngine())
        return self.score(data_docs)

    def searches(self, arm=None):
        return [search for search in read_searches(RESULTS) if arm in (None, search.arm)]

    def commit(self):
        author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        subprocess.run(["git", "add", "-A"], check=True)
        subprocess.run(["git", *author, "commit", "-qm", "test"], check=True)
        return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()


def tallybench(*arguments):
    """The command's output; with --json, parsed."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def environment():
    """For child processes: `python`, `dvc` and `tallybench` are those of this environment."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def command(*arguments, status=0, **options):
    done = subprocess.run(
        list(map(str, arguments)), env=environment(), capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def row(summary, figure):
    return next(row for row in summary["rows"] if f"{row['arm']}@{row['budget']}" == figure)


def prefect_history(query):
    (saved,) = Path(".tallybench/prefect").glob("*.db")
    with closing(sqlite3.connect(saved)) as database:
        return " ".join(text for (text,) in database.execute(query))
