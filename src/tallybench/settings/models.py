"""The models, the engine that runs them, and how they are sampled."""

import json
import re
from datetime import date
from functools import cache
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from tallybench.types import Shaping
from tallybench.validation import Section

UNNAMED = "the model on the server"  # `model.name`, where `engine.url` alone was given
_OUR_FIELDS = {"model", "prompt", "messages", "n", "best_of", "stream", "echo", "seed", "stop"}
_OUR_FIELDS |= {"temperature", "top_p", "max_tokens", "max_completion_tokens", "logprobs"}


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError(
            "settings are stored with the results, so the address may hold no password or query; "
            "put the key in the variable that engine.api_key_env names"
        )
    return url.rstrip("/") if parts.path.strip("/") else url.rstrip("/") + "/v1"


def _check_body(body: dict[str, Any]) -> dict[str, Any]:
    if taken := sorted(body.keys() & _OUR_FIELDS):
        raise ValueError(f"tallybench sets '{taken[0]}' itself, from `model` and `decoding`")
    if re.search(
        r'(api[-_]?key|secret|password|authorization|access_token)":', json.dumps(body), re.I
    ):
        raise ValueError("settings are stored with the results, so they may hold no key")
    return body


Url = Annotated[str, AfterValidator(_check_url)]
ExtraBody = Annotated[dict[str, JsonValue], AfterValidator(_check_body)]
Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]


class ModelSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    revision: str | None = None
    adapter: str | None = None
    chat: bool | None = None
    thinking: bool = False
    served_as: str | None = None
    version: str | None = None
    parameters: PositiveFloat | None = None

    @field_validator("version", mode="before")
    @classmethod
    def _date_as_text(cls, version: object) -> object:
        return str(version) if isinstance(version, date) else version


class Discriminator(ModelSettings):
    url: Url | None = None
    api_key_env: Variable = "TALLYBENCH_DISCRIMINATOR_API_KEY"
    extra_body: ExtraBody | None = None


class Verifier(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    revision: str | None = None
    version: str | None = None
    parameters: NonNegativeFloat | None = None
    separator: str = Field(default="\n", min_length=1)
    url: Url | None = None
    served_as: str | None = None
    api_key_env: Variable = "TALLYBENCH_VERIFIER_API_KEY"

    @property
    def is_function(self) -> bool:
        return self.name.endswith(".py")

    @model_validator(mode="after")
    def _function_declares_its_cost(self) -> Self:
        if self.is_function and self.parameters is None:
            raise ValueError(
                "a function must declare its cost: set verifier.parameters to the size of the "
                "model that it runs, or to 0 if it runs none"
            )
        if self.is_function and self.url:
            raise ValueError("a function runs here, so it takes no verifier.url")
        return self


class EngineSettings(Section):
    kind: Literal["local", "vllm", "server"] = "local"
    batch: PositiveInt | None = None
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    memory_gb: PositiveFloat | None = None
    url: Url | None = None
    api: Literal["auto", "completions", "chat"] = "auto"
    api_key_env: Variable = "TALLYBENCH_API_KEY"
    extra_body: ExtraBody | None = None
    timeout: PositiveFloat = 600
    retries: NonNegativeInt = 6
    vllm_args: str = ""
    vllm_command: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _url_means_server(cls, values: Any) -> Any:
        has_url = isinstance(values, dict) and values.get("url")
        return values | {"kind": "server"} if has_url else values

    @model_validator(mode="after")
    def _server_has_url(self) -> Self:
        if self.kind == "server" and not self.url:
            raise ValueError("kind 'server' needs engine.url")
        if self.kind != "server" and self.extra_body:
            raise ValueError("extra_body is sent to a server, so it needs engine.url")
        if re.search(r"--(api[-_]key|hf[-_]token)", self.vllm_args):
            raise ValueError("settings are stored with the results, so vllm_args may hold no key")
        return self


_shared_shaping = cache(Shaping)  # one object for all the calls that have it


class Decoding(Section):
    temperature: float = Field(default=0.7, ge=0.01, le=2)
    top_p: float = Field(default=0.95, gt=0, le=1)
    max_tokens: PositiveInt = 256
    top_k: NonNegativeInt = 0
    min_p: float = Field(default=0.0, ge=0, lt=1)
    presence_penalty: float = Field(default=0.0, ge=-2, le=2)
    repetition_penalty: float = Field(default=1.0, gt=0, le=2)

    @field_validator("top_k", mode="before")
    @classmethod
    def _off_as_servers_write_it(cls, top_k: object) -> object:
        return 0 if top_k in (None, -1) else top_k

    def shaping(self, sampled: bool) -> Shaping:
        """Top-k and min-p cannot change the likeliest token, so greedy calls leave them out."""
        cutoffs = (self.top_k, self.min_p) if sampled else (0, 0.0)
        return _shared_shaping(*cutoffs, self.presence_penalty, self.repetition_penalty)
