"""The questions needed to tell a stopping rule from a plain vote, on public banks of samples.

`--banks` names a folder of `boinf_*.jsonl.gz` files, whose rows have a model, a question_id, a
gold, an answer and output_tokens. Three rules are replayed on each model's first 40 samples.
"""

from pathlib import Path

import numpy as np
import polars as pl
from worlds import AXIS, figure, votes_of

from tallybench.arms.orders import Orders
from tallybench.arms.sc.ballots import Ballots
from tallybench.arms.sc.options import Options
from tallybench.arms.sc.stopping import Stopping
from tallybench.scoring.votes import majority_curve
from tallybench.statistics.family import questions_to_resolve
from tallybench.statistics.figures import Field
from tallybench.statistics.verdicts import Rules, judge

POOL, GAP, RULES = 40, 0.02, ("lead", "adaptive", "esc")


def _replay(pool, tokens, orders):
    """[rule, right or cost], averaged over the orders."""
    ballots, found = Ballots(pool, orders), []
    right = np.array([answer == "1" for answer in ballots.answers])
    spent = tokens[ballots.orders].cumsum(1)
    for rule in RULES:
        threshold = Options().thresholds_of(rule)[rule]
        (taken,), (winners,) = Stopping(rule, ballots).within(threshold, [POOL])
        found.append([right[winners].mean(), spent[ballots.rows, taken - 1].mean()])
    return found


def _questions_needed(pools, tokens):
    curves = np.array([majority_curve(pool, {"1"}) for pool in pools])
    orders = [Orders(len(pools), str(place)).of(POOL) for place in range(len(pools))]
    averaged = np.array(list(map(_replay, pools, tokens, orders, strict=False)))
    arms = [figure(rule, *averaged[:, place].T) for place, rule in enumerate(RULES)]
    headline, _ = judge(Field(arms, votes_of(curves, tokens.mean(1))), Rules([AXIS]))
    return [questions_to_resolve(GAP, found.variance, found.critical) for found in headline[1:]]


def measure(options, scratch):
    for path in sorted(Path(options.banks).glob("boinf_*.jsonl.gz")) if options.banks else ():
        answer = pl.col("answer").replace("unextractable", None)
        numbered = pl.when(answer == pl.col("gold")).then(1).otherwise(answer.rank("dense") + 1)
        rows = pl.read_ndjson(path, infer_schema_length=None).cast({"answer": str, "gold": str})
        rows = rows.with_columns(answer=numbered.cast(str)).sort("model", "question_id", "sample")
        for (model,), of_model in rows.group_by("model", maintain_order=True):
            pools = (
                of_model.group_by("question_id", maintain_order=True)
                .agg(pl.col("answer", AXIS).head(POOL))
                .filter(pl.col("answer").list.len() == POOL)
            )
            needed = _questions_needed(pools["answer"].to_list(), np.array(pools[AXIS].to_list()))
            counts = (f"{rule} {count:,}" for rule, count in zip(RULES, needed, strict=True))
            yield f"{path.name.partition('.')[0]}, {len(pools)} questions", model, "; ".join(counts)
