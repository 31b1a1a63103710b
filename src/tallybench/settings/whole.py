"""All the settings together, and what a run makes of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tallybench import shipped
from tallybench.settings.data import Data
from tallybench.settings.judging import Guards, Nightly, Prices, Verdicts
from tallybench.settings.models import (
    UNNAMED,
    Decoding,
    Discriminator,
    EngineSettings,
    ModelSettings,
    Verifier,
)
from tallybench.settings.paths import in_workspace
from tallybench.types import ModelRole
from tallybench.validation import Section, validate

ArmName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]


class Settings(Section):
    seed: int = 0
    repeats: PositiveInt = 1
    data: Data = Field(default_factory=Data)
    model: ModelSettings
    discriminator: Discriminator | None = None
    verifier: Verifier | None = None
    engine: EngineSettings = Field(default_factory=EngineSettings)
    decoding: Decoding = Field(default_factory=Decoding)
    prompts: str = shipped.prompts_path("number")
    shots: NonNegativeInt | None = None
    parser: str = shipped.parser_path("number")
    arms: dict[ArmName, dict[str, Any] | None] = Field(min_length=1)
    guards: Guards = Field(default_factory=Guards)
    verdicts: Verdicts = Field(default_factory=Verdicts)
    prices: Prices | None = None
    nightly: Nightly = Field(default_factory=Nightly)
    state: str = ".tallybench"

    @model_validator(mode="before")
    @classmethod
    def _a_server_can_name_its_model(cls, values: Any) -> Any:
        match values:
            case {"engine": {"url": str()}} if isinstance(model := values.get("model") or {}, dict):
                return values | {"model": model | {"name": model.get("name") or UNNAMED}}
        return values

    @field_validator("prompts", "parser", mode="before")
    @classmethod
    def _null_is_the_default(cls, path: object, info: ValidationInfo) -> object:
        return cls.model_fields[str(info.field_name)].default if path is None else path

    @model_validator(mode="after")
    def _arms_decode_validly(self) -> Self:
        for arm in self.arms:
            self.decoding_of(arm)
        return self

    def decoding_of(self, arm: str) -> Decoding:
        if (own := (self.arms[arm] or {}).get("decoding")) is None:
            return self.decoding
        merged = self.decoding.model_dump() | own if isinstance(own, dict) else own
        return validate(Decoding, merged, f"arms.{arm}.decoding")

    @property
    def longest_sample(self) -> int:
        return max(self.decoding_of(arm).max_tokens for arm in self.arms)

    def with_answers(self, kind: str) -> Settings:
        """The kind of answer brings its own parser and prompts, in place of those for numbers."""
        own: dict[str, Any] = {"data": self.data.model_copy(update={"answers": kind})}
        if self.parser == shipped.parser_path("number"):
            own["parser"] = shipped.parser_path(kind)
        if self.prompts == shipped.prompts_path("number"):
            own["prompts"] = shipped.prompts_path(kind)
        return self.model_copy(update=own)

    def engine_of(self, role: ModelRole) -> EngineSettings:
        """A discriminator on another server gets neither the first one's key nor its fields."""
        second = self.discriminator if role == "discriminator" else None
        if second is None:
            return self.engine
        own: dict[str, Any] = {"extra_body": second.extra_body} if second.extra_body else {}
        if second.url not in (None, self.engine.url):
            own = second.model_dump(include={"url", "api_key_env", "extra_body"})
        return self.engine.model_copy(update=own)

    @property
    def models(self) -> dict[ModelRole, ModelSettings]:
        if self.discriminator is None:
            return {"generator": self.model}
        return {"generator": self.model, "discriminator": self.discriminator}

    @property
    def state_folder(self) -> Path:
        return in_workspace(self.state)

    @property
    def cache_path(self) -> Path:
        return self.state_folder / "calls.sqlite"


_CALL_SETTINGS = {"seed", "repeats", "model", "discriminator", "engine", "decoding", "arms"}


def call_settings(settings: Settings) -> dict[str, Any]:
    """Those that decide which calls are made. A size that is `auto` depends on a few more."""
    grows = any((arm or {}).get("samples") == "auto" for arm in settings.arms.values())
    more = {"data", "verdicts", "prices"} if grows or settings.data.size == "auto" else set()
    more |= {"verifier"} if settings.verifier else set()
    return settings.model_dump(mode="json", include=_CALL_SETTINGS | more)


def as_run(settings: Settings, settled: Mapping[str, Any]) -> Settings:
    """With what a server forced on the run, and the sizes that `auto` came to."""
    decoding = settings.decoding.model_copy(update=settled.get("decoding", {}))
    arms = {n: arm for n, arm in settings.arms.items() if n not in settled.get("without_arms", ())}
    for name, samples in settled.get("pools", {}).items():
        if (arm := arms.get(name)) and arm.get("samples") == "auto":
            arms[name] = arm | {"samples": samples}
    data = settings.data
    if data.size == "auto" and "looks" in settled:
        data = data.model_copy(update={"size": settled["questions"]})
    return settings.model_copy(update={"decoding": decoding, "arms": arms, "data": data})
