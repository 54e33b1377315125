"""The last lines of a reproduction: print expected against actual, and exit 1 if they differ."""

from __future__ import annotations

from dataclasses import dataclass

from kconform.core.backend_record import Backend
from kconform.core.finding import Finding, Kind, Locus
from kconform.core.recipe import Recipe
from kconform.core.text import quoted
from kconform.core.toolchain import Device

#: The exit status of a script that cannot get at the value on this machine.
CANNOT_TELL = 2
_PRINT = 'print("expected", expected, "\\nactual  ", actual)'


@dataclass(frozen=True)
class Ending:
    #: The variable of a route's step that the lines read.
    needs: str
    lines: tuple[str, ...]


def ending(finding: Finding, recipe: Recipe, device: Device, backend: Backend) -> Ending:
    """Return the lines that compare the aspect which the finding is about."""
    locus, kind, argument = finding.locus, finding.kind, recipe.argument
    key = quoted(locus.key)
    call = f"model({argument}, training=False)"
    keras = backend.script_output.format(call=call, number=locus.output)
    if kind is Kind.LOSSES:
        setup = [
            call,
            "expected, actual = (sorted(map(float, each)) for each in (model.losses, losses))",
        ]
        wrong = "len(actual) != len(expected) or not np.allclose(actual, expected, rtol=1e-5)"
        return _ending("losses", setup, wrong)
    if kind is Kind.STRUCTURE:
        setup = [f"expected, actual = {finding.expected}, loops"]
        return _ending("loops", setup, "actual < expected")
    if locus.side:
        expected = quoted(finding.expected)
        setup = [f'expected, actual = {expected}, names["{locus.side}"]']
        if kind is Kind.SHAPE:
            # A caller can reach only one of two tensors that have the same name.
            return _ending("names", setup, "len(set(actual)) != expected")
        return _ending("names", setup, "not set(expected) <= set(actual)")
    if kind is Kind.DTYPE and any(step.gives == "dtypes" for step in recipe.steps):
        setup = [f"expected, actual = {keras}.dtype.name, dtypes[{key}]"]
        return _ending("dtypes", setup, "actual != expected")
    if locus.declared:
        setup = [f"expected, actual = {keras}.shape, tuple(shapes[{key}])"]
        fits = "all(a in (None, e) for a, e in zip(actual, expected))"
        return _ending("shapes", setup, f"len(actual) != len(expected) or not {fits}")
    source = "listed" if locus.listed else "outputs"
    setup = [f"expected = {keras}", f"actual = np.array({source}[{key}])"]
    if locus.text and kind is Kind.VALUES:
        words = "[*map(tf.compat.as_bytes, side.ravel())] for side in (expected, actual)"
        return _ending(source, [*setup, f"expected, actual = ({words})"], "actual != expected")
    if device.script_gap:
        setup += [
            "if actual.dtype == object:",
            f'    print("cannot tell: {device.script_gap}")',
            f"    raise SystemExit({CANNOT_TELL})",
        ]
    if kind in (Kind.SHAPE, Kind.DTYPE):
        setup.append(f"expected, actual = expected.{kind}, actual.{kind}")
        return _ending("outputs", setup, "actual != expected")
    return _elementwise(source, setup, locus)


def weights_ending(finding: Finding) -> Ending:
    """Return the ending for a route that trains.

    Each of its `pairs` is a weight after Keras' step and after the route's.
    """
    if finding.kind is Kind.SHAPE:
        setup = ["expected, actual = ([pair[side].shape for pair in pairs] for side in (0, 1))"]
        return _ending("pairs", setup, "actual != expected")
    setup = [f"expected, actual = pairs[{finding.locus.output}]"]
    return _elementwise("pairs", setup, finding.locus)


def _elementwise(needs: str, setup: list[str], locus: Locus) -> Ending:
    if locus.index is not None:
        at = ", ".join(map(str, locus.index)) or "()"
        setup.append(f"expected, actual = expected[{at}], actual[{at}]")
    # Flat, since NumPy gives each row a line of its own.
    flat = 'print("expected", expected.ravel(), "\\nactual  ", actual.ravel())'
    return _ending(needs, setup, _differs(locus), flat)


def _differs(locus: Locus) -> str:
    if not locus.allowance:
        return "not np.array_equal(actual, expected, equal_nan=True)"
    close = f"np.allclose(actual, expected, 0, {locus.allowance:.2g}, equal_nan=True)"
    return f"actual.shape != expected.shape or not {close}"


def _ending(needs: str, setup: list[str], wrong: str, shown: str = _PRINT) -> Ending:
    return Ending(needs, (*setup, shown, f"raise SystemExit(int({wrong}))"))
