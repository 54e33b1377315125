"""The errors that are not a toolchain's fault."""


class InputError(Exception):
    """Something that the user gave is unusable. The message names the cause and the fix."""


class DiskFull(InputError):
    """The temporary disk has no room. Nothing that failed meanwhile is a finding."""


class WorkerLost(Exception):
    """A worker died or ran out of time in a task that is not a check. The message says how."""


class InternalError(Exception):
    """A bug in kconform. It is never reported as a finding, so no known issue can excuse it."""
