"""Pin and open a server that someone else runs."""

import os
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from tallybench.engines.codec import Codec
from tallybench.engines.server.completion import chat, continue_tokens
from tallybench.engines.server.endpoint import Endpoint
from tallybench.engines.server.engine import SameModel, ServerEngine
from tallybench.engines.server.profile import (
    Fingerprint,
    Profile,
    check_tokenizer,
    discover,
    fingerprint,
    gives_top_logprobs,
)
from tallybench.settings import EngineSettings, ModelSettings
from tallybench.store.formats import read_record, write_record
from tallybench.types import TallyError

_CONCURRENCY = 64


def _endpoint(model: ModelSettings, settings: EngineSettings) -> Endpoint:
    url = getattr(model, "url", None) or settings.url
    return Endpoint(str(url), os.environ.get(settings.api_key_env, "").strip(), settings)


async def pin_server(model: ModelSettings, settings: EngineSettings, state: Path) -> dict[str, Any]:
    if model.adapter and not model.served_as:
        raise TallyError("The server applies the adapter: set model.served_as to its name there.")
    async with aclosing(_endpoint(model, settings)) as endpoint:
        name = model.served_as or model.name
        profile = await discover(endpoint, name, settings.api, model.thinking)
        seen = await fingerprint(endpoint, profile)
        top_logprobs = await gives_top_logprobs(endpoint, profile)
    server = {"profile": asdict(profile), "fingerprint": asdict(_recognise(seen, state))}
    return {"server": server, "top_logprobs": top_logprobs}


def _recognise(seen: Fingerprint, state: Path) -> Fingerprint:
    """The first fingerprint taken of this model, so that its cached calls still count."""
    path = state / "servers.json"
    with FileLock(path.with_suffix(".lock")):
        known = read_record(path)["fingerprints"] if path.exists() else []
        for entry in known:
            if seen.matches(Fingerprint(**entry)):
                return Fingerprint(**entry)
        write_record(path, {"fingerprints": [*known, asdict(seen)]})
    return seen


async def open_server(
    model: ModelSettings,
    settings: EngineSettings,
    pin: dict[str, Any],
    load_codec: Callable[[], Codec],
) -> ServerEngine:
    profile, endpoint = Profile(**pin["profile"]), _endpoint(model, settings)
    try:
        if profile.api == "chat":
            complete = partial(chat, endpoint, profile, model.thinking)
        else:
            codec = load_codec()
            await check_tokenizer(endpoint, profile, codec)
            complete = partial(continue_tokens, endpoint, profile, codec)
    except BaseException:
        await endpoint.aclose()
        raise
    guarded = SameModel(complete, endpoint, profile, Fingerprint(**pin["fingerprint"]))
    return ServerEngine(guarded, settings.batch or _CONCURRENCY, endpoint.aclose)
