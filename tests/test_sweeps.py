"""A grid of runs, through Prefect, DVC and MLflow."""

import json
import subprocess
from pathlib import Path

import pytest
from workspaces import command, environment, prefect_history, tallybench

from tallybench.sweeps.grid import plan_sweep, read_grid, read_plan
from tallybench.sweeps.worker import share_of_machine
from tallybench.tracking.store import open_store
from tallybench.types import TallyError


def test_a_grid_is_every_combination_once():
    grid = read_grid(["model.name=org/a,./b", "arms.sc.stopping=[lead,esc],[]", "seed=1,1"])
    assert len(grid) == 4
    assert grid[0] == {"model.name": "org/a", "arms.sc.stopping": ["lead", "esc"], "seed": 1}
    for changes, cause in (
        (["seed=1"], "these values make 1"),
        (["seed"], "not one setting and its values"),
        (["seed=1,2", "seed=3"], "given twice"),
        ([f"{key}=1,2,3,4,5,6,7" for key in "abc"], "make 343"),
    ):
        with pytest.raises(TallyError, match=cause):
            read_grid(changes)


def test_every_cell_is_checked_first_and_a_model_is_split_only_for_idle_workers(workspace):
    grid = ["decoding.temperature=0.5,0.7", "engine.precision=fp32,bf16"]
    with pytest.raises(TallyError, match="make a git commit first"), plan_sweep(grid, 1):
        pass
    workspace.commit()
    with pytest.raises(TallyError, match=r"^With decoding\.top_p=7: decoding\.top_p"):
        tallybench("sweep", "-S", "decoding.top_p=1,7")
    for workers, jobs in ((1, [0, 1, 0, 1]), (2, [0, 1, 0, 1]), (4, [0, 2, 1, 3])):
        with plan_sweep(grid, workers) as folder:
            assert [cell.job for cell in read_plan(folder)] == jobs


def test_workers_get_gpus_of_their_own(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,7")
    assert [share_of_machine(n, 2)["CUDA_VISIBLE_DEVICES"] for n in (0, 1)] == ["2,5", "3,7"]


def sweep(*arguments):
    done = subprocess.run(
        ["tallybench", "sweep", *arguments, "--json"],
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.mark.slow
def test_a_sweep_loads_its_model_once_resumes_and_is_known_to_dvc_and_mlflow(workspace):
    workspace.set(
        arms={"sc": {"samples": 3}},
        data={"size": 2},
        decoding={"max_tokens": 8},
        guards={"max_parse_failure_rate": 1, "max_truncation_rate": 1},
    )
    workspace.commit()
    found, said = sweep("-S", "decoding.temperature=0.5,0.9")
    assert (said.count("Loaded"), said.count("Generated 6 calls")) == (1, 2)
    assert [run["label"] for run in found["runs"]] == ["temperature=0.5", "temperature=0.9"]
    assert "temperature=0.9" in (Path(found["folder"]) / "report.html").read_text()
    assert "sweep of decoding.temperature" in prefect_history("SELECT name FROM flow_run")
    assert not command("git", "status", "--porcelain")

    names = [run["name"] for run in found["runs"]]
    audit = tallybench("audit", "sc", "--run", names[1], "--json")
    assert audit["settings"]["decoding"]["temperature"] == 0.9
    assert names[0] in command("dvc", "exp", "list")
    command("dvc", "plots", "diff", *names)
    assert names[1] in Path("dvc_plots/index.html").read_text()
    with open_store(Path(".tallybench").resolve()) as client:
        experiment = client.get_experiment_by_name("tallybench").experiment_id
        logged = client.search_runs([experiment], f"tags.`dvc.experiment` = '{names[0]}'")
    assert len(logged) == 2
    for run in logged:
        assert "temperature 0.5" in run.info.run_name
        assert "git_commit" not in run.data.tags

    again, said = sweep("-S", "decoding.temperature=0.5,0.9", "--workers", "2")
    assert (again, "worker" in said) == (found, False)
