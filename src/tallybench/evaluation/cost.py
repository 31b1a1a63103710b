"""The one place where the calls that a decision used become its cost."""

import math
from collections.abc import Iterable
from itertools import filterfalse

from tallybench.settings import Prices
from tallybench.types import Call, Cost, Note, ToolCall, Trace

_UNKNOWN = math.nan  # spreads through every sum that it is part of


def _number(value: float | None) -> float:
    return _UNKNOWN if value is None else value


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _count(value: float) -> int | None:
    return None if math.isnan(value) else int(value)


class Bill:
    """What any choice of a trace's calls costs, with all that they waited for, each once."""

    def __init__(self, trace: Trace, prices: Prices | None):
        self.steps = {event.name: event for event in trace if not isinstance(event, Note)}
        self._prices = prices
        self._waiting = {name: step.after for name, step in self.steps.items() if step.after}
        self._hardware: dict[str, str] = {}
        self._lines: dict[str, tuple[float, ...]] = {}  # filled as they are needed
        self.known: dict[tuple[str, ...], tuple[Cost, tuple[str, ...]]] = {}  # by what is used

    def _line(self, step: Call | ToolCall) -> tuple[float, ...]:
        """The longest chain that ends here, in tokens and in seconds; then what adds up."""
        serial = wall = 0.0
        for name in step.after:
            serial, wall = max(serial, self._lines[name][0]), max(wall, self._lines[name][1])
        if isinstance(step, ToolCall):
            return serial, wall, 0, 0, 0, 0, 0, 0, 0, 0, 0
        done, model = step.completion, step.request.model
        self._hardware[step.name] = done.hardware or "unknown"
        prompt, output = tokens = _number(done.prompt_tokens), _number(done.output_tokens)
        price = self._prices and getattr(self._prices, model)
        return (
            *(serial + output, wall + _number(done.seconds)),
            *((0, 0, *tokens) if step.verification else (*tokens, 0, 0)),
            *(tokens if model == "discriminator" else (0, 0)),
            *(1, _number(done.engine_seconds)),
            (prompt * price.prompt + output * price.output) / 1e6 if price else _UNKNOWN,
        )

    def charged(self, used: Iterable[str]) -> list[str]:
        """In the trace's order."""
        names = set(used)
        pending = [*(self._waiting.keys() & names)]
        while pending:
            earlier = set(self._waiting.get(pending.pop(), ())) - names
            names |= earlier
            pending += earlier
        return [name for name in self.steps if name in names]

    def cost(self, used: tuple[str, ...]) -> tuple[Cost, tuple[str, ...]]:
        """With the hardware that the calls ran on. Variants often use the same calls."""
        if used not in self.known:
            self.known[used] = self._total(self.charged(used))
        return self.known[used]

    def _total(self, names: list[str]) -> tuple[Cost, tuple[str, ...]]:
        for name in filterfalse(self._lines.__contains__, names):
            self._lines[name] = self._line(self.steps[name])
        serial, wall, *columns = zip((0.0,) * 11, *map(self._lines.__getitem__, names), strict=True)
        sums: list[float] = list(map(sum, columns))
        *tokens, calls, seconds, money = sums
        hardware = tuple(sorted(filter(None, set(map(self._hardware.get, names)))))
        if len(hardware) > 1:
            seconds, wall = _UNKNOWN, (_UNKNOWN,)
        if self._prices and self._prices.engine_hour is not None:
            money = seconds / 3600 * self._prices.engine_hour
        made, checked, second = tokens[:2], tokens[2:4], tokens[4:]
        cost = Cost(
            *(_count(made[0]), _count(made[1]), _count(checked[0]), _count(checked[1])),
            *(_count(second[0]), _count(second[1])),
            output_tokens=_count(made[1] + checked[1]),
            total_tokens=_count(sum(made + checked)),
            model_calls=int(calls),
            tool_calls=len(names) - int(calls),
            serial_tokens=None if math.isnan(sum(serial)) else int(max(serial)),
            wall_seconds=None if math.isnan(sum(wall)) else max(wall),
            engine_seconds=_known(seconds),
            money=_known(money) if self._prices else None,
        )
        return cost, hardware
