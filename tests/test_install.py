"""How a workspace records the tallybench that made it. test_dvc.py runs the wheel."""

import sys
from contextlib import chdir
from pathlib import Path

import pytest
from conftest import REPOSITORY
from workspaces import Workspace, command, row

from tallybench import api
from tallybench.project.origin import _public


def test_an_install_from_git_is_recorded_so_that_it_can_be_repeated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("uv", "build", "--sdist", "--out-dir", "dist", REPOSITORY)
    command("tar", "xf", *Path("dist").glob("*.tar.gz"))
    (source,) = tmp_path.glob("tallybench-*")
    with chdir(source):
        command("git", "init")
        url = f"git+{source.as_uri()}@{Workspace(monkeypatch).commit()}"

    install = ("uv", "pip", "install", "--no-deps", "--python", sys.executable, "--target")
    command(*install, "site", url.rpartition("@")[0])
    command("env", "PYTHONPATH=site", sys.executable, "-m", "tallybench", "init", "new")
    assert Path("new/requirements.txt").read_text().splitlines()[-1] == url
    command(*install, "again", "--requirements", "new/requirements.txt")
    assert Path("again/tallybench/workspace/dvc.yaml").is_file()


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
    summary, names = workspace.run(), {"api": api}
    page = (REPOSITORY / "docs" / "python.md").read_text()
    exec(page.split("```python\n")[2].partition("```")[0], names)
    assert names["accuracy"]["sc", "", 16] == pytest.approx(row(summary, "sc@16")["accuracy"])
    assert len(names["texts"]) == len(api.load("results").answers)
    assert names["texts"]["text"].notna().all()
