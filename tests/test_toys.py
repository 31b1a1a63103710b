from pathlib import Path

import numpy as np
import pytest
from workspaces import tallybench

from tallybench.scoring.votes import independent_curve
from tallybench.studies.toys import Chains
from tallybench.types import TallyError


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("chances", "exact"),
    [
        (".54,.16,.15,.15", [0.54, 0.6360, 0.7323, 0.8516, 0.9515, 0.9944]),
        (".42,.52,.04,.02", [0.42, 0.4079, 0.4028, 0.3768, 0.3347, 0.2762]),
    ],
)
def test_the_real_vote_matches_the_exact_values(chances, exact):
    rows = tallybench("simulate", "sc", "--chances", chances, "--json")["rows"]
    assert [row["exact"] for row in rows] == pytest.approx(exact, abs=1e-4)
    assert [row["simulated"] for row in rows] == pytest.approx(exact, abs=0.012)
    assert "<svg" in Path("simulate-sc.svg").read_text()


def test_voting_can_make_a_systematic_error_worse():
    assert "makes this worse" in tallybench("simulate", "sc", "--chances", ".4,.6", "--trials", 9)


def test_two_answers_and_failures():
    assert independent_curve([0.6, 0.4], 33)[-1] == pytest.approx(0.8789, abs=1e-4)
    assert independent_curve([0.5], 129)[[2, -1]] == pytest.approx([1 - 0.5**3, 1])
    assert independent_curve([0.25] * 4, 129) == pytest.approx(0.25)


@pytest.mark.parametrize("chances", ["0.7,0.7", "-0.1", "nan", "half"])
def test_impossible_chances_are_refused(chances):
    with pytest.raises(TallyError, match="chances"):
        tallybench("simulate", "sc", "--chances", chances)


def test_the_stepback_toy():
    found = tallybench("simulate", "stepback", "--skill", 0.5, "--json")
    expected = {
        "blind_locator": (56.6058, 47.063),
        "stepback": (56.6058 + 28.1125 / 2, 47.063 + 2.741 / 2),
        "sc": (68.625, 224),
        "cost_matched_sc": (62.486, 49),
        "restart": (64.544, 71.860),
    }
    for key, values in expected.items():
        assert (100 * found[key]["accuracy"], found[key]["cost"]) == pytest.approx(values, abs=1e-3)
    assert found["break_even_skill"] == pytest.approx(0.428, abs=1e-3)
    assert "42.8%" in tallybench("simulate", "stepback")


def test_the_stepback_toy_agrees_with_drawing_it():
    rng, trials = np.random.default_rng(0), 100_000
    steps = rng.random((trials, 3, 4)) < 0.8
    right = steps.all(2)
    error = steps[np.arange(trials), right.argmin(1)].argmin(1)
    kept = np.where(rng.random(trials) < 0.3, error, rng.integers(4, size=trials))
    votes = right.sum(1) + rng.binomial(6, (kept <= error) * 0.8 ** (4 - kept))
    exact = Chains(4, 0.8, 3, 6).with_locator(0.3)
    assert exact["accuracy"] == pytest.approx((right.all(1) | (votes > 4.5)).mean(), abs=0.006)
    assert exact["cost"] == pytest.approx(12 + (~right.all(1) * 6 * (4 - kept)).mean(), abs=0.1)
