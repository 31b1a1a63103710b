"""What differs between a run and its baseline, other than the seed."""

from collections.abc import Iterator, Mapping
from typing import Any

from tallybench.files import hash_value
from tallybench.prefixes import shared_length
from tallybench.scoring.run import StoredRun
from tallybench.validation import flatten

_LONGEST = 40  # characters of a value: a commit


def _model_facts(model: Mapping[str, Any]) -> Mapping[str, Any]:
    """Of a server, only which model it was recognised as. Format 2 stored that key itself."""
    if not (server := model.get("server")):
        return model
    facts = {key: model.get(key) for key in ("chat", "thinking", "source", "tokenizer")}
    served = {"name": server["profile"]["model"], "identity": hash_value(server.get("key", server))}
    return facts | {"server": served}


def _facts(run: StoredRun) -> dict[str, Mapping[str, Any]]:
    summary, pin, settings = run.folder.read_summary(), run.generation["pin"], run.settings
    arms = {name: arm.options.model_dump(mode="json") for name, arm in run.arms.items()}
    for name, options in arms.items():
        options["decoding"] = (settings.arms[name] or {}).get("decoding")
    for options in arms.values():  # sets have no order of their own
        options |= {key: sorted(value) for key, value in options.items() if isinstance(value, list)}
    return {
        "model": {role: _model_facts(model) for role, model in pin["models"].items()},
        "engine": summary.engine | {"hardware": summary.hardware, "software": summary.software},
        "libraries": pin["libraries"],
        "prompts": {"hash": summary.prompts},
        "parser": {"hash": summary.parser["hash"]},
        "answers": {} if run.kind_name == "number" else summary.answers,
        "code": {"tallybench": pin["source"], **pin["arms"]},
        "settings": {"decoding": settings.decoding.model_dump(), "arms": arms},
    }


def _where_they_differ(was: str | None, now: str | None) -> list[str | None]:
    """Long values are cut, but never so that they look alike."""
    shared = shared_length(was or "", now or "")
    start = 0 if shared < _LONGEST else shared - _LONGEST // 2
    return [text and "…" * bool(start) + text[start:][:_LONGEST] for text in (was, now)]


def changes(baseline: StoredRun, run: StoredRun) -> Iterator[dict[str, str | None]]:
    for (what, then), now in zip(_facts(baseline).items(), _facts(run).values(), strict=True):
        old, new = dict(flatten(then)), dict(flatten(now))
        for key in (key for key in old | new if old.get(key) != new.get(key)):
            was, became = _where_they_differ(old.get(key), new.get(key))
            yield {"what": what, "key": key, "was": was, "now": became}
