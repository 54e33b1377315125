"""Judges whether a quantized artifact computes the model, up to the rounding of its scales.

It makes two comparisons, with the help of the artifact's twin: the same graph in floats. The
artifact is compared with Keras, or with the twin where a range clips it, with an allowance for all
of its rounding. The twin is compared with Keras, with an allowance mainly for the rounding of the
weights.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from kconform.core.finding import Finding, Kind, Locus
from kconform.core.fitness import LEAST_SQNR
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.judge.allowance import CONFIRMING_RUNS, RUNS, Unmeasurable
from kconform.judge.binding import Binding, bind_outputs, rebind
from kconform.judge.blindness import blind_output, is_blind
from kconform.judge.evidence import Array, Expected, Reference
from kconform.judge.quantized.fitness import sqnr_of
from kconform.judge.quantized.saturation import (
    idle_bounds,
    likely_bounds,
    nearest_bounds,
    pruned_bounds,
    rounded_bounds,
    stated_bounds,
    without_lone_ceilings,
)
from kconform.judge.quantized.simulation import Bounds, Results, Simulation, Spread
from kconform.judge.values import GROSS_ERROR, Comparison, compare, error_between, signal_of
from kconform.judge.verdict import Observation, judge

IN_THE_FILE = "the file is wrong even when it is computed in floats"
IN_THE_RANGES = "a range in the file clips the very samples that it was calibrated on"
IN_THE_KERNELS = "the file is right when it is computed in floats, so its integer kernels are not"
#: When the twin is compared with Keras, its activations keep this share of their noise. That allows
#: for values which lie at a threshold.
_RESIDUE = 1 / 8
#: On the way to CONFIRMING_RUNS, a mismatch is looked at again after each of these numbers of runs.
_MORE_RUNS = (12, 16, 24, 32)
#: Clipping that moves an output by less than this share of its allowance just widens the allowance.
_SLIGHT = 0.25
#: An allowance comes from a few dozen runs, which cannot bound the rarest errors of a large output.
#: So one element in this many may be up to `_STRAY_FACTOR` times its allowance off.
_ONE_STRAY_IN = 20_000
_STRAY_FACTOR = 2
#: An output can be bound to a port if their mean error is below this share of its signal.
_NEAR = 0.05


class Faithfulness:
    """Compares a quantized artifact and its twin with Keras.

    The reference and the observation must have the same samples as the simulation, in the same
    order. In the methods, `n` is the index of a sample, `s` of a Keras output and `p` of a port.
    """

    def __init__(
        self,
        reference: Reference,
        seen: Observation,
        simulation: Simulation,
        calibrated: Collection[int] = (),
        quantizes: bool = False,
        clips: Callable[[], Collection[float]] = tuple,
        in_floats: Sequence[int] | None = None,
    ) -> None:
        """Find the bounds that belong to the model, and compare the twin with Keras.

        `calibrated` are the samples that the artifact's ranges were measured on. `quantizes` says
        that Keras itself rounds activations, which the twin does not. `clips` returns the values at
        which the model clips activations. `in_floats` are the samples on which the twin is compared
        with Keras, if that would be too slow on all.
        """
        self._in_floats = range(len(reference.samples)) if in_floats is None else in_floats
        self._reference = reference
        self._seen = seen
        self._simulation = simulation
        self._residue = 1.0 if quantizes else _RESIDUE
        self._saturated = simulation.unrounded(simulation.bounds)
        self._binding = self._bind_outputs()
        #: The bounds that are part of the model.
        self.own = likely_bounds(simulation, self._distance)
        self._compare_twin()
        if self._twin_is_wrong():
            self._find_own_bounds(clips())
        if quantizes and self._twin_is_wrong():
            # The model's own fake quantization can also set the range of an input.
            self._try_bounds(pruned_bounds(simulation, self._distance, simulation.bounds))
        others = [n for n in range(len(reference.samples)) if n not in calibrated]
        self._spreads: dict[int, tuple[Spread, int]] = {}
        for samples in filter(None, (sorted(calibrated), others)):
            part = simulation.only(samples)
            bounds = part.bounds if samples is others else self._calibration_bounds(part)
            spread = Spread(part, bounds, 1.0, apart=in_floats is not None)
            self._spreads |= {n: (spread, at) for at, n in enumerate(samples)}

    def _calibration_bounds(self, calibration: Simulation) -> Bounds:
        """Return the bounds that may clip the calibration samples.

        Those are the model's own, those that an op dictates, and those that only rounding reaches.
        A range that was measured on these samples must not clip them.
        """
        activations = calibration.twin.activations
        kept = self.own | {b for b in calibration.bounds if activations[b.activation].fixed}
        kept |= rounded_bounds(calibration, self.own)
        return kept | idle_bounds(calibration, kept)

    def verdict(self) -> Verdict:
        samples = [
            replace(sample, outputs=[self._expected(n, s) for s in range(len(sample.outputs))])
            for n, sample in enumerate(self._reference.samples)
        ]
        verdict = judge(replace(self._reference, samples=samples), self._seen)
        findings = [self._with_cause(finding) for finding in verdict.findings]
        reported = {f.locus.output for f in findings if f.kind in (Kind.VALUES, Kind.SHAPE)}
        more = [f for s in self._twin if s not in reported for f in self._wrong_in_floats(s)]
        if more:
            aspects = {**verdict.aspects, Kind.VALUES: Status.FAIL}
            undoubted = replace(verdict, reason=None, doubted=())
            return replace(undoubted, findings=(*findings, *more), aspects=aspects)
        verdict = replace(verdict, findings=tuple(findings))
        some_pass = verdict.aspects.get(Kind.VALUES) is Status.PASS or verdict.doubted
        if some_pass and (doubts := dict(self._doubts(verdict.doubted))):
            return replace(
                verdict,
                aspects={**verdict.aspects, Kind.VALUES: Status.INCONCLUSIVE},
                reason=verdict.reason or next(iter(doubts.values())),
                doubted=(*verdict.doubted, *doubts),
            )
        return verdict

    def _bind_outputs(self) -> Binding:
        """Match the outputs to the ports, by their names and by the twin's values."""
        slots, ports = self._reference.outputs, self._seen.answers[0].outputs

        def agrees(s: int, p: int) -> bool:
            return self._error(self._saturated, s, p) < _NEAR

        return rebind(bind_outputs(slots, ports), len(slots), agrees)

    def _error(self, results: Results, s: int, p: int) -> float:
        """Return the mean error between Keras' output `s` and port `p` of these results."""
        pairs = zip(self._reference.samples, results, strict=True)
        return float(np.mean([mean_error(each.outputs[s].value, got[p]) for each, got in pairs]))

    def _distance(self, results: Results) -> float:
        return sum(self._error(results, s, p) for s, p in self._binding.items())

    def _actual(self, n: int, s: int) -> Array:
        value = self._seen.answers[n].outputs[self._binding[s]].value
        assert value is not None
        return value

    def _twin_is_wrong(self) -> bool:
        return any(map(self._is_wrong_in_floats, self._twin))

    def _find_own_bounds(self, clips: Collection[float]) -> None:
        """Try the bounds that the model states, then only some of them, and then search for others.

        The search comes last, since it also takes bounds that only chance brings nearer to Keras.
        """
        likely = self.own
        stated = stated_bounds(self._simulation, clips)
        self._try_bounds(stated)
        if self._twin_is_wrong():
            self._try_bounds(without_lone_ceilings(stated))
        if self._twin_is_wrong():
            self._try_bounds(pruned_bounds(self._simulation, self._distance, stated))
        if self._twin_is_wrong():
            self._try_bounds(nearest_bounds(self._simulation, self._distance, likely, clips))

    def _try_bounds(self, own: Bounds) -> None:
        """Take these bounds as the model's own, and compare the twin with Keras again."""
        if own != self.own:
            self.own = own
            self._compare_twin()

    def _compare_twin(self) -> None:
        spread = Spread(self._simulation.only(self._in_floats), self.own, self._residue)
        has_all = len(self._in_floats) == len(self._reference.samples)
        self._unclipped = spread.unrounded if has_all else self._simulation.unrounded(self.own)
        self._twin = {s: list(self._twin_of(spread, s, p)) for s, p in self._binding.items()}

    def _is_wrong_in_floats(self, s: int) -> bool:
        return any(comparison.mismatch for _, comparison in self._twin[s])

    def _twin_of(self, spread: Spread, s: int, p: int) -> Iterator[tuple[Expected, Comparison]]:
        """Yield the twin's comparison with Keras for each sample, up to the first mismatch."""
        for at, n in enumerate(self._in_floats):
            keras = self._reference.samples[n].outputs[s]
            value = spread.unrounded[at][p]
            noise = partial(spread.allowance, at, p)
            expected = replace(_held(keras.value, value, noise, keras), shift=keras.shift)
            comparison = compare(expected, value)
            yield expected, comparison
            if comparison.mismatch:
                return

    def _clipped(self, n: int, p: int) -> tuple[Array, Callable[[int], Array | None]]:
        """Return the twin's output with the expected clipping, and a function for its allowance."""
        spread, at = self._spreads[n]
        return spread.unrounded[at][p], partial(spread.allowance, at, p)

    def _expected(self, n: int, s: int) -> Expected:
        """Return the values that the artifact should give, with their allowance.

        Where clipping moves the output much, each element may be near either Keras or the clipped
        twin.
        """
        keras = self._reference.samples[n].outputs[s]
        if s not in self._binding:
            return keras
        p, actual = self._binding[s], self._actual(n, s)
        clipped, noise = self._clipped(n, p)
        unclipped = self._unclipped[n][p]
        shapes = {each.shape for each in (keras.value, actual, clipped, unclipped)}
        if len(shapes) > 1 or (first := noise(RUNS)) is None:
            return _held(keras.value, actual, noise, keras)
        clipping = error_between(unclipped, clipped)
        if keras.value.dtype.kind == "f" and (clipping <= _SLIGHT * first).all():
            # Noise is measured from the twin, whose own distance from Keras is judged apart.
            apart = error_between(keras.value, unclipped) if n in self._in_floats else 0.0
            return _held(keras.value, actual, noise, keras, clipping + apart)
        nearer = error_between(clipped, actual) < error_between(keras.value, actual)
        centre = np.where(nearer, clipped, keras.value).astype(keras.value.dtype)
        return _held(centre, actual, noise, keras)

    def _with_cause(self, finding: Finding) -> Finding:
        """Return the finding, with a note of whether the file, its ranges or a kernel is wrong."""
        n, s = finding.locus.sample, finding.locus.output
        if finding.kind is not Kind.VALUES or s is None or s not in self._twin:
            return finding
        p, actual = self._binding[s], self._actual(n, s)
        saturated = self._saturated[n][p]
        expected, _ = self._clipped(n, p)
        if self._is_wrong_in_floats(s):
            cause = IN_THE_FILE
        elif _is_clipped(actual, saturated, expected, finding.index):
            cause = IN_THE_RANGES
        else:
            cause = IN_THE_KERNELS
        locus = replace(self._past_rounding(finding.locus), in_kernels=cause is IN_THE_KERNELS)
        return replace(finding, detail=f"{finding.detail}; {cause}", locus=locus)

    def allowance_from_keras(self, n: int, s: int) -> Array | None:
        """Return how far rounding and clipping alone can take an output from Keras' values.

        This is for scripts and bundles, which have no twin.
        """
        if s not in self._binding:
            return None
        keras = self._reference.samples[n].outputs[s].value
        clipped, noise = self._clipped(n, self._binding[s])
        unclipped = self._unclipped[n][self._binding[s]]
        allowed = noise(CONFIRMING_RUNS)
        if allowed is None or len({each.shape for each in (keras, clipped, unclipped)}) > 1:
            return None
        moved = error_between(unclipped, clipped)
        if not self._is_wrong_in_floats(s):
            moved = moved + error_between(keras, unclipped)
        if keras.dtype.kind != "f":
            moved = np.where(moved > 0, np.inf, 0)
        return np.asarray(allowed + moved)

    def _past_rounding(self, locus: Locus) -> Locus:
        """Return the locus with the element that a script should compare, and its allowance."""
        n, s = locus.sample, locus.output
        assert s is not None
        keras, actual = self._reference.samples[n].outputs[s].value, self._actual(n, s)
        allowed = self.allowance_from_keras(n, s)
        if allowed is None or actual.shape != keras.shape:
            return locus
        allowed = np.minimum(allowed, np.finfo(np.float32).max)
        with np.errstate(all="ignore"):
            shares = np.nan_to_num(error_between(keras, actual) / allowed)
        index = tuple(map(int, np.unravel_index(np.argmax(shares), shares.shape)))
        return replace(locus, index=index, allowance=float(allowed[index]))

    def _wrong_in_floats(self, s: int) -> Iterator[Finding]:
        """Yield a finding if the twin is wrong, even though the artifact itself passed.

        The rounding or clipping of the activations can hide such a fault in the artifact.
        """
        if not self._is_wrong_in_floats(s):
            return
        # The twin's comparisons end at its first mismatch.
        _, comparison = self._twin[s][-1]
        n = self._in_floats[len(self._twin[s]) - 1]
        p = self._binding[s]
        sample = self._reference.samples[n]
        keras, actual = sample.outputs[s], self._actual(n, s)
        _, noise = self._clipped(n, p)
        if comparison.mismatch is not Kind.VALUES:
            return
        # A twin that its own artifact contradicts shows nothing about that artifact.
        if compare(_held(self._saturated[n][p], actual, noise, keras), actual).mismatch:
            return
        own = compare(_held(keras.value, actual, noise, keras), actual)
        shown = own if own.mismatch else comparison
        locus = Locus(n, sample.batch, s, self._seen.answers[n].outputs[p].key)
        label = self._reference.outputs[s].label
        finding = shown.finding(label, locus, f"{sample.where}; {IN_THE_FILE}")
        yield replace(finding, locus=self._past_rounding(finding.locus))

    def _doubts(self, doubted: Sequence[str]) -> Iterator[tuple[str, Reason]]:
        """Yield each further output whose agreement proves nothing, with the reason."""
        for s, runs in sorted(self._twin.items()):
            label = self._reference.outputs[s].label
            if label in doubted:
                continue
            if all(self._is_swamped(n, s) for n in self._spreads) and not self._is_near(s):
                yield label, Reason(Why.OTHER, f"rounding alone swamps the signal in {label}")
            elif runs and is_blind(runs):
                yield label, blind_output(label)

    def _is_near(self, s: int) -> bool:
        """Return whether an output is so near to Keras that a wide allowance does not matter."""
        samples = enumerate(self._reference.samples)
        pairs = [(sample.outputs[s].value, self._actual(n, s)) for n, sample in samples]
        alike = all(keras.shape == actual.shape for keras, actual in pairs)
        return alike and (sqnr_of(pairs) or 0) >= LEAST_SQNR

    def _is_swamped(self, n: int, s: int) -> bool:
        """Return whether the allowance is on average as large as the values."""
        value, noise = self._clipped(n, self._binding[s])
        if value.dtype.kind != "f" or not signal_of(value) or (allowed := noise(RUNS)) is None:
            return False
        sizes = np.abs(value[np.isfinite(value)])
        return bool(np.minimum(allowed, 2 * sizes.max()).mean() >= sizes.mean())


