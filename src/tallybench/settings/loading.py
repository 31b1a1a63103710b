"""Read params.yaml, and settle what one setting implies for another."""

from contextlib import suppress
from pathlib import Path

from tallybench.files import read_yaml
from tallybench.settings.data import Data
from tallybench.settings.paths import in_workspace, user_path
from tallybench.settings.whole import Settings
from tallybench.types import TallyError
from tallybench.validation import validate


def read_settings(path: Path) -> Settings:
    """As they are written."""
    if not path.is_file():
        raise TallyError(f"No {path} here: go to a workspace, or make one with `tallybench init`.")
    return validate(Settings, read_yaml(path), str(path))


def load_settings(path: Path = Path("params.yaml")) -> Settings:
    return as_taken(read_settings(path), str(path))


def state_folder_in(path: Path) -> Path:
    """Even if the other settings are invalid. A file that cannot be read gives the default."""
    state = Settings.model_fields["state"].default
    with suppress(TallyError):
        match read_yaml(path):
            case {"state": str(written)}:
                state = written
    return in_workspace(state)


def as_taken(settings: Settings, path: str) -> Settings:
    """As a run takes them. `path` names where they were written."""
    if settings.data.token_limit and settings.data.size != "auto":
        raise TallyError(f"{path}: data.token_limit applies only when data.size is auto.")
    if (settings.data.config or settings.data.revision) and "/" not in settings.data.name:
        raise TallyError(
            f"{path}: data.config and data.revision apply only to a data set named as owner/name."
        )
    verdicts = settings.verdicts
    if settings.verifier and verdicts.axis == "output_tokens":  # on which a verifier would be free
        axis = "total_tokens" if settings.engine.kind == "server" else "flops"
        verdicts = verdicts.model_copy(update={"axis": axis})
    return settings.model_copy(
        update={"data": _named_by_its_path(settings.data), "verdicts": verdicts}
    )


def _named_by_its_path(data: Data) -> Data:
    """Setting only `data.path` chooses that file over the starter questions."""
    if data.name != "starter":
        return data
    if data.path and user_path(data.path).is_dir():
        raise TallyError(
            f"data.path is the folder {data.path}, which the starter questions do not use. Set "
            "data.name to the data set that it holds a copy of, or else set data.path to null."
        )
    if not data.path and data.split != "test":
        raise TallyError("The starter questions have no train split: set data.split to test.")
    return data.model_copy(update={"name": "file"}) if data.path else data
