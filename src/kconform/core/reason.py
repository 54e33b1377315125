"""Why a check was skipped or inconclusive."""

from __future__ import annotations

from dataclasses import dataclass

from kconform.core.finding import Word


class Why(Word):
    """The reason as a value that code can test. docs/results.md lists these as `reason_code`."""

    # The check was skipped.
    NOT_INSTALLED = "not_installed"
    DEVICE_ABSENT = "device_absent"
    #: The route's documentation rules the model out, or this Keras cannot build it.
    NOT_APPLICABLE = "not_applicable"
    #: The device refuses the model.
    UNSUPPORTED = "unsupported"
    FELL_BACK = "fell_back"
    #: The format has no way to give the inputs and outputs their names.
    CANNOT_NAME = "cannot_name"
    #: A remedy or a cut does not fit the model.
    CANNOT_CHANGE = "cannot_change"
    #: A cut removed the whole model.
    NOTHING_LEFT = "nothing_left"
    OUT_OF_TIME = "out_of_time"

    # The check was inconclusive.
    OUT_OF_MEMORY = "out_of_memory"
    #: The worker was killed from outside each time, as the kernel does for lack of memory.
    KILLED = "killed"
    #: The worker crashed or timed out in Keras or in the judge.
    WORKER_LOST = "worker_lost"
    KERAS_RAISED = "keras_raised"
    #: A wrong conversion would have passed too.
    BLIND = "blind"
    IGNORES_INPUTS = "ignores_inputs"
    #: An export could be judged at only one size of a dynamic axis.
    ONE_SIZE = "one_size"
    #: The artifact is far from Keras, but only on inputs that kconform made up.
    MADE_UP = "made_up"
    #: A new worker did not show the finding again.
    NOT_REPEATED = "not_repeated"

    #: The result is not of a check, but of a test that failed for something other than a new
    #: finding.
    OWN_ERROR = "own_error"

    OTHER = "other"


#: The words that the text of each of these reasons always begins with.
OPENINGS = {
    Why.NOT_INSTALLED: "not installed",
    Why.DEVICE_ABSENT: "the device is absent",
    Why.UNSUPPORTED: "unsupported",
    Why.FELL_BACK: "fell back to the CPU",
    Why.CANNOT_NAME: "the format cannot hold this model's names",
    Why.CANNOT_CHANGE: "the trace could not be changed",
    Why.NOTHING_LEFT: "nothing is left of the model",
    Why.OUT_OF_TIME: "the budget ran out",
    Why.OUT_OF_MEMORY: "the machine ran out of memory",
    Why.BLIND: "these inputs could not reveal a fault",
    Why.IGNORES_INPUTS: "the model has weights, but its outputs ignore its inputs",
    Why.MADE_UP: "the inputs were made up, and on them it is far from Keras",
    Why.NOT_REPEATED: "a new worker did not repeat this",
    Why.OWN_ERROR: "the test ended in an error",
}


@dataclass(frozen=True)
class Reason:
    code: Why
    #: The words that people read. Code must test `code` instead.
    text: str

    @classmethod
    def of(cls, code: Why, detail: str = "") -> Reason:
        """Return a reason whose text is the code's entry in `OPENINGS`, if any, and `detail`."""
        parts = [part for part in (OPENINGS.get(code), detail) if part]
        return cls(code, ": ".join(parts))

    @property
    def is_about_memory(self) -> bool:
        return self.code in (Why.OUT_OF_MEMORY, Why.KILLED)

    def __str__(self) -> str:
        return self.text


class Unanswered(Exception):
    """A check ends without a judgement of its values. The message is the reason's text."""

    usual_code = Why.OTHER

    def __init__(self, detail: str, code: Why | None = None) -> None:
        self.reason = Reason.of(code or self.usual_code, detail)
        super().__init__(self.reason.text)


def reason_to_json(reason: Reason | None) -> dict[str, str | None]:
    if reason is None:
        return {"reason": None}
    return {"reason": reason.text, "reason_code": reason.code.value}
