"""The scoring tasks, in order: collect, parse, guard, aggregate and evaluate."""

from importlib import import_module
from itertools import chain
from typing import Any

import pyarrow as pa

from tallybench import guards, shipped
from tallybench.evaluation.outcomes import parse_all
from tallybench.evaluation.picks import frontier, usual_picks
from tallybench.evaluation.points import AXES
from tallybench.evaluation.reading import read_run
from tallybench.evaluation.sensitivity import contrast
from tallybench.evaluation.stored import Part, StoredRun
from tallybench.files import hash_file, write_bytes, write_json
from tallybench.git import describe_checkout
from tallybench.parsers import Parser
from tallybench.settings import Settings
from tallybench.store.formats import read_record, write_record
from tallybench.store.run import Inputs, RunFolder
from tallybench.store.scores import ANSWERS, DECISIONS, answers_table, outcomes_table
from tallybench.store.tables import open_table, write_parts
from tallybench.types import TallyError


def warm_up() -> None:
    """The slow imports, for while Prefect's server starts."""
    import_module("great_expectations")
    import_module("tallybench.evaluation.diagnostics")


def collect(settings: Settings, frozen: Inputs, results: RunFolder) -> StoredRun:
    """Copy the inputs into the run, once they are shown to be the ones that it was made from."""
    run = StoredRun(results, settings, run_user_arms=True)
    used, current = run.generation["settings"], settings.model_dump(mode="json")
    stale = [name for name in used if used[name] != current[name]]
    inputs = run.generation["inputs"]
    stale += [name for name in inputs if inputs[name] != hash_file(frozen.folder / name)]
    if stale:
        raise TallyError(f"{stale[0]} changed after the calls were generated: run `dvc repro`.")
    for path in (frozen.questions, frozen.gold, frozen.prompts, frozen.parser):
        write_bytes(results.inputs.folder / path.name, path.read_bytes())
    for arm, source in run.generation["arm_sources"].items():
        write_bytes(results.inputs.arm_source(arm), source.encode())
    return run


def _parser(run: StoredRun) -> dict[str, str]:
    return {"path": run.settings.parser, "hash": hash_file(run.folder.inputs.parser)}


def _parse_part(part: Part, parser: Parser) -> pa.Table:
    return answers_table(parse_all(part.searches(extras=()), parser), parser.hash)


def parse(run: StoredRun) -> None:
    parser = Parser.load(run.folder.inputs.parser, run.settings.parser)
    write_parts(run.folder.answers, ANSWERS, run.each_part(_parse_part, parser))


def _observe_part(part: Part, pools: dict[str, int | None]) -> list[guards.Observation]:
    return guards.observe(part.searches(guards.READS), part.answers(), pools)


def inspect_samples(run: StoredRun) -> list[dict[str, Any]]:
    questions = [question.id for question in run.folder.inputs.read_questions()]
    pools = {arm.name: arm.options.pool for arm in run.arms}
    seen = chain.from_iterable(run.each_part(_observe_part, pools))
    return guards.run_guards(seen, questions, pools, run.settings)


def record_guards(run: StoredRun) -> list[dict[str, Any]]:
    findings = inspect_samples(run)
    for finding in findings:
        if finding["guard"] == "independence" and run.generation["canary_repeats"]:
            finding["message"] += " Warning: two of 8 open-ended samples began identically."
    write_record(run.folder.guards, {"guards": findings})
    return findings


def guard(run: StoredRun) -> None:
    guards.enforce(record_guards(run))


def _decide_part(part: Part, parser: str) -> pa.Table:
    return outcomes_table(part.decide(part.searches(), part.answers()), parser)


def aggregate(run: StoredRun) -> None:
    tables = run.each_part(_decide_part, _parser(run)["hash"])
    write_parts(run.folder.decisions, DECISIONS, tables)


def evaluate(run: StoredRun) -> None:
    from tallybench.evaluation.diagnostics import diagnose  # slow, and no worker needs it

    folder, own = run.folder, _parser(run)
    others = [Parser.load(path, name) for name, path in shipped.parser_files().items()]
    reading, *rereadings = read_run(run, own, [p for p in others if p.hash != own["hash"]])
    sensitivity = [
        contrast(reading, other, run.generation["consulted_parser"])
        | {"changed_samples": len(other.changed_samples)}
        for other in rereadings
    ]
    calls, imported = _describe_calls(run), run.generation.get("imported")
    candidates = run.candidates(reading.points)
    summary = {
        "data": run.settings.data.model_dump(mode="json"),
        "questions": len(folder.inputs.read_gold()),
        "repeats": run.settings.repeats,
        "slice": folder.inputs.slice_hash(),
        "prompts": None if imported else hash_file(folder.inputs.prompts),
        "imported": imported,
        "parser": reading.parser,
        "models": run.generation["pin"]["models"],
        "engine": run.generation["engine"],
        **calls,
        "rows": [row | {"peak_gpu_bytes": calls["peak_gpu_bytes"]} for row in reading.rows],
        "verdicts": [_flagged(verdict, sensitivity) for verdict in reading.verdicts],
        "frontier": {axis: frontier(candidates, axis) for axis in AXES},
        "recommendations": usual_picks(candidates),
        "diagnostics": diagnose(reading),
        "guards": read_record(folder.guards)["guards"],
        "sensitivity": sensitivity,
    }
    write_record(folder.summary, summary)
    headline = ("accuracy", *AXES)
    full_budgets = {row["arm"]: {key: row[key] for key in headline} for row in reading.rows}
    write_json(folder.metrics, {**full_budgets, "parser_hash": reading.parser["hash"]})
    checkout = describe_checkout(folder.inputs.parser.read_bytes())
    # Our defaults say nothing about how imported samples were made.
    folder.seal(run.settings.model_dump(mode="json", exclude_unset=bool(imported)), checkout)


def _flagged(verdict: dict[str, Any], sensitivity: list[dict[str, Any]]) -> dict[str, Any]:
    flipped_by = [
        entry["parser"]["path"]
        for entry in sensitivity
        for flip in entry["verdict_flips"]
        if all(flip[key] == verdict[key] for key in ("arm", "budget", "axis"))
    ]
    return verdict | {"depends_on_parser": flipped_by}


def _describe_calls(run: StoredRun) -> dict[str, Any]:
    columns = ["hardware", "software", "peak_gpu_bytes"]
    table = open_table(run.folder.calls).read(columns)
    hardware, software, peaks = (sorted(table[c].drop_null().unique().to_pylist()) for c in columns)
    peak = peaks[-1] if peaks and len(hardware) == 1 else None
    return {"hardware": hardware, "software": software, "peak_gpu_bytes": peak}
