"""Take the seeded slice, as questions and gold in two files."""

from pathlib import Path

from tallybench.errors import reported
from tallybench.pipeline.freeze import freeze_slice
from tallybench.settings import load_settings
from tallybench.store.run import Inputs

with reported():
    freeze_slice(load_settings(), Path("data/starter.jsonl"), Inputs(Path("data/frozen")))
