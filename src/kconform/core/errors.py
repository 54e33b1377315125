"""The errors that are not a toolchain's fault."""


class InputError(Exception):
    """Something that the user gave is unusable. The message names the cause and the fix."""


class DiskFull(InputError):
    """The temporary disk has no room. Nothing that failed meanwhile is a finding."""


class BrokenStack(InputError):
    """TensorFlow or Keras does not import, so no check at all can run."""


class WorkerLost(Exception):
    """A worker died or ran out of time in a task that is not a check. The message says how."""

    def __init__(self, how: str, killed: bool = False) -> None:
        super().__init__(how)
        #: Whether it was ended from outside.
        self.killed = killed


class InternalError(Exception):
    """A bug in kconform. It is never reported as a finding, so no known issue can excuse it."""
