"""Measures how near an artifact's outputs are to Keras', over all the given samples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kconform.core.fitness import LOST_ERROR, NEAR_TIE, OutputFitness
from kconform.judge.allowance import same
from kconform.judge.evidence import Array
from kconform.judge.values import error_between

#: With fewer values than this, an output's range is unreliable, so it is widened to include zero.
_FEW = 32

#: For each batch, Keras' value and the artifact's.
Pairs = Sequence[tuple[Array, Array]]


def fitness_of(outputs: Mapping[str, Pairs]) -> Iterator[OutputFitness]:
    """Yield the fitness of each output that has any elements."""
    scores = [pairs for pairs in outputs.values() if _are_probabilities(pairs)]
    for label, pairs in outputs.items():
        if not any(keras.size for keras, _ in pairs):
            continue
        if pairs[0][0].dtype.kind == "f":
            yield _of_floats(label, pairs)
            continue
        agreement = _share([same(*pair) for pair in pairs])
        # A label that is the top class of another output is judged there, since only the scores can
        # tell a near tie from a lost row.
        follows = any(_is_top_class(pairs, each) for each in scores)
        lost = 0.0 if follows else 1 - agreement
        yield OutputFitness(label, True, agreement, None, None, lost, floats=False)


def _of_floats(label: str, pairs: Pairs) -> OutputFitness:
    pairs = [pair for pair in pairs if pair[0].size]
    span = _range(pairs)
    errors = (error_between(*pair) for pair in pairs)
    rows = [error.reshape(len(np.atleast_1d(error)), -1).max(axis=1) / span for error in errors]
    worst = max(float(each.max()) for each in rows)
    classes = _are_probabilities(pairs)
    if classes:
        lost = [_changes_class(keras, actual, span) for keras, actual in pairs]
    else:
        lost = [row_errors > LOST_ERROR for row_errors in rows]
    return OutputFitness(
        label,
        classes,
        _agreement(pairs),
        worst if math.isfinite(worst) else None,
        sqnr_of(pairs),
        _share(lost),
    )


def sqnr_of(pairs: Pairs) -> float | None:
    """Return the signal-to-noise ratio in dB.

    It is None if there is no signal or no noise, or if a value is not finite on one side only.
    """
    signal = sum(np.square(k[np.isfinite(k)], dtype=np.float64).sum() for k, _ in pairs)
    noise = sum(np.square(error_between(*pair)).sum() for pair in pairs)
    measurable = 0 < signal < math.inf and 0 < noise < math.inf
    return round(10 * math.log10(signal / noise), 1) if measurable else None


def _range(pairs: Pairs) -> float:
    """Return the width of the range of Keras' values. It is never 0."""
    finite = (keras[np.isfinite(keras)] for keras, _ in pairs)
    ends = [float(end) for values in finite if values.size for end in (values.min(), values.max())]
    if sum(keras.size for keras, _ in pairs) < _FEW or len(set(ends)) < 2:
        ends.append(0.0)
    return max(ends) - min(ends) or 1.0


def _share(flags: Sequence[Array]) -> float:
    return sum(int(each.sum()) for each in flags) / sum(each.size for each in flags)


def _has_classes(pairs: Pairs) -> bool:
    return all(k.dtype.kind == "f" and k.ndim > 1 and k.shape[-1] > 1 for k, _ in pairs)


def _are_probabilities(pairs: Pairs) -> bool:
    return _has_classes(pairs) and all(
        (keras >= 0).all() and np.allclose(keras.sum(axis=-1), 1, atol=1e-2) for keras, _ in pairs
    )


def _agreement(pairs: Pairs) -> float | None:
    """Return the share of the rows that get Keras' class, or None if there are no classes."""
    if _has_classes(pairs):
        return _share([keras.argmax(-1) == actual.argmax(-1) for keras, actual in pairs])
    if all(k.shape[1:] in ((), (1,)) and ((k >= 0) & (k <= 1)).all() for k, _ in pairs):
        # One score for two classes, as from a sigmoid.
        return _share([(keras > 0.5) == (actual > 0.5) for keras, actual in pairs])
    return None


def _changes_class(keras: Array, actual: Array, span: float) -> Array:
    """Return for each row whether it gets another top class, other than at a near tie."""
    chosen = np.take_along_axis(keras, actual.argmax(-1)[..., None], -1)[..., 0]
    top = keras.max(-1)
    return np.asarray((chosen < NEAR_TIE * top) | (top - chosen > LOST_ERROR * span))


def _is_top_class(labels: Pairs, scores: Pairs) -> bool:
    """Return whether Keras' labels are the top classes of these scores."""
    pairs = zip(labels, scores, strict=True)
    return all(np.array_equal(a.ravel(), b.argmax(-1).ravel()) for (a, _), (b, _) in pairs)