def mean_error(expected: Array, actual: Array) -> float:
    """Return the mean error as a share of the signal, from 0 to 1.

    For discrete values, it is the share of the elements that differ.
    """
    if expected.shape != actual.shape:
        return 1.0
    error = error_between(expected, actual)
    signal = signal_of(expected) if expected.dtype.kind == "f" else 1.0
    return float(np.minimum(error / (signal or 1.0), 1).mean()) if error.size else 0.0


def _is_clipped(
    actual: Array, saturated: Array, expected: Array, index: tuple[int, ...] | None
) -> bool:
    """Return whether the clipped twin explains the error: on the whole, or at the worst element.

    Slight clipping of a few elements is lost in the mean of all their rounding.
    """
    if mean_error(actual, saturated) < _SLIGHT * mean_error(actual, expected):
        return True
    if index is None or not actual.shape == saturated.shape == expected.shape:
        return False
    near, far = (error_between(each, actual)[index] for each in (saturated, expected))
    return bool(near < _SLIGHT * far)


def _held(
    centre: Array,
    actual: Array,
    noise: Callable[[int], Array | None],
    keras: Expected,
    more: Array | float = 0.0,
) -> Expected:
    """Return an `Expected` for `centre`, whose allowance is the quantization noise plus `more`.

    To confirm a mismatch, more noisy runs and then Keras' float allowance are added. They are slow,
    so that stops as soon as `actual` passes.
    """

    def allowances(confirm: bool) -> Iterator[Sequence[Any]]:
        yield [noise(RUNS)]
        if confirm:
            yield from ([noise(count)] for count in (*_MORE_RUNS, CONFIRMING_RUNS))
            yield from ([noise(CONFIRMING_RUNS), each] for each in _float_allowances(keras))

    @cache
    def allowance(confirm: bool) -> Array | None:
        total = None
        for parts in allowances(confirm):
            if any(part is None or np.shape(part) not in ((), centre.shape) for part in parts):
                return None
            total = np.broadcast_to(sum(parts, more), centre.shape)
            if actual.shape == centre.shape and (error_between(centre, actual) <= total).all():
                return total
        return _with_strays(total, centre, actual) if confirm and total is not None else total

    return Expected(centre, allowance)


def _with_strays(allowed: Array, centre: Array, actual: Array) -> Array:
    """Return the allowance, widened for the elements past it if they are as few as chance makes."""
    if actual.shape != centre.shape:
        return allowed
    past = error_between(centre, actual) > allowed
    if past.sum() > centre.size // _ONE_STRAY_IN:
        return allowed
    return np.where(past, _STRAY_FACTOR * allowed, allowed)


def _float_allowances(keras: Expected) -> Iterator[Array | float | None]:
    """Yield the allowances that a float artifact would get, from the cheapest to the widest."""
    try:
        yield from keras.previews()
        yield from map(keras.allowance, (False, True))
    except Unmeasurable:
        yield GROSS_ERROR * signal_of(keras.value) if keras.value.dtype.kind == "f" else 0.0
