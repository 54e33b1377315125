"""The binary search over releases. It asks one function about each release, and does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kconform.core.finding import Word


class ReleaseVerdict(Word):
    GOOD = "good"
    BAD = "bad"
    #: The release does not install beside the others, or the script fails there in another way.
    UNTESTABLE = "untestable"


@dataclass(frozen=True)
class Boundary:
    """The good and the bad release that are closest to each other."""

    good: str
    bad: str
    #: The releases between them, none of which could be tested.
    untestable: tuple[str, ...]


def boundary(releases: Sequence[str], test: Callable[[str], ReleaseVerdict]) -> Boundary:
    """Return the closest good and bad releases, passing over those that cannot be tested.

    `releases` run from one that is known to be good to one that is known to be bad.
    """
    good, bad = 0, len(releases) - 1
    untestable = set()
    while left := [place for place in range(good + 1, bad) if place not in untestable]:
        place = left[len(left) // 2]
        outcome = test(releases[place])
        if outcome is ReleaseVerdict.GOOD:
            good = place
        elif outcome is ReleaseVerdict.BAD:
            bad = place
        else:
            untestable.add(place)
    return Boundary(releases[good], releases[bad], tuple(releases[good + 1 : bad]))
