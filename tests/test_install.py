"""The wheel, away from the checkout, and the Python API."""

import os
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import REPOSITORY
from workspaces import command, row

from tallybench import api
from tallybench.pipeline.origin import _public, source_hash


def test_the_wheel_makes_a_workspace_that_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("uv", "build", "--wheel", "--out-dir", "dist", REPOSITORY)
    (wheel,) = Path("dist").glob("*.whl")
    packed = set(zipfile.ZipFile(wheel).namelist())
    source = (p for p in (REPOSITORY / "src").rglob("*.*") if "__pycache__" not in p.parts)
    assert {path.relative_to(REPOSITORY / "src").as_posix() for path in source} <= packed
    assert any(name.endswith("/LICENSE") for name in packed)

    command(
        "uv", "pip", "install", "--no-deps", "--python", sys.executable, "--target", "site", wheel
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), os.pathsep)
    command(sys.executable, "-m", "tallybench", "init", "new")
    recorded = Path("new/requirements.txt").read_text()
    assert source_hash() in recorded
    assert (Path("new") / recorded.splitlines()[-1]).read_bytes() == wheel.read_bytes()
    command("dvc", "repro", "slice", "prompts", "parser", cwd="new")
    assert len(Path("new/data/frozen/questions.jsonl").read_text().splitlines()) == 16


@pytest.mark.parametrize(
    ("url", "recorded"),
    [
        ("https://me:token@example.invalid/a/b.git?key=1", "https://example.invalid/a/b.git"),
        ("git@example.invalid:a/b.git", "ssh://git@example.invalid/a/b.git"),
        ("/srv/b", "file:///srv/b"),
    ],
)
def test_the_recorded_origin_holds_no_secret(url, recorded):
    assert _public(url) == recorded


def test_the_documented_notebook_runs(workspace):
    summary, names = workspace.run(), {}
    page = (REPOSITORY / "docs" / "results.md").read_text()
    exec(page.partition("```python\n")[2].partition("```")[0], names)
    assert names["accuracy"]["sc", "", 16] == pytest.approx(row(summary, "sc@16")["accuracy"])
    assert len(names["texts"]) == len(api.load("results").answers)
    assert names["texts"]["text"].notna().all()
