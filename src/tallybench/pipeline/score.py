"""The scoring tasks, in order: collect, parse, guard, aggregate and evaluate."""

from typing import Any

from tallybench import shipped
from tallybench.evaluation.outcomes import parse_all
from tallybench.evaluation.reading import Reading, StoredRun
from tallybench.evaluation.sensitivity import contrast
from tallybench.files import hash_file, write_bytes, write_json
from tallybench.git import describe_checkout
from tallybench.guards import enforce, run_guards
from tallybench.parsers import Parser
from tallybench.settings import Settings
from tallybench.store.formats import read_record, write_record
from tallybench.store.run import Inputs, RunFolder
from tallybench.store.scores import read_answers, read_outcomes, write_answers, write_outcomes
from tallybench.store.tables import open_table
from tallybench.types import TallyError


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


def parse(run: StoredRun) -> None:
    parser = Parser.load(run.folder.inputs.parser, run.settings.parser)
    write_answers(run.folder.answers, parse_all(run.searches(), parser), parser.hash)


def inspect_samples(run: StoredRun) -> list[dict[str, Any]]:
    questions = [question.id for question in run.folder.inputs.read_questions()]
    pools = {arm.name: arm.options.pool for arm in run.arms}
    answers = read_answers(run.folder.answers)
    return run_guards(run.searches(), answers, questions, pools, run.settings)


def guard(run: StoredRun) -> None:
    findings = inspect_samples(run)
    for finding in findings:
        if finding["guard"] == "independence" and run.generation["canary_repeats"]:
            finding["message"] += " Warning: two of 8 open-ended samples began identically."
    write_record(run.folder.guards, {"guards": findings})
    enforce(findings)


def aggregate(run: StoredRun) -> None:
    outcomes = run.decide(read_answers(run.folder.answers))
    write_outcomes(run.folder.decisions, outcomes, _parser(run)["hash"])


def evaluate(run: StoredRun) -> None:
    folder = run.folder
    reading = run.evaluate(
        _parser(run), read_answers(folder.answers), read_outcomes(folder.decisions)
    )
    sensitivity = _sensitivity(run, reading)
    calls, imported = _describe_calls(run), run.generation.get("imported")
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
        "guards": read_record(folder.guards)["guards"],
        "sensitivity": sensitivity,
    }
    write_record(folder.summary, summary)
    headline = ("accuracy", "output_tokens", "total_tokens")
    full_budgets = {row["arm"]: {key: row[key] for key in headline} for row in reading.rows}
    write_json(folder.metrics, {**full_budgets, "parser_hash": reading.parser["hash"]})
    checkout = describe_checkout(folder.inputs.parser.read_bytes())
    # Our defaults say nothing about how imported samples were made.
    folder.seal(run.settings.model_dump(mode="json", exclude_unset=bool(imported)), checkout)


def _sensitivity(run: StoredRun, reading: Reading) -> list[dict[str, Any]]:
    others = (Parser.load(path, name) for name, path in shipped.parser_files().items())
    contrasts = (
        contrast(reading, run.reread(parser), run.generation["consulted_parser"])
        for parser in others
        if parser.hash != reading.parser["hash"]
    )
    return [entry | {"changed_samples": len(entry["changed_samples"])} for entry in contrasts]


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
