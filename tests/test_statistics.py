from itertools import permutations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from worlds import AXIS, World, figure, simulate, votes_of

from tallybench.arms.vote import winner
from tallybench.scoring.votes import majority_curve
from tallybench.statistics.advice import Adviser
from tallybench.statistics.diagnostics import at_least, calibration, effective_samples
from tallybench.statistics.envelope import Envelope
from tallybench.statistics.family import judge_together, questions_to_resolve
from tallybench.statistics.figures import Field
from tallybench.statistics.intervals import accuracy_interval
from tallybench.statistics.table import gain_per_1k, regeneration
from tallybench.statistics.verdicts import Rules, add_savings, judge

RULES = Rules([AXIS])


def test_a_perfect_score_still_has_an_interval():
    assert accuracy_interval(np.ones(200)) == pytest.approx((0.9767, 1), abs=1e-4)


@pytest.mark.parametrize(("last", "chance"), [("8", 3 / 10), ("9", 13 / 30), (None, 1 / 2)])
def test_exact_majority(last, chance):
    assert majority_curve(["7", "7", "8", "8", last], {"7"})[2] == pytest.approx(chance)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.sampled_from(["7", "7", "8", "9", "6", None]), min_size=1, max_size=6))
def test_exact_majority_is_the_real_vote_averaged_over_orders(pool):
    orders = list(permutations(pool))
    votes = [fmean(winner(order[:k]) == "7" for order in orders) for k in range(1, len(pool) + 1)]
    assert majority_curve(pool, {"7"}) == pytest.approx(votes)


def votes(pools):
    """Each sample costs 1,000 tokens."""
    curves = np.array([majority_curve(pool, {"7"}) for pool in pools])
    return votes_of(curves, np.full(len(pools), 1000.0))


def rising(questions, *accuracies):
    """Votes of 1, 2, 3… samples with these accuracies, each winning all that the last one won."""
    curves = np.arange(questions)[:, None] < np.multiply(accuracies, questions).round()
    return votes_of(curves.astype(float), np.full(questions, 1000.0))


def verdict(right, cost, against, **traits):
    field = Field([figure("arm", right, cost, **traits)], against)
    verdicts = judge(field, RULES)[1]
    add_savings(verdicts, field)
    return verdicts[0]


def advice(arms, against, limit=None):
    field = Field(arms, against)
    return Adviser(field, judge(field, RULES)[1], RULES, AXIS).within(limit)


def test_matched_cost_interpolates_and_never_extrapolates():
    against = votes([["7", "7"]] * 62 + [["7", None]] * 16 + [["8", "8"]] * 22)  # .70, .78
    found = verdict(np.arange(100) < 75, 1250, against)
    assert (found.samples, found.difference) == (1.25, pytest.approx(0.03))
    assert found.low < 0.03 < found.high
    assert verdict(np.arange(100) < 75, 2001, against).verdict == "no match"


def test_a_coin_toss_between_one_and_three_samples_does_not_beat_the_dip_at_two():
    against = rising(4000, 0.5, 0.5, 0.7)
    toss = np.where(np.arange(4000) % 2, against[0].right, against[2].right)
    found = verdict(toss, 2000, against)
    assert (found.mix, found.verdict) == ({"sc@1": 0.5, "sc@3": 0.5}, "same")


def test_the_baseline_stays_level_after_its_peak():
    baseline = Envelope(rising(100, 0.5, 0.5, 0.7, 0.6), AXIS)
    assert baseline.at(4000).shares == {"sc@3": 1}


@pytest.mark.parametrize(("accuracy", "expected"), [(67, "better"), (33, "unresolved")])
def test_what_costs_less_than_one_sample_can_be_better_and_not_worse(accuracy, expected):
    found = verdict(np.arange(100) < accuracy, 950, rising(100, 0.5, 0.5, 0.6), greedy=True)
    assert (found.verdict, found.settled, found.mix) == (expected, True, {"sc@1": 1})


def test_a_vote_sold_at_a_higher_price_is_not_recommended():
    against = rising(1000, *np.linspace(0.4, 0.85, 10))
    overpriced = figure("arm", against[5].right, 9000)
    assert verdict(overpriced.right, 9000, against).verdict == "worse"
    assert advice([overpriced], against, 9500).figure == "sc@9"


def test_the_luckiest_of_many_equal_arms_is_not_recommended():
    rng = np.random.default_rng(0)
    against = votes_of(np.full((60, 3), 0.5), np.full(60, 1000.0))
    found = advice([figure(f"a{n}", rng.random(60) < 0.5, 2000) for n in range(30)], against)
    assert (found.figure, len(found.undecided)) == ("sc@1", 3)


@pytest.mark.parametrize(("control", "advised"), [(False, "arm@1"), (True, "sc@3")])
def test_a_clear_winner_is_recommended_unless_it_is_a_control(control, advised):
    winning = figure("arm", np.arange(100) < 90, 2000, control=control)
    assert advice([winning], rising(100, 0.5, 0.5, 0.6)).figure == advised


def test_nothing_changes_between_99_and_100_questions():
    def four_wins(questions):
        against = votes([["7", "7"]] * 50 + [["8", "8"]] * (questions - 50))
        return verdict(np.arange(questions) < 54, 1500, against)

    fewer, more = four_wins(99), four_wins(100)
    assert (fewer.verdict, fewer.samples) == (more.verdict, 1.5)
    assert (fewer.low, fewer.high) == pytest.approx((more.low, more.high), abs=0.001)


