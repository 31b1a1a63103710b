"""Log the run to MLflow, with all that an audit needs."""

from pathlib import Path

from tallybench.errors import reported
from tallybench.settings import load_settings
from tallybench.store.formats import write_record
from tallybench.store.run import RunFolder
from tallybench.tracking import track

with reported():
    run_id = track(RunFolder(Path("results")), load_settings().state_folder)
    write_record(Path("results/mlflow.json"), {"run_id": run_id})
