"""Validate and freeze the parser."""

from pathlib import Path

from tallybench.errors import reported
from tallybench.pipeline.freeze import freeze_parser
from tallybench.settings import load_settings
from tallybench.store.run import Inputs

with reported():
    freeze_parser(Path(load_settings().parser), Inputs(Path("data/frozen")))