def test_smaller_budgets_do_not_widen_the_headline():
    rng, against = np.random.default_rng(0), rising(100, 0.5, 0.5, 0.6)
    budgets = [figure("arm", rng.random(100) < 0.6, 2000, budget) for budget in range(100)]
    (alone, _), (among, every) = (judge(Field(b, against), RULES) for b in (budgets[-1:], budgets))
    assert (alone, len(among), len(every)) == (among, 2, 100)


def test_an_interval_and_its_verdict_never_disagree():
    rng, seen = np.random.default_rng(0), set()
    for questions in (20, 200, 5000):
        gaps = [rng.normal(shift, 0.2, questions) for shift in np.linspace(-0.1, 0.1, 21)]
        for tested in judge_together(gaps):
            seen.add(word := tested.verdict(0.02))
            assert (word == "better", word == "worse") == (tested.low > 0, tested.high < 0)
            assert word != "same" or -0.02 <= tested.low <= 0 <= tested.high <= 0.02
    assert seen == {"better", "worse", "same", "unresolved"}


def test_a_verdict_is_said_in_cost_too():
    against = rising(1000, 0.4, 0.6, 0.7, 0.75, 0.76)
    found = verdict(against[3].right, 2000, against, budget=5, stops_early=True)
    needed = found.tokens_needed
    assert 1 < needed.low < needed.ratio == pytest.approx(2)
    savings = found.saving_against_pool, found.saving_against_best_vote
    assert [(s.against, s.share) for s in savings] == [("sc@5", 0.6), ("sc@4", 0.5)]


@pytest.mark.parametrize(
    ("accuracy", "questions", "repeats"),
    [(0.97, 16, 1), (0.5, 32, 1), (0.1, 100, 3), (0.5, 1319, 1), (0.8, "auto", 3)],
)
def test_verdicts_and_advice_are_seldom_wrong(accuracy, questions, repeats):
    runs = 100 if questions == "auto" else 300
    found, noise = simulate(accuracy, questions, repeats, runs), 2 * (0.05 * 0.95 / runs) ** 0.5
    assert max(found["false"], found["misadvised"]) <= 0.05 + noise
    assert min(found["covered"], found["accuracy_covered"]) >= 0.95 - noise


def test_the_simulation_notices_an_arm_that_is_really_better():
    world, rng = World(0.5), np.random.default_rng(0)
    world.arms[1] = world.arms[1] ** 0.3
    found = world.run(rng, 400, 1)
    assert (found["false"], found["covered"], found["misadvised"]) == (True, False, True)


def test_the_questions_said_to_resolve_a_gap_do_so():
    rng, chances = np.random.default_rng(0), [0.2, 0.1, 0.7]
    critical = judge_together([rng.choice([1.0, -1, 0], 100, p=chances)])[0].critical
    needed = questions_to_resolve(0.1, 0.29, critical)
    runs = (judge_together([rng.choice([1.0, -1, 0], needed, p=chances)]) for _ in range(400))
    assert fmean(run[0].low > 0 for run in runs) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(("cut_off", "flagged"), [(1, False), (10, True)])
def test_a_verdict_is_flagged_when_the_cap_bites_unequally(cut_off, flagged):
    against = [figure("sc", [1] * 40, 1000, truncation=np.zeros(40))]
    found = verdict([1] * 40, 1000, against, truncation=(np.arange(40) < cut_off).astype(float))
    assert found.truncation_differs == ({"arm": 0.25, "against": 0} if flagged else None)


def test_regeneration_and_gain():
    found = regeneration(np.array([0.80, 0.82, 0.84]))
    assert (found.sd, found.low, found.high) == pytest.approx((0.02, 0.7703, 0.8697), abs=1e-4)
    assert regeneration(np.array([0.8, 0.9])) is None
    assert gain_per_1k(*rising(100, 0.70, 0.78), AXIS) == pytest.approx(0.08)


def test_diagnostics():
    assert [at_least(t, 3, np.array([2]), 5) for t in (1, 2, 3)] == pytest.approx([0.9, 0.3, 0])
    assert effective_samples(np.array([4, 4, 0, 2]), 4) == pytest.approx((0.7143, 1.2727), abs=1e-4)
    assert effective_samples(np.array([4, 4]), 4) == (None, None)
    found = calibration(np.array([1, 0.9, 0.5, 0.5]), np.array([1, 1, 1, 0]))
    assert found["ece"] == pytest.approx(0.025)
    assert found["coverage"][9] == {"consensus": 0.9, "coverage": 0.5, "accuracy": 1}
    assert calibration(np.array([3 / 5]), np.ones(1))["bins"][0]["up_to"] == 0.6


def test_the_frontier_and_the_cheapest_way_to_an_accuracy():
    against = rising(100, 0.4, 0.35, 0.7, 0.72)
    adviser = Adviser(Field(against, against), [], RULES, AXIS)
    assert [found.name for found in adviser.frontier()] == ["sc@1", "sc@3", "sc@4"]
    assert (adviser.within(2999).figure, adviser.reaching(0.5).figure) == ("sc@1", "sc@3")
    assert adviser.within(999) is adviser.reaching(0.8) is None
