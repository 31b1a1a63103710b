"""MLflow: a parent run for each comparison, and a child for each arm."""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from tallybench.files import replacing
from tallybench.store.formats import read_record, write_record
from tallybench.store.run import RunFolder
from tallybench.types import TallyError

RUN_TAG = "tallybench.run"
_EXPERIMENT = "tallybench"
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}  # not on empty traces
_ARTIFACTS = "run"


@contextmanager
def open_store(state: Path) -> Iterator[Any]:
    """The team's store if MLFLOW_TRACKING_URI is set, else our own SQLite file."""
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # it would break --json
    from mlflow import MlflowClient, MlflowException

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    state.mkdir(parents=True, exist_ok=True)
    # Processes that create the database at once leave it unusable.
    with FileLock(state / "mlflow.lock"):
        try:
            yield MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or _own_store(state))
        except (MlflowException, sqlite3.Error) as error:
            raise TallyError(f"MLflow: {error}") from error


def _own_store(state: Path) -> str:
    from mlflow import MlflowClient

    database, here = state / "mlflow.db", (state / "artifacts").as_uri()
    if not database.exists():
        with replacing(database) as scratch:  # one that is killed half made cannot be opened
            MlflowClient(f"sqlite:///{scratch}")
    # MLflow stores absolute paths, which are wrong once a workspace has moved.
    with closing(sqlite3.connect(database, timeout=120)) as db, db:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
        for (there,) in db.execute(query, ("file://%/artifacts",)).fetchall():
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                change = f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE ? != ?"
                db.execute(change, (there, here, there, here))
    return f"sqlite:///{database}"


def experiment_of(client: Any, state: Path, suffix: str = "") -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _EXPERIMENT) + suffix
    found = client.get_experiment_by_name(name)
    if found is None:
        own = not os.environ.get("MLFLOW_TRACKING_URI")
        artifacts = (state / "artifacts").as_uri() if own else None
        return str(client.create_experiment(name, artifacts, _OPENS_ON_RUNS))
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    return str(found.experiment_id)


def track(results: RunFolder, state: Path) -> str:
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
        parent = log_run(client, experiment_of(client, state), results)
    if own:
        write_record(receipt, {"situation": situation(), "parent": parent})
    return parent


def log_run(client: Any, experiment: str, results: RunFolder) -> str:
    manifest, summary = results.read_manifest(), results.read_summary()
    earlier = client.search_runs([experiment], f"tags.`{RUN_TAG}` = '{manifest['id']}'")
    for run in earlier:
        if "mlflow.parentRunId" not in run.data.tags and run.info.status == "FINISHED":
            return str(run.info.run_id)
    for run in earlier:  # left by an attempt that was interrupted
        client.delete_run(run.info.run_id)

    tags, settings = _tags(manifest, summary), manifest["settings"]
    name = f"{Path(settings['model']['name']).name} on {settings['data']['name']}"
    parent = client.create_run(experiment, tags=tags, run_name=name).info.run_id
    full_budgets = {row["arm"]: row for row in summary["rows"]}.values()
    headline = [(f"{row['arm']}/accuracy", row["accuracy"], row["budget"]) for row in full_budgets]
    log_values(client, parent, settings, headline)
    for file in results.sealed_files():
        client.log_artifact(
            parent, str(results.folder / file), (_ARTIFACTS / Path(file)).parent.as_posix()
        )
    for arm, options in settings["arms"].items():
        of_child = tags | {"mlflow.parentRunId": parent, "arm": arm}
        child = client.create_run(experiment, tags=of_child, run_name=arm).info.run_id
        log_values(client, child, options or {}, list(_series(summary["rows"], arm)))
        client.set_terminated(child)
    client.set_terminated(parent)
    return str(parent)


def _tags(manifest: Mapping[str, Any], summary: Mapping[str, Any]) -> dict[str, str]:
    model = summary["models"]["generator"]
    source = model.get("source", {})
    tags = {
        RUN_TAG: manifest["id"],
        "mlflow.note.content": f"Steps are budgets. See `tallybench show --run {manifest['id']}`.",
        "slice": summary["slice"],
        "prompts": summary["prompts"],
        "parser": summary["parser"]["hash"],
        "model": model["name"],
        "model_revision": source.get("revision") or source.get("files"),
        "git_commit": manifest["git"]["commit"],
        "mlflow.source.git.commit": manifest["git"]["commit"],
        "git_uncommitted_changes": manifest["git"]["uncommitted_changes"],
    }
    return {key: str(value) for key, value in tags.items() if value is not None}


def _series(rows: list[dict[str, Any]], arm: str) -> Iterator[tuple[str, float, int]]:
    """Each measure over the budgets. A variant's are named "variant/measure"."""
    for row in rows:
        owner, _, variant = row["arm"].partition("/")
        for key, value in row.items():
            if owner == arm and key != "budget" and type(value) in (int, float):
                yield f"{variant}/{key}".removeprefix("/"), value, row["budget"]


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value)


def log_values(
    client: Any, run: str, params: Mapping[str, Any], points: list[tuple[str, float, int]]
) -> None:
    from mlflow.entities import Metric, Param

    now = int(time.time() * 1000)
    metrics = [Metric(key, value, now, step) for key, value, step in points]
    client.log_batch(run, metrics, [Param(*pair) for pair in flatten(params)])


def _finished(client: Any) -> list[Any]:
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    query = f"tags.`{RUN_TAG}` != '' AND attributes.status = 'FINISHED'"
    page = client.search_runs(experiments, query)
    runs = list(page)
    while page.token:
        page = client.search_runs(experiments, query, page_token=page.token)
        runs += page
    return runs


def download_run(reference: str, state: Path, into: Path) -> RunFolder | None:
    """By the start of its MLflow id, one of its children's, or its own id."""
    with open_store(state) as client:
        runs = _finished(client)
        found = {
            run.data.tags.get("mlflow.parentRunId", run.info.run_id)
            for run in runs
            if run.info.run_id.startswith(reference) or run.data.tags[RUN_TAG].startswith(reference)
        }
        if len(found) > 1:
            raise TallyError(f"'{reference}' starts the ids of {len(found)} runs: give more of it.")
        if not found:
            return None
        parent = next(run for run in runs if run.info.run_id in found)
        folder = RunFolder(
            Path(client.download_artifacts(parent.info.run_id, _ARTIFACTS, str(into)))
        )
        if folder.read_manifest()["id"] != parent.data.tags[RUN_TAG]:
            raise TallyError(f"The artifacts of MLflow run {parent.info.run_id} were replaced.")
        return folder


def logged_accuracies(state: Path) -> Iterator[dict[str, Any]]:
    """Every accuracy that a past run reported, newest run first."""
    with open_store(state) as client:
        for run in _finished(client):
            tags = run.data.tags
            keys = (key for key in run.data.metrics if key.rpartition("/")[2] == "accuracy")
            for key in keys if "arm" in tags else ():
                for point in client.get_metric_history(run.info.run_id, key):
                    yield {
                        "mlflow_run": tags["mlflow.parentRunId"],
                        "run": tags[RUN_TAG],
                        "date": time.strftime(
                            "%Y-%m-%d %H:%M", time.gmtime(run.info.start_time / 1000)
                        ),
                        "arm": f"{tags['arm']}/{key}".removesuffix("/accuracy"),
                        "budget": point.step,
                        "accuracy": point.value,
                        "model": tags["model"],
                        "parser": tags["parser"],
                    }
