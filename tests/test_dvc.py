"""The whole pipeline as users run it: from a wheel, through DVC, and on a real model."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest
from conftest import REPOSITORY
from workspaces import Workspace, command, prefect_history, row, tallybench

from tallybench import shipped
from tallybench.project.origin import source_hash


@pytest.fixture
def wheel(tmp_path):
    command("uv", "build", "--wheel", "--out-dir", tmp_path / "dist", REPOSITORY)
    (built,) = (tmp_path / "dist").glob("*.whl")
    return built


def test_the_wheel_holds_all_the_source_and_the_licence(wheel):
    packed = set(zipfile.ZipFile(wheel).namelist())
    source = (p for p in (REPOSITORY / "src").rglob("*.*") if "__pycache__" not in p.parts)
    assert {path.relative_to(REPOSITORY / "src").as_posix() for path in source} <= packed
    assert any(name.endswith("/LICENSE") for name in packed)


@pytest.mark.slow
def test_dvc_repro_from_the_wheel_alone(wheel, smollm, tmp_path, monkeypatch):
    # A new environment, so that a dependency that only the tests bring in would be missed.
    clean, newest = tmp_path / "env" / "bin", shipped.pyproject()["tool"]["uv"]["exclude-newer"]
    command("uv", "venv", "--python", sys.executable, clean.parent)
    command("uv", "pip", "install", "--python", clean.parent, "--exclude-newer", newest, wheel)
    outside = ("env", "-u", "PYTHONPATH", f"PATH={clean}{os.pathsep}{os.environ['PATH']}")
    dvc = partial(command, *outside, "dvc")
    command(*outside, "tallybench", "init", tmp_path / "new")
    monkeypatch.chdir(tmp_path / "new")
    recorded = Path("requirements.txt").read_text()
    assert source_hash() in recorded
    assert Path(recorded.splitlines()[-1]).read_bytes() == wheel.read_bytes()

    (workspace := Workspace(monkeypatch)).set(
        data={"size": 2},
        model=smollm,
        engine={"memory_gb": 0.5},
        decoding={"max_tokens": 80},
        arms={
            "greedy": {},
            "sc": {"samples": 4},
            "stepback": {"suffixes": 2},
            "rstar": {"rollouts": 2},
        },
        guards={"max_parse_failure_rate": 0.5, "max_truncation_rate": 0.5},
    )
    assert "results/report.html" in dvc("repro")
    summary = tallybench("show", "--json")
    assert {entry["arm"] for entry in summary["rows"]} == {
        "greedy",
        "sc",
        "stepback",
        "rstar",
        "rstar/maj",
    }
    assert row(summary, "sc@4")["output_tokens"] > row(summary, "sc@1")["output_tokens"] > 0
    assert row(summary, "sc@4")["unanswered"] == 0
    assert summary["parser"]["hash"] in Path("results/report.html").read_text()

    assert "score SmolLM2-135M-Instruct on 2 of starter" in prefect_history(
        "SELECT name FROM flow_run"
    )
    assert "stepback" in prefect_history("SELECT data FROM artifact WHERE key = 'results'")

    metrics = json.loads(dvc("metrics", "show", "--json"))[""]["data"]["results/metrics.json"]
    assert metrics["data"]["sc"]["accuracy"] == row(summary, "sc@4")["accuracy"]
    dvc("plots", "show")
    assert "rstar/maj" in Path("dvc_plots/index.html").read_text()

    tracked = Path("results/mlflow.json").read_text()
    again = dvc("repro")
    assert "Stage 'generate' didn't change" in again
    assert "stepback" in again
    assert Path("results/mlflow.json").read_text() == tracked

    dvc("remote", "add", "--default", "shelf", tmp_path / "remote")
    workspace.commit()
    shutil.rmtree("results")
    assert tallybench("audit", "sc@4", "--run", "HEAD", "--json")["figure"] == row(summary, "sc@4")

    dvc("push")
    command("git", "clone", ".", tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    dvc("pull")
    assert tallybench("show", "--json") == summary
    audit = ("-m", "tallybench", "audit", "rstar@2", "--reparse", "--json")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = subprocess.run([sys.executable, *audit], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["figure"] == row(summary, "rstar@2")
    assert " pyarrow" in done.stderr
    assert not {"torch", "transformers"} & set(done.stderr.split())
