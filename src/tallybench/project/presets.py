"""Edit params.yaml: a whole preset for `tallybench use`, or single values for `tallybench set`."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tallybench import shipped
from tallybench.files import read_text, read_yaml, write_bytes
from tallybench.settings import Settings, read_settings
from tallybench.types import TallyError
from tallybench.validation import suggest, validate

_FOLDER = Path("data/presets")
_OF_ONE_DATA_SET = ("path", "config", "revision", "train", "answers")


def _presets() -> dict[str, Path]:
    return {
        p.stem: p
        for root in (shipped.ROOT, Path())
        for p in sorted((root / _FOLDER).glob("*.yaml"))
    }


def usual_arms() -> dict[str, Any]:
    return dict(read_yaml(shipped.ROOT / _FOLDER / "quick.yaml")["arms"])


def preset_models() -> dict[str, str | None]:
    """The revision that the presets give each of their models."""
    models = (read_yaml(path).get("model") or {} for path in _presets().values())
    return {model["name"]: model.get("revision") for model in models if "name" in model}


def apply_preset(name: str, params: Path) -> str | None:
    """Returns the user's own model if it was kept in place of the preset's."""
    presets, current = _presets(), read_settings(params)
    if name not in presets:
        raise TallyError(f"There is no preset '{name}': {suggest(name, list(presets))}")
    yaml = _round_trip()
    document, preset = yaml.load(read_text(params)), yaml.load(read_text(presets[name]))

    model, theirs = current.model, preset_models()
    is_own = bool(
        model.name not in theirs or model.adapter or model.revision not in (None, *theirs.values())
    )
    if is_own:
        preset.pop("model", None)
    if current.engine.kind == "server":  # the address says where the user's model is
        preset.pop("engine", None)
    chosen = preset.get("data", {}).get("name")
    if chosen == "starter" or (chosen and current.data.name not in (chosen, "starter")):
        for key in _OF_ONE_DATA_SET:
            if getattr(current.data, key):
                preset["data"].setdefault(key, None)
    if current.data.token_limit and "size" in preset.get("data", {}):
        preset["data"].setdefault("token_limit", None)
    for key, value in preset.items():
        if key != "arms" and isinstance(value, dict) and isinstance(document.get(key), dict):
            document[key].update(value)
        elif key == "arms":
            _replace_arms(document[key], value)
        else:
            document[key] = value
    _save(yaml, document, params, f"the preset {name}")
    return model.name if is_own else None


def set_values(changes: Sequence[str], params: Path) -> None:
    """Each change is a dotted key, an equals sign and a value in YAML."""
    read_settings(params)
    document = (yaml := _round_trip()).load(read_text(params))
    apply_changes(changes, document)
    _save(yaml, document, params, " ".join(changes))


def apply_changes(changes: Sequence[str], document: Any) -> None:
    yaml = _round_trip()
    for change in changes:
        path, equals, written = change.partition("=")
        *sections, key = path.split(".")
        place = document
        try:
            for section in sections:
                place[section] = place.get(section) or {}
                place = place[section]
            place[key] = yaml.load(written)
        except YAMLError, AttributeError, TypeError:
            equals = ""
        if not equals:
            raise TallyError(f"'{change}' is not a setting and its value, such as data.size=100.")


def _round_trip() -> YAML:
    """It keeps the comments."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 1000  # or a long value would be broken in the middle of a list
    yaml.representer.add_representer(type(None), _write_null)
    return yaml


def _save(yaml: YAML, document: Any, params: Path, change: str) -> None:
    validate(Settings, document, f"{params} with {change}")
    text = io.BytesIO()
    yaml.dump(document, text)
    write_bytes(params, text.getvalue())


def _replace_arms(arms: Any, wanted: Any) -> None:
    for name in [name for name in arms if name not in wanted]:
        del arms[name]
    arms.update(wanted)


def _write_null(representer: Any, _: None) -> Any:
    return representer.represent_scalar("tag:yaml.org,2002:null", "null")
