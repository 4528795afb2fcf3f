from functools import partial

import numpy as np
import pytest
from scipy import stats

from threem.metrics.overlap import bleu
from threem.metrics.statistics import Measure, compare, compare_over_seeds, intervals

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


def test_bleus_p_agrees_with_its_interval_where_one_system_alone_is_too_short():
    """Swapping photo by photo gave p = 0.001 here, beside an interval that includes 0."""
    references = np.random.default_rng(0).integers(4, 21, 200)

    def system(length, matches):
        lines = np.zeros((200, 10))
        lines[:, [0, 4, 8]] = matches, length, length
        lines[:, 9] = references
        return {"bleu1": Measure(lines, partial(bleu, order=1))}

    test = compare(system(11, 5.5), system(14, 5.8))["bleu1"]
    assert test.interval[0] < 0 < test.interval[1]
    assert test.p > 0.05


def test_two_photos_prove_nothing():
    assert compare({"m": Measure.percent(VALUES[:2] + 1)}, {"m": Measure.percent(VALUES[:2])})["m"].p > 0.4


def test_where_only_seeds_differ_the_test_is_students():
    shifts = ([0.02, 0.05, 0.03], [0.0, 0.02, 0.01])
    ours, theirs = ({"m": [Measure.percent(VALUES + shift) for shift in own]} for own in shifts)
    test = compare_over_seeds(ours, theirs)["m"]
    student = stats.ttest_ind(*shifts)
    assert test.p == pytest.approx(student.pvalue, abs=0.005)
    assert test.interval == pytest.approx(100 * np.array(student.confidence_interval()), abs=0.1)
