"""The contents of params.yaml, validated once."""

from tallybench.settings.data import DATA_NAMES, Columns, Data, check_kind_name
from tallybench.settings.judging import Guards, Nightly, Prices, TokenPrices, Verdicts
from tallybench.settings.loading import as_taken, load_settings, read_settings, state_folder_in
from tallybench.settings.models import (
    UNNAMED,
    Decoding,
    Discriminator,
    EngineSettings,
    ModelSettings,
    Verifier,
)
from tallybench.settings.paths import in_workspace, own_or_shipped, user_path
from tallybench.settings.whole import Settings, as_run, call_settings

__all__ = [
    "DATA_NAMES",
    "UNNAMED",
    "Columns",
    "Data",
    "Decoding",
    "Discriminator",
    "EngineSettings",
    "Guards",
    "ModelSettings",
    "Nightly",
    "Prices",
    "Settings",
    "TokenPrices",
    "Verdicts",
    "Verifier",
    "as_run",
    "as_taken",
    "call_settings",
    "check_kind_name",
    "in_workspace",
    "load_settings",
    "own_or_shipped",
    "read_settings",
    "state_folder_in",
    "user_path",
]
