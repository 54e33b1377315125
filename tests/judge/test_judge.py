"""The judge, on arrays alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kconform.core.finding import Finding, Kind, Stage
from kconform.core.result import Status
from kconform.judge.allowance import Unmeasurable, allowance
from kconform.judge.evidence import Answer, Expected, Port, Reference, Sample, Slot
from kconform.judge.values import compare
from kconform.judge.verdict import Observation, judge

NAN, INF = float("nan"), float("inf")


def floats(*values):
    return np.array(values, "float32")


def verdict(expected, ports, *, limit=0.0, ordered=False, named=True, doubt=None, **seen):
    """`expected` maps names to arrays, and `ports` lists (name, array)."""

    def allowed(value):
        return limit if callable(limit) else lambda confirm: np.broadcast_to(limit, value.shape)

    slots = [Slot(n, v.shape, v.dtype.name, (n,) * named) for n, v in expected.items()]
    sample = Sample({}, [Expected(value, allowed(value)) for value in expected.values()])
    answer = Answer([Port((name,), value) for name, value in ports])
    reference = Reference([], slots, ordered, [sample], doubt)
    return judge(reference, Observation([], None, [answer], **seen))


def values(expected, actual, **options):
    return verdict({"y": expected}, [("y", actual)], **options)


def kinds(result):
    return [finding.kind for finding in result.findings]


@pytest.mark.parametrize(
    ("expected", "actual", "status"),
    [
        (1.0, 1.0009, Status.PASS),
        (1.0, 1.0011, Status.FAIL),
        (NAN, NAN, Status.PASS),
        (INF, INF, Status.PASS),
        (0.0, -0.0, Status.PASS),
        (1.0, NAN, Status.FAIL),
        (NAN, 1.0, Status.FAIL),
        (INF, -INF, Status.FAIL),
        (INF, 3e38, Status.FAIL),
        (NAN, INF, Status.FAIL),
    ],
)
def test_one_element(expected, actual, status):
    assert values(floats(expected, 5), floats(actual, 5.0001), limit=1e-3).status is status


def test_large_integers_are_compared_as_integers():
    result = values(np.array([2**62 + 1]), np.array([2**62]))
    assert result.findings[0].detail.startswith(f"y[0]: expected {2**62 + 1}, got {2**62}")


def test_a_wrong_dtype_hides_no_wrong_value():
    assert kinds(values(np.array([1, 2]), floats(1, 3))) == [Kind.DTYPE, Kind.VALUES]


def test_a_shape_is_not_broadcast():
    assert kinds(values(floats(1, 1), floats(1))) == [Kind.SHAPE]


def test_an_empty_output_passes_on_shape_and_dtype():
    empty = np.zeros((2, 0), "float32")
    assert values(empty, empty).status is Status.PASS
    assert kinds(values(empty, empty.T)) == [Kind.SHAPE]


def test_an_element_that_noise_flips_is_counted_and_not_judged():
    result = values(np.array([1, 0]), np.array([1, 1]), limit=np.array([0, INF]))
    assert (result.status, result.unjudged) == (Status.PASS, 1)


def test_an_allowance_wider_than_the_signal_proves_nothing():
    assert values(floats(1, 2), floats(1.5, 2), limit=3.0).status is Status.INCONCLUSIVE


def test_a_mismatch_beats_inconclusive():
    assert values(floats(1), floats(1), doubt="constant").status is Status.INCONCLUSIVE
    assert values(floats(1), floats(2), doubt="constant").status is Status.FAIL
    assert values(floats(1), floats(9), limit=3.0).status is Status.FAIL


def test_equal_values_need_no_allowance():
    assert values(floats(1), floats(1), limit=pytest.fail).status is Status.PASS


def test_an_alarm_must_survive_more_runs():
    def limit(confirm):
        return floats(0.2 if confirm else 0.01)

    assert values(floats(1), floats(1.1), limit=limit).status is Status.PASS


def test_without_an_allowance_nothing_inexact_passes():
    def limit(confirm):
        raise Unmeasurable("cannot trace")

    assert values(floats(1), floats(1.000001), limit=limit).status is Status.INCONCLUSIVE
    assert values(floats(1), floats(1.1), limit=limit).status is Status.FAIL


def test_a_breakdown_at_the_second_batch_size_keeps_the_first_findings():
    broke = Finding(Kind.ERROR, Stage.RUN, "ValueError")
    assert kinds(values(floats(1), floats(2), breakdown=broke)) == [Kind.ERROR, Kind.VALUES]
    assert values(floats(1), floats(1), breakdown=broke).aspects[Kind.VALUES] is not Status.PASS


def test_an_input_too_many_fails_the_shapes():
    broke = Finding(Kind.SHAPE, Stage.LOAD, "expected 1 inputs, got 2")
    assert values(floats(1), floats(1), breakdown=broke).aspects[Kind.SHAPE] is Status.FAIL


def test_a_lost_name_hides_no_wrong_value():
    result = verdict({"a": floats(1), "b": floats(2)}, [("p", floats(1)), ("q", floats(3))])
    assert kinds(result) == [Kind.NAMES, Kind.VALUES]


def test_names_that_keras_made_up_promise_nothing():
    assert verdict({"dense": floats(1)}, [("q", floats(1))], named=False).status is Status.PASS


def test_an_authors_name_that_looks_made_up_does_not_mislead():
    expected = {"output_1": floats(1), "output_0": floats(2, 3)}
    result = verdict(expected, [("output_0", floats(1)), ("output_1", floats(2, 3))], ordered=True)
    assert kinds(result) == [Kind.NAMES]
    assert " are renamed " in result.findings[0].detail


def test_an_extra_output_is_a_finding():
    assert kinds(verdict({"a": floats(1)}, [("a", floats(1)), ("b", floats(1))])) == [Kind.SHAPE]


@settings(derandomize=True, max_examples=60)
@given(order=st.integers(2, 12).flatmap(lambda n: st.permutations(range(n))))
def test_any_shuffle_is_told_from_wrong_values(order):
    expected = {f"n{i}": floats(i) for i in range(len(order))}
    shuffled = order != sorted(order)
    names_follow = [(f"n{i}", floats(i)) for i in order]
    names_stay = [(f"n{place}", floats(i)) for place, i in enumerate(order)]
    names_lost = [(f"output_{place}", floats(i)) for place, i in enumerate(order)]
    assert kinds(verdict(expected, names_follow)) == []
    assert kinds(verdict(expected, names_follow, ordered=True)) == [Kind.ORDER] * shuffled
    assert kinds(verdict(expected, names_stay)) == [Kind.NAMES] * shuffled
    assert (
        kinds(verdict(expected, names_lost, ordered=True, named=False)) == [Kind.ORDER] * shuffled
    )


def test_allowance_is_a_multiple_of_the_largest_deviation():
    clean = floats(1, 1, 1, NAN, INF)
    runs = [floats(1, 1.25, NAN, NAN, 1), floats(1, 0.5, 1, NAN, INF)]
    tiny = np.finfo("float32").tiny
    assert allowance(clean, runs).tolist() == [tiny, 2.0, INF, tiny, INF]
    assert allowance(np.array([1, 2]), [np.array([1, 3])]).tolist() == [0, INF]
    assert allowance(clean, [floats(1)]) is None


def test_only_an_element_that_stays_huge_as_it_changes_sign_has_crossed_a_pole():
    clean, run = floats(1, 1, 1, 0.5, 1, 90, 90, 90), floats(1, 1, 1, -50, -1, -1, 40, -40)
    assert np.isinf(allowance(clean, [run])).tolist() == [False] * 7 + [True]
    assert np.isfinite(allowance(floats(0, 0, 1e-7), [floats(0, 0, -1e-7)])).all()


@pytest.mark.parametrize(
    ("actual", "preview", "mismatch", "measured"),
    [
        (1.0002, 1e-3, None, False),
        # Inside the preview, but only by its margin.
        (1.0009, 1e-3, None, True),
        (1.0002, INF, None, True),
        (1.0002, None, None, True),
        (1.0030, 1e-3, Kind.VALUES, True),
        (NAN, 1e-3, Kind.VALUES, True),
    ],
)
def test_a_preview_settles_only_a_plain_pass(actual, preview, mismatch, measured):
    asked = []

    def in_full(confirm):
        asked.append(confirm)
        return np.full(1, 2e-3)

    expected = Expected(floats(1), in_full, lambda: [preview and np.full(1, preview)])
    assert (compare(expected, floats(actual)).mismatch, bool(asked)) == (mismatch, measured)


@pytest.mark.parametrize(
    ("actual", "mismatch", "measured"),
    [(1.0009, None, False), (1.0015, None, True), (1.0030, Kind.VALUES, True)],
)
def test_where_runs_are_costly_a_preview_settles_all_that_it_allows(actual, mismatch, measured):
    asked = []

    def in_full(confirm):
        asked.append(confirm)
        return np.full(1, 2e-3)

    expected = Expected(floats(1), in_full, lambda: [np.full(1, 1e-3)], is_costly=lambda: True)
    assert (compare(expected, floats(actual)).mismatch, bool(asked)) == (mismatch, measured)


@pytest.mark.parametrize(
    ("ports", "found"),
    [
        ([("box", "box"), ("score", "score")], []),
        ([("box", 0), ("score", 1)], [Kind.ORDER]),
        ([("output_0", "output_0"), ("output_1", "output_1")], [Kind.NAMES, Kind.ORDER]),
    ],
)
def test_a_dict_of_outputs_has_no_order_unless_it_is_numbered(ports, found):
    expected = {"score": floats(1), "box": floats(2)}
    slots = [Slot(name, (1,), "float32", (name,)) for name in expected]
    sample = Sample({}, [Expected(value, lambda _: np.zeros(1)) for value in expected.values()])
    swapped = zip(ports, [floats(2), floats(1)], strict=True)
    answer = Answer([Port((name,), value, key=key) for (name, key), value in swapped])
    seen = Observation([], None, [answer])
    assert kinds(judge(Reference([], slots, True, [sample], None), seen)) == found


def test_one_name_on_several_outputs_is_a_finding_about_names_and_none_about_order():
    one, two = floats(1), floats(2)
    expected = {"a": one, "b": two, "c": one, "d": two}
    ports = [("d", two), ("d", two), ("c", one), ("c", one)]
    assert kinds(verdict(expected, ports)) == [Kind.NAMES]
