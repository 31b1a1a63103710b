"""The ledger: every call in calls.parquet, and each arm's use of them in traces.parquet.

Both files are in question order and break their row groups at the same questions, so that a run
of any size is read a piece at a time.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from tallybench.store import completions
from tallybench.store.run import RunFolder
from tallybench.store.tables import Row, open_table, table_writer
from tallybench.types import (
    Call,
    Completion,
    Event,
    Note,
    Preamble,
    Prompt,
    Request,
    Search,
    ToolCall,
)

_GROUP_EVENTS = 8192
_TEXT, _INT, _FLOAT = pa.string(), pa.int64(), pa.float64()
_REQUEST = (
    {"model": _TEXT, "temperature": _FLOAT, "top_p": _FLOAT}
    | dict.fromkeys(["seed", "max_tokens", "max_new_tokens"], _INT)
    | {"top_logprobs": pa.bool_(), "watch": _TEXT}
)
CALLS = pa.schema(
    dict.fromkeys(["question", "key"], _TEXT)
    | {"preamble": pa.dictionary(pa.int32(), _TEXT), "user": _TEXT, "prefill": _TEXT}
    | {"stop": pa.list_(_TEXT)}
    | _REQUEST
    | dict.fromkeys(["text", "finish", "request_id", "hardware", "software"], _TEXT)
    | dict.fromkeys(["prompt_tokens", "output_tokens", "peak_gpu_bytes"], _INT)
    | dict.fromkeys(["seconds", "engine_seconds", "watched"], _FLOAT)
    | dict.fromkeys(completions.ARRAYS, pa.binary())
)
TRACES = pa.schema(
    {"question": _TEXT, "arm": _TEXT, "repeat": _INT}
    | dict.fromkeys(["event", "name", "key", "kind", "data"], _TEXT)
    | {"after": pa.list_(_TEXT), "verification": pa.bool_()}
)


@cache
def _preamble_text(preamble: Preamble) -> str:
    return json.dumps(asdict(preamble))


@cache
def _preamble(text: str) -> Preamble:
    stored = json.loads(text)
    return Preamble(stored["system"], tuple(map(tuple, stored["examples"])))


def _call_row(question: str, call: Call) -> Row:
    prompt = call.request.prompt
    return {
        "question": question,
        "key": call.key,
        "preamble": _preamble_text(prompt.preamble),
        "user": prompt.user,
        "prefill": prompt.prefill,
        "stop": prompt.stop,
        **{name: getattr(call.request, name) for name in _REQUEST},
        **completions.to_row(call.completion),
    }


def _event_row(search: Search, event: Event) -> Row:
    row: Row = {"question": search.question, "arm": search.arm, "repeat": search.repeat}
    row["name"] = event.name
    if isinstance(event, Note):
        return row | {"event": "note", "data": json.dumps(event.data)}
    if isinstance(event, ToolCall):
        return row | {"event": "tool", "data": json.dumps(event.outcome), "after": event.after}
    row |= {"event": "call", "key": event.key, "kind": event.kind}
    return row | {"after": event.after, "verification": event.verification}


def write_searches(run: RunFolder, by_question: Iterable[Sequence[Search]]) -> None:
    calls: dict[tuple[str, str], Row] = {}
    events: list[Row] = []
    with (
        table_writer(run.calls, CALLS) as add_calls,
        table_writer(run.traces, TRACES) as add_events,
    ):

        def flush() -> None:
            add_calls(list(calls.values()))
            add_events(events)
            calls.clear()
            events.clear()

        for searches in by_question:
            if len(events) >= _GROUP_EVENTS:
                flush()
            for search in searches:
                events += [_event_row(search, event) for event in search.trace]
                for call in search.calls:
                    if (search.question, call.key) not in calls:
                        calls[search.question, call.key] = _call_row(search.question, call)
        flush()


def _request(row: Row) -> Request:
    prompt = Prompt(_preamble(row["preamble"]), row["user"], tuple(row["stop"]), row["prefill"])
    return Request(prompt, **{name: row[name] for name in _REQUEST if name in row})


def _event(row: Row, calls: dict[tuple[str, str], tuple[Request, Completion]]) -> Event:
    if row["event"] == "note":
        return Note(row["name"], json.loads(row["data"]))
    if row["event"] == "tool":
        return ToolCall(row["name"], json.loads(row["data"]), tuple(row["after"]))
    request, completion = calls[row["question"], row["key"]]
    after = tuple(row["after"])
    return Call(
        row["name"], row["key"], request, completion, row["kind"], after, row["verification"]
    )


def read_searches(run: RunFolder) -> Iterator[list[Search]]:
    """All the searches of one question at a time."""
    call_file, trace_file = open_table(run.calls), open_table(run.traces)
    for group in range(trace_file.num_row_groups):
        calls = {
            (row["question"], row["key"]): (_request(row), completions.from_row(row))
            for row in call_file.read_row_group(group).to_pylist()
        }
        rows = trace_file.read_row_group(group).to_pylist()
        for question, of_question in groupby(rows, itemgetter("question")):
            yield [
                Search(question, arm, repeat, [_event(row, calls) for row in events])
                for (arm, repeat), events in groupby(of_question, itemgetter("arm", "repeat"))
            ]


def read_completions(run: RunFolder) -> Iterator[dict[str, Completion]]:
    """Batches of completions by key."""
    for batch in open_table(run.calls).iter_batches(4096, columns=["key", *completions.COLUMNS]):
        yield {row["key"]: completions.from_row(row) for row in batch.to_pylist()}
