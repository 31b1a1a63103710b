"""Draw the pool, and read it under each reducer and stopping rule."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping, Sequence

import numpy as np

from tallybench.arms.base import calls_of
from tallybench.arms.sc import judges, stopping, weights
from tallybench.arms.sc.options import Options, Reducer, Rule
from tallybench.arms.vote import heaviest, plurality, winner
from tallybench.types import SAMPLE_ROLES, Answers, Call, Decision, Event, Model, Question, Trace


async def search(question: Question, model: Model, options: Options) -> Trace:
    if options.online:
        return await _draw_until_stopped(options.online, model, options)
    draws = (model.sample(index, model=options.model) for index in range(options.samples))
    pool = await asyncio.gather(*draws)
    judging: list[Awaitable[Event]] = []
    if "p_true" in options.reducers:
        judged = enumerate(pool[: options.judged])
        judging += [judges.verify(question, model, options, sample, n) for n, sample in judged]
    if "usc" in options.reducers:
        budgets = options.budgets_of("usc")
        judging += [judges.select(question, model, options, pool[:k]) for k in budgets]
    return [*pool, *await asyncio.gather(*judging)]


async def _draw_until_stopped(rule: Rule, model: Model, options: Options) -> Trace:
    pool: list[Call] = []
    wave: list[Call] = []
    seen: list[str | None] = []
    while count := stopping.still_needed(rule, seen, options):
        indices = range(len(pool), len(pool) + count)
        wave = await asyncio.gather(*(model.sample(n, wave, options.model) for n in indices))
        pool += wave
        seen += map(model.answer, wave)
    return pool


def decide(trace: Trace, answers: Answers, options: Options) -> Iterator[Decision]:
    pool = calls_of(trace, SAMPLE_ROLES[options.model])
    if options.online:
        yield from _stopped(options.online, pool, answers, options)
        return
    for k in options.budgets_of(""):
        yield plurality(k, pool[:k], answers)
    calls = {event.name: event for event in trace if isinstance(event, Call)}
    for reducer in options.reducers:
        if reducer == "usc":
            yield from _selected(pool, calls, answers, options)
        else:
            yield from _weighted(reducer, pool, calls, answers, options)
    for rule in options.stopping:
        yield from _stopped(rule, pool, answers, options)


def _stopped(
    rule: Rule, pool: Sequence[Call], answers: Answers, options: Options
) -> Iterator[Decision]:
    """The budget is the most that the rule may take."""
    seen, replay = [answers[call.name] for call in pool], not options.online
    stops_at, answer = stopping.stop(rule, seen, options)
    for k in options.budgets_of(rule):
        names = tuple(call.name for call in pool[: min(k, stops_at)])
        details = {"replay": replay, "stopped_at": len(names)}
        final = answer if stops_at <= k else winner(seen[:k])
        yield Decision(k, final, names, names, rule if replay else "", details)


def _weighted(
    reducer: Reducer,
    pool: Sequence[Call],
    calls: Mapping[str, Call],
    answers: Answers,
    options: Options,
) -> Iterator[Decision]:
    budgets, asks = options.budgets_of(reducer), reducer == "p_true"
    scores = {
        n: (calls[f"verify/{n}"].completion.watched or 0.0)
        if asks
        else weights.score(reducer, sample.completion, options)
        for n, sample in enumerate(pool[: budgets[-1]])
        if answers[sample.name] is not None
    }
    for k in budgets:
        names, answered = tuple(call.name for call in pool[:k]), [n for n in scores if n < k]
        answer = None
        if answered:
            weighed = weights.weigh(reducer, np.array([scores[n] for n in answered]), options)
            answer = heaviest([answers[names[n]] for n in answered], weighed.tolist())
        checks = (f"verify/{n}" for n in range(k if asks else 0))
        yield Decision(k, answer, (*names, *checks), names, reducer, {"replay": not asks})


def _selected(
    pool: Sequence[Call], calls: Mapping[str, Call], answers: Answers, options: Options
) -> Iterator[Decision]:
    for k in options.budgets_of("usc"):
        names, judge = tuple(call.name for call in pool[:k]), calls.get(f"select/{k}")
        index = judges.selected(judge, k) if judge else None
        chosen = None if index is None else names[index]
        answer = answers[chosen] if chosen else winner(answers[name] for name in names)
        details = {"chosen": chosen, "fallback": chosen is None, "overflow": judge is None}
        yield Decision(k, answer, (*names, judge.name) if judge else names, names, "usc", details)
