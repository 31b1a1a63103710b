"""Pin the models, libraries and code, and take pulled results into the call cache."""

from pathlib import Path

from tallybench.errors import reported
from tallybench.pipeline.pin import refill_cache, write_pin
from tallybench.settings import load_settings
from tallybench.store.run import Inputs, RunFolder

with reported():
    settings = load_settings()
    write_pin(settings, Inputs(Path("data/frozen")))
    refill_cache(settings, RunFolder(Path("results")))
