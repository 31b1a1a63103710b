"""The device and precision that suit this machine."""

import torch

from tallybench.engines.local.operators import cpu_has_bf16
from tallybench.settings import EngineSettings
from tallybench.types import TallyError


def choose_device(settings: EngineSettings) -> torch.device:
    if settings.device == "auto":
        return torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    device = torch.device("cuda:0" if settings.device == "cuda" else settings.device)
    if device.type == "cuda" and device.index >= torch.cuda.device_count():
        raise TallyError(f"engine.device is {settings.device}, but torch sees no such GPU.")
    return device


def choose_precision(settings: EngineSettings) -> str:
    if settings.precision != "auto":
        return settings.precision
    device = choose_device(settings)
    native = torch.cuda.get_device_capability(device)[0] >= 8 if device.type == "cuda" else None
    return "bf16" if (cpu_has_bf16() if native is None else native) else "fp32"
