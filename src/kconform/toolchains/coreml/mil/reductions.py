"""Reductions, products, normalizations and sorting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kconform.toolchains.coreml.mil.elementwise import per_channel
from kconform.toolchains.coreml.mil.semantics import OPS, Open, documented, op, valid


def _axes(axes: Any) -> tuple[int, ...] | None:
    return None if axes is None else tuple(map(int, np.ravel(axes)))


def _log_sum_exp(x: Any, axis: Any, keepdims: bool) -> Any:
    top = np.max(x, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    result = np.log(np.sum(np.exp(x - top), axis, keepdims=True)) + top
    return result if keepdims else np.squeeze(result, axis)


def _summed(inner: Callable[..., Any], outer: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis, keepdims: outer(np.sum(inner(x), axis, keepdims=keepdims))


def _reduction(function: Callable[..., Any], of_nothing: bool) -> Callable[..., Any]:
    def apply(x: Any, axes: Any = None, keep_dims: Any = False) -> Any:
        chosen = _axes(axes)
        documented(chosen != (), "with an empty list of axes")
        sizes = x.shape if chosen is None else [x.shape[axis] for axis in chosen]
        documented(of_nothing or 0 not in sizes, "with no elements")
        return function(x, axis=chosen, keepdims=bool(keep_dims))

    return apply


def _position(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, axis: Any = -1, keep_dims: Any = False) -> Any:
        documented(x.shape[axis], "with no elements")
        where = np.expand_dims(function(x, int(axis)), int(axis))
        best = x == np.take_along_axis(x, where, int(axis))
        documented(np.all(best.sum(int(axis)) == 1), "with a tie")
        return where if keep_dims else np.squeeze(where, int(axis))

    return apply


OPS.update(
    reduce_sum=_reduction(np.sum, of_nothing=True),
    reduce_prod=_reduction(np.prod, of_nothing=True),
    reduce_mean=_reduction(np.mean, of_nothing=False),
    reduce_max=_reduction(np.max, of_nothing=False),
    reduce_min=_reduction(np.min, of_nothing=False),
    reduce_l1_norm=_reduction(_summed(np.abs, np.asarray), of_nothing=True),
    reduce_l2_norm=_reduction(_summed(np.square, np.sqrt), of_nothing=True),
    reduce_sum_square=_reduction(_summed(np.square, np.asarray), of_nothing=True),
    reduce_log_sum=_reduction(_summed(np.asarray, np.log), of_nothing=False),
    reduce_log_sum_exp=_reduction(_log_sum_exp, of_nothing=False),
    reduce_argmax=_position(np.argmax),
    reduce_argmin=_position(np.argmin),
)


@op
def cumsum(x: Any, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Any:
    step = -1 if reverse else 1
    rows = np.moveaxis(x, int(axis), 0)[::step]
    sums = np.cumsum(rows, 0)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::step], 0, int(axis))


@op
def softmax(x: Any, axis: Any = -1) -> Any:
    powers = np.exp(x - np.max(x, int(axis), keepdims=True, initial=-np.inf))
    return powers / powers.sum(int(axis), keepdims=True)


@op
def matmul(x: Any, y: Any, transpose_x: Any = False, transpose_y: Any = False) -> Any:
    if transpose_x and x.ndim > 1:
        x = np.swapaxes(x, -1, -2)
    if transpose_y and y.ndim > 1:
        y = np.swapaxes(y, -1, -2)
    valid(x.shape[-1] == y.shape[-min(2, y.ndim)], f"cannot multiply {x.shape} by {y.shape}")
    return x @ y


@op
def linear(x: Any, weight: Any, bias: Any = 0) -> Any:
    return matmul(x, weight, transpose_y=True) + bias


@op
def einsum(values: Any, equation: str) -> Any:
    return np.einsum(equation, *values)


def _standardized(x: Any, axes: Any, epsilon: Any) -> Any:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@op
def batch_norm(
    x: Any, mean: Any, variance: Any, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5
) -> Any:
    mean, variance, gamma, beta = (per_channel(v, x) for v in (mean, variance, gamma, beta))
    return gamma * (x - mean) / np.sqrt(variance + epsilon) + beta


@op
def instance_norm(x: Any, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5) -> Any:
    standard = _standardized(x, tuple(range(2, x.ndim)), epsilon)
    return standard * per_channel(gamma, x) + per_channel(beta, x)


@op
def layer_norm(x: Any, axes: Any = None, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5) -> Any:
    chosen = tuple(axis % x.ndim for axis in _axes(axes) or range(x.ndim))
    shape = [size if axis in chosen else 1 for axis, size in enumerate(x.shape)]
    gamma, beta = (np.reshape(v, shape) if np.ndim(v) else v for v in (gamma, beta))
    return _standardized(x, chosen, epsilon) * gamma + beta


@op
def l2_norm(x: Any, epsilon: Any = 1e-6) -> Any:
    return x / np.sqrt(np.sum(x * x, (-3, -2, -1), keepdims=True) + epsilon)


@op
def local_response_norm(x: Any, size: Any, alpha: Any = 1e-4, beta: Any = 0.75, k: Any = 1) -> Any:
    documented(size % 2, "with an even size")
    reach = int(size) // 2
    sums = [(x[:, max(c - reach, 0) : c + reach + 1] ** 2).sum(1) for c in range(x.shape[1])]
    return x / (k + alpha / size * np.stack(sums, 1)) ** beta


@op
def topk(
    x: Any,
    k: Any = 1,
    axis: Any = -1,
    ascending: Any = False,
    sort: Any = True,
    return_indices: Any = True,
) -> Any:
    documented(sort, "unsorted")
    documented(not np.isnan(x).any(), "with NaN")
    rows = np.moveaxis(x, int(axis), -1)
    order = np.argsort(rows if ascending else -rows, -1)
    ranked = np.take_along_axis(rows, order, -1)
    values, indices = (np.moveaxis(a[..., : int(k)], -1, int(axis)) for a in (ranked, order))
    tied = np.any(np.diff(ranked[..., : int(k) + 1]) == 0)
    places = Open("the order in which the ops topk and argsort put a tie") if tied else indices
    return [values, places] if return_indices else [values]


@op
def argsort(x: Any, axis: Any = -1, ascending: Any = False) -> Any:
    return topk(x, x.shape[axis], axis, ascending)[1]
