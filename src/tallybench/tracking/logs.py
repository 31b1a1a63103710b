"""Log a run: a parent for the comparison, and a child for each arm."""

import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from tallybench.settings import Decoding
from tallybench.store.formats import read_record, write_record
from tallybench.store.run import RunFolder
from tallybench.store.summary import Point, Summary
from tallybench.tracking.store import ARTIFACTS, RUN_TAG, experiment_of, open_store
from tallybench.validation import flatten


def track(results: RunFolder, state: Path, page: str | None = None) -> str:
    """The parent run's id. A run that is logged already is not logged again."""
    # Opening MLflow takes seconds, so our own store is not asked again while it is untouched.
    receipt, database = state / "last-tracked.json", state / "mlflow.db"
    run, own = results.verify()["id"], not os.environ.get("MLFLOW_TRACKING_URI")

    def situation() -> list[object]:
        changed = database.stat().st_mtime_ns if own and database.exists() else None
        return [run, changed, os.environ.get("MLFLOW_EXPERIMENT_NAME")]

    if own and receipt.exists() and (last := read_record(receipt))["situation"] == situation():
        return str(last["parent"])
    with open_store(state) as client:
        parent = log_run(client, experiment_of(client, state), results, page)
    if own:
        write_record(receipt, {"situation": situation(), "parent": parent})
    return parent


def log_run(client: Any, experiment: str, results: RunFolder, page: str | None = None) -> str:
    manifest, summary = results.read_manifest(), results.read_summary()
    earlier = client.search_runs([experiment], f"tags.`{RUN_TAG}` = '{manifest['id']}'")
    for run in earlier:
        if "mlflow.parentRunId" not in run.data.tags and run.info.status == "FINISHED":
            return str(run.info.run_id)
    for run in earlier:  # left by an attempt that was interrupted
        client.delete_run(run.info.run_id)

    tags, settings = _tags(manifest, summary), manifest["settings"]
    short_id = manifest["id"][:8]
    model, source = Path(summary.model).name, Path(summary.source).name
    described = ", ".join([f"{model} on {summary.questions} of {source}", *_sampling(settings)])
    name = ", ".join(filter(None, [described, tags.get("dvc.experiment"), short_id]))
    parent = client.create_run(experiment, tags=tags, run_name=name).info.run_id
    headline = [(f"{row.arm}/accuracy", row.accuracy, row.budget) for row in summary.at_full_budget]
    for found in (found for found in summary.headline if found.difference is not None):
        client.set_tag(parent, f"{found.arm}/verdict", found.verdict)
        ends = ("difference", "low", "high")
        headline += [(f"{found.arm}/{end}", getattr(found, end), found.budget) for end in ends]
    if page:
        client.log_text(parent, page, "report.html")
    log_values(client, parent, settings, headline)
    for file in results.sealed_files():
        client.log_artifact(
            parent, str(results.folder / file), (ARTIFACTS / Path(file)).parent.as_posix()
        )
    for arm, options in settings["arms"].items():
        of_child = tags | {"mlflow.parentRunId": parent, "arm": arm}
        child = client.create_run(experiment, tags=of_child, run_name=f"{arm}: {name}").info.run_id
        shared = {key: settings.get(key) for key in ("model", "decoding")}
        log_values(
            client, child, {"run": shared} | (options or {}), list(_series(summary.rows, arm))
        )
        client.set_terminated(child)
    client.set_terminated(parent)
    return str(parent)


def _sampling(settings: Mapping[str, Any]) -> list[str]:
    """The temperature, and whatever else about its sampling is not as usual."""
    usual = Decoding().model_dump() | {"temperature": None, "seed": 0}
    own = settings.get("decoding", {}) | {"seed": settings.get("seed", 0)}
    return [f"{key} {value}" for key, value in own.items() if value != usual[key]]


def _tags(manifest: Mapping[str, Any], summary: Summary) -> dict[str, str]:
    model = summary.models["generator"]
    # A server's model has no revision that we know: `source` gives only its tokenizer.
    source = (
        {"revision": model["server"].get("version")}
        if "server" in model
        else model.get("source", {})
    )
    tags = {
        RUN_TAG: manifest["id"],
        "mlflow.note.content": "A metric's step is the arm's budget. For the table, run "
        f"`tallybench show --run {manifest['id']}`.",
        "slice": summary.slice,
        "prompts": summary.prompts,
        "parser": summary.parser["hash"],
        "answers": summary.answers.get("name"),
        "answers_hash": summary.answers.get("hash"),
        "model": model["name"],
        "model_revision": source.get("revision") or source.get("files"),
    }
    commit = manifest["git"]["commit"]
    if experiment := os.environ.get("DVC_EXP_NAME"):  # its own commit is made only afterwards
        tags |= {"dvc.experiment": experiment, "git_base_commit": commit}
    else:
        tags |= {"git_commit": commit, "mlflow.source.git.commit": commit}
        tags["git_uncommitted_changes"] = manifest["git"]["uncommitted_changes"]
    return {key: str(value) for key, value in tags.items() if value is not None}


def _series(rows: list[Point], arm: str) -> Iterator[tuple[str, float, int]]:
    """Each measure over the budgets. A variant's are named "variant/measure"."""
    for row in (row for row in rows if row.owner == arm):
        for key, value in asdict(row).items():
            if key != "budget" and type(value) in (int, float):
                yield f"{row.variant}/{key}".removeprefix("/"), value, row.budget


def log_values(
    client: Any, run: str, params: Mapping[str, Any], points: list[tuple[str, float, int]]
) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    metrics = [Metric(key, value, now, step) for key, value, step in points]
    client.log_batch(run, metrics, [Param(*pair) for pair in flatten(params)])
