"""The one function that turns the calls a decision used into its cost."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from tallybench.settings import Prices
from tallybench.types import Call, Cost, ToolCall

N = TypeVar("N", int, float)
Steps = Mapping[str, Call | ToolCall]  # a trace's calls by name, in its order


def _sum(values: Iterable[N | None]) -> N | None:
    """Unknown if any part is."""
    listed = list(values)
    known = [value for value in listed if value is not None]
    return sum(known) if len(known) == len(listed) else None


def charged(steps: Steps, used: Iterable[str]) -> list[Call | ToolCall]:
    """The calls used and all that they waited for, each once."""
    names, pending = set(), list(used)
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            pending += steps[name].after
    return [step for name, step in steps.items() if name in names]


def hardware_of(steps: Iterable[Call | ToolCall]) -> tuple[str, ...]:
    calls = (step for step in steps if isinstance(step, Call))
    return tuple(sorted({call.completion.hardware or "unknown" for call in calls}))


def cost_of(steps: list[Call | ToolCall], prices: Prices | None) -> Cost:
    calls = [step for step in steps if isinstance(step, Call)]
    generation = _tokens([call for call in calls if not call.verification])
    verification = _tokens([call for call in calls if call.verification])
    timed = len(hardware_of(calls)) <= 1
    engine_seconds = _sum(call.completion.engine_seconds for call in calls) if timed else None
    serial = _longest_chain(steps, "output_tokens")
    return Cost(
        *generation,
        *verification,
        *_tokens([call for call in calls if call.request.model == "discriminator"]),
        output_tokens=_sum([generation[1], verification[1]]),
        total_tokens=_sum([*generation, *verification]),
        model_calls=len(calls),
        tool_calls=len(steps) - len(calls),
        serial_tokens=None if serial is None else int(serial),
        wall_seconds=_longest_chain(steps, "seconds") if timed else None,
        engine_seconds=engine_seconds,
        money=_money(calls, engine_seconds, prices) if prices else None,
    )


def _tokens(calls: list[Call]) -> tuple[int | None, int | None]:
    return (
        _sum(call.completion.prompt_tokens for call in calls),
        _sum(call.completion.output_tokens for call in calls),
    )


def _longest_chain(steps: list[Call | ToolCall], measure: str) -> float | None:
    ends: dict[str, float] = {}
    for step in steps:
        length = getattr(step.completion, measure) if isinstance(step, Call) else 0
        if length is None:
            return None
        ends[step.name] = length + max((ends[name] for name in step.after), default=0)
    return max(ends.values(), default=0)


def _money(calls: list[Call], engine_seconds: float | None, prices: Prices) -> float | None:
    if prices.engine_hour is not None:
        return None if engine_seconds is None else engine_seconds / 3600 * prices.engine_hour
    total = 0.0
    for call in calls:
        price = getattr(prices, call.request.model)
        prompt, output = call.completion.prompt_tokens, call.completion.output_tokens
        if price is None or prompt is None or output is None:
            return None
        total += (prompt * price.prompt + output * price.output) / 1e6
    return total
