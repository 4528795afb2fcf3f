import numpy as np
import pytest
from scipy import stats

from threem.metrics.statistics import Measure, compare, intervals

VALUES = np.random.default_rng(1).random(400)


def test_the_interval_of_a_mean_is_the_textbook_one():
    expected = stats.norm.interval(0.95, 100 * VALUES.mean(), 100 * stats.sem(VALUES))
    assert intervals({"m": Measure.percent(VALUES)})["m"] == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("shift", [0, 0.0006, 0.005])
def test_the_paired_test_agrees_with_students(shift):
    """The gain is far smaller than the spread between photos, so only a paired test can see it."""
    other = VALUES - shift + np.random.default_rng(2).normal(0, 0.01, 400)
    test, student = (
        compare({"m": Measure.percent(VALUES)}, {"m": Measure.percent(other)})["m"],
        stats.ttest_rel(VALUES, other),
    )
    assert test.p == pytest.approx(student.pvalue, abs=0.05)
    assert test.interval == pytest.approx(100 * np.array(student.confidence_interval()), abs=0.015)


def test_a_system_does_not_differ_from_itself():
    same = {"m": Measure.percent(VALUES)}
    test = compare(same, same)["m"]
    assert (test.difference, test.interval, test.p) == (0, (0, 0), 1)
