"""Fix exactly which model answers, in a record that is byte-stable while that holds."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tallybench.engines.weights import Source
from tallybench.files import sha256
from tallybench.settings import ModelSettings, Settings
from tallybench.types import Feature, TallyError


def pin_model(model: ModelSettings, section: str, settings: Settings) -> dict[str, Any]:
    pin: dict[str, Any] = {"name": model.name, "chat": model.chat, "thinking": model.thinking}
    if settings.engine.kind == "server":
        from tallybench.engines.server.attach import pin_server

        pin |= asyncio.run(pin_server(model, settings.engine, settings.state_folder))
        if pin["server"]["profile"]["api"] == "chat":
            return pin  # the server has the tokenizer and the template
    elif getattr(model, "url", None):
        raise TallyError(f"{section}.url is used only when engine.kind is 'server'.")
    elif model.adapter:
        name, _, revision = model.adapter.partition("@")
        pin["adapter"] = asdict(Source.pin(name, revision or None, f"{section}.adapter"))
    source = Source.pin(model.name, model.revision, f"{section}.name")
    if not (source.description() / "config.json").is_file():
        raise TallyError(
            f"{section}.name: {model.name} has no config.json. For a LoRA adapter, name its base "
            f"model here and the adapter in {section}.adapter."
        )
    template = _chat_template(source.description())
    return pin | {
        "source": asdict(source),
        "tokenizer": source.tokenizer_hash(),
        "chat_template": template and sha256(template.encode()),
    }


def _chat_template(folder: Path) -> str | None:
    if (own_file := folder / "chat_template.jinja").is_file():
        return own_file.read_text(encoding="utf-8")
    config = folder / "tokenizer_config.json"
    template = json.loads(config.read_bytes()).get("chat_template") if config.is_file() else None
    return template and str(template)


def features(pin: dict[str, Any]) -> set[Feature]:
    if "server" not in pin:
        return {"continuation", "logprobs", "top_logprobs"}
    from tallybench.engines.server.profile import Profile

    offered = Profile(**pin["server"]["profile"]).features
    return offered | {"top_logprobs"} if pin["top_logprobs"] else offered
