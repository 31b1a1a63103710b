"""Samples that are declared independent must look it.

Equal text alone proves nothing, since an easy question has one likely solution. What honest
samples almost never share is a start that was *unlikely* under the distribution they came from.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from os.path import commonprefix

from tallybench.guards.expectations import Row, Validator, finding
from tallybench.types import Completion, Request, Search

ALPHA = 0.001  # for each test, in each run
_REMEDY = "The engine is repeating draws: check that it honours seeds and caches no replies."


def pair_limit(pairs: int) -> float:
    return math.log(pairs / ALPHA)


def group_limit(groups: int) -> float:
    return math.log(groups / ALPHA)


def _shared_surprisal(first: Completion, second: Completion) -> float:
    shared = len(commonprefix([first.tokens.tolist(), second.tokens.tolist()]))
    return min(sum(first.surprisal[:shared]), sum(second.surprisal[:shared]))


class Independence:
    def __init__(self) -> None:
        self._seeds: list[Row] = []
        self._requests: list[Row] = []
        self._groups: list[Row] = []
        self._unbounded = 0

    def observe(self, searches: Sequence[Search]) -> None:
        # Arms share samples, which is no repetition.
        samples = {
            (search.repeat, call.name, call.key): call
            for search in searches
            for call in search.calls
            if call.kind == "sample"
        }
        question = searches[0].question
        groups: dict[Request, list[Completion]] = {}
        for call in samples.values():
            self._seeds.append({"question": question, "id": f"{question} {call.request.seed}"})
            if call.completion.request_id:
                self._requests.append({"question": question, "id": call.completion.request_id})
            groups.setdefault(replace(call.request, seed=0), []).append(call.completion)
        for group in (group for group in groups.values() if len(group) > 1):
            if any(completion.text and not completion.surprisal for completion in group):
                self._unbounded += 1
                continue
            group.sort(key=lambda completion: completion.tokens)  # closest relatives side by side
            self._groups.append(
                {
                    "question": question,
                    "pairs": math.comb(len(group), 2),
                    "pair": max(_shared_surprisal(*pair) for pair in pairwise(group)),
                    "all": (len(group) - 1) * _shared_surprisal(group[0], group[-1]),
                }
            )

    def findings(self, validator: Validator) -> Iterator[Row]:
        if not self._seeds:
            return
        failures = list(self._failures(validator))
        for failure in failures:
            yield finding("independence", "failed", f"{failure} {_REMEDY}")
        if not failures and self._unbounded:
            message = "Seeds are distinct, but without logprobs shared text cannot be judged."
            yield finding("independence", "unverified", message)
        elif not failures:
            message = f"No repeated draw among {len(self._seeds)} samples."
            yield finding("independence", "passed", message)

    def _failures(self, validator: Validator) -> Iterator[str]:
        for what, rows in (("seed", self._seeds), ("request id", self._requests)):
            if rows and (repeated := validator.repeated(rows, "id")):
                yield f"A {what} is repeated in question {repeated[0]['question']}."
        if not self._groups:
            return
        tests = (
            ("Two", "pair", pair_limit(sum(group["pairs"] for group in self._groups))),
            ("All", "all", group_limit(len(self._groups))),
        )
        for who, column, limit in tests:
            if suspects := validator.above(self._groups, column, limit):
                yield (
                    f"{who} samples of question {suspects[0]['question']} share a start too "
                    f"unlikely for chance ({suspects[0][column]:.1f} nats, limit {limit:.1f}; "
                    f"{len(suspects)} questions in all)."
                )
