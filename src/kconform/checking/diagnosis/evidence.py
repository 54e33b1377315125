"""How an attempt to explain a finding by a known issue can end."""

from __future__ import annotations

from enum import Enum, auto


class Outcome(Enum):
    #: The finding went away with the issue's remedy or cut, or is what the issue predicts.
    PROVED = auto()
    #: It stayed.
    REFUTED = auto()
    #: The rerun was inconclusive, timed out or ran out of memory. This excuses nothing.
    UNDECIDED = auto()


class Evidence(Enum):
    """What an attempt's outcome rests on."""

    #: The issue names no ops, and its `detail` matches.
    SIGNATURE = auto()
    GONE_WITH_REMEDY = auto()
    GONE_WITH_CUT = auto()
    #: A crash outlasted the cut, and the crash of the rest is proved to be known.
    KNOWN_CRASH_IN_REST = auto()
    #: A quantized rerun was too coarse to judge, and the fault shows in the issue's own ops.
    SHOWN_AT_ITS_OPS = auto()

    #: The very same finding showed in the rerun.
    STAYED = auto()
    #: The rerun was refused, and the finding came back once that was remedied too.
    CAME_BACK = auto()
    #: The rerun has a finding that no known issue explains.
    NEW_IN_RERUN = auto()
    NOT_AS_PREDICTED = auto()

    #: The issue has only a `detail` to go by, and that matches unrelated messages too.
    VAGUE_DETAIL = auto()
    LOOKUP_FAILED = auto()
    OUT_OF_RUNS = auto()
    REMEDY_DOES_NOT_FIT = auto()
    #: TensorFlow itself gives other values with the remedy than without.
    REMEDY_CHANGES_VALUES = auto()
    #: The rerun timed out, ran out of memory, lost its worker, or could not be made.
    RERUN_GAVE_OUT = auto()
    #: The rerun ended, but could not have shown the finding.
    RERUN_INCONCLUSIVE = auto()
    PREDICTION_NOT_JUDGED = auto()

    @property
    def outcome(self) -> Outcome:
        if self in _PROVING:
            return Outcome.PROVED
        return Outcome.REFUTED if self in _REFUTING else Outcome.UNDECIDED


_PROVING = {
    Evidence.SIGNATURE,
    Evidence.GONE_WITH_REMEDY,
    Evidence.GONE_WITH_CUT,
    Evidence.KNOWN_CRASH_IN_REST,
    Evidence.SHOWN_AT_ITS_OPS,
}
_REFUTING = {Evidence.STAYED, Evidence.CAME_BACK, Evidence.NEW_IN_RERUN, Evidence.NOT_AS_PREDICTED}
