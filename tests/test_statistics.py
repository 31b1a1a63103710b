from itertools import permutations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallybench.arms.vote import winner
from tallybench.evaluation.majority import majority_curve
from tallybench.evaluation.rows import Point
from tallybench.evaluation.statistics import accuracy_interval, holm, mcnemar
from tallybench.evaluation.verdicts import AXES, Baseline, judge


@pytest.mark.parametrize(
    ("right", "questions", "interval", "slack"),
    [(12, 12, (0.7354, 1), 1e-4), (9, 12, (0.4281, 0.9451), 1e-4), (80, 100, (0.72, 0.88), 0.011)],
)
def test_accuracy_intervals(right, questions, interval, slack):
    scores = (np.arange(questions) < right).astype(float)
    assert accuracy_interval(scores) == pytest.approx(interval, abs=slack)


def test_a_perfect_score_still_has_an_interval():
    assert accuracy_interval(np.ones(200)) == pytest.approx((0.9817, 1), abs=1e-4)


def test_mcnemar_and_holm():
    assert mcnemar(0, 0, 12) == (1, pytest.approx((-0.3059, 0.3059), abs=1e-4))
    assert mcnemar(6, 0, 12) == (pytest.approx(0.03125), pytest.approx((-0.1232, 0.8173), abs=1e-4))
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])


@pytest.mark.parametrize(("last", "chance"), [("8", 3 / 10), ("9", 13 / 30), (None, 1 / 2)])
def test_exact_majority(last, chance):
    assert majority_curve(["7", "7", "8", "8", last], "7")[2] == pytest.approx(chance)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from(["7", "7", "8", "9", "6", None]), min_size=1, max_size=6))
def test_exact_majority_is_the_real_vote_averaged_over_orders(pool):
    orders = list(permutations(pool))
    votes = [fmean(winner(order[:k]) == "7" for order in orders) for k in range(1, len(pool) + 1)]
    assert majority_curve(pool, "7") == pytest.approx(votes)


def baseline(pools):
    costs = dict.fromkeys(AXES, np.full((len(pools), 1, len(pools[0])), 1000.0))
    return Baseline("sc", ["7"] * len(pools), [[pool] for pool in pools], costs)


def verdict(right, cost, against):
    right = np.array(right, float)[:, None]
    costs = dict.fromkeys(AXES, np.full(right.shape, float(cost)))
    return judge([Point("arm", "arm", 1, right, right, costs)], against)[0]


def test_matched_cost_interpolates_and_never_extrapolates():
    against = baseline([["7", "7"]] * 62 + [["7", None]] * 16 + [["8", "8"]] * 22)  # .70, .78
    right = np.arange(100) < 75
    found = verdict(right, 1250, against)
    assert (found["test"], found["difference"]) == ("bootstrap", pytest.approx(0.03))
    assert found["low"] < 0.03 < found["high"]
    assert [verdict(right, cost, against)["verdict"] for cost in (999, 2001)] == ["no match"] * 2


def test_a_small_slice_meets_the_cheapest_real_vote_that_costs_no_less():
    found = verdict([1] * 12, 1001, baseline([["8", "7", "7"]] * 8 + [["7", "8", "8"]] * 4))
    assert (found["samples"], found["difference"]) == (2, pytest.approx(8 / 12))
    assert (found["p_adjusted"], found["verdict"]) == (pytest.approx(4 / 2**8), "better")


@pytest.mark.parametrize("questions", [30, 150])
def test_two_equal_arms_are_seldom_called_different(questions):
    dice, called = np.random.default_rng(1), 0
    for _ in range(200):
        ease = dice.beta(1, 1, (questions, 1))
        wrong = dice.choice(["8", "9", "6"], (questions, 8))
        draws = np.where(dice.random((questions, 8)) < ease, "7", wrong).tolist()
        right = [winner(pool[5:]) == "7" for pool in draws]
        called += (
            verdict(right, 3000, baseline([pool[:5] for pool in draws]))["verdict"] != "unresolved"
        )
    assert called <= 10
