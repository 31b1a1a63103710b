"""Validate and freeze the prompts."""

from pathlib import Path

from tallybench.errors import reported
from tallybench.pipeline.freeze import freeze_prompts
from tallybench.settings import load_settings
from tallybench.store.run import Inputs

with reported():
    freeze_prompts(Path(load_settings().prompts), Inputs(Path("data/frozen")))
