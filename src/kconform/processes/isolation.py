"""A private network for a route that listens on every interface.

As a script, it brings the loopback up and runs its arguments. It imports only the standard library.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from functools import cache

#: New user, network and process namespaces. All that is in them ends with the first process.
UNSHARE = ["unshare", "-rnpf", "--kill-child"]
#: A command prefix that runs the command in a private network.
WRAPPER = (*UNSHARE, sys.executable, "-I", "-S", __file__)


def loopback_up() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


@cache
def obstacle() -> str | None:
    """Return why this system cannot make a private network, or None if it can."""
    if not shutil.which(UNSHARE[0]):
        return "it has no `unshare`"
    done = subprocess.run(
        [*WRAPPER, "true"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode == 0:
        return None
    return (done.stderr.strip() or f"unshare ends with status {done.returncode}").splitlines()[-1]


def isolate() -> None:
    """The toolchain listens on every interface, so start again in a private network."""
    os.environ["no_grpc_proxy"] = "localhost"  # noqa: SIM112
    if "--isolated" in sys.argv:
        loopback_up()
    elif "--exposed" not in sys.argv:
        again = [sys.executable, sys.argv[0]]
        if shutil.which(UNSHARE[0]) and subprocess.call([*UNSHARE, "true"]) == 0:
            os.execvp(UNSHARE[0], [*UNSHARE, *again, "--isolated"])
        if "--allow-listening" not in sys.argv:
            print("cannot tell: it needs a private network, or --allow-listening to open its port")
            raise SystemExit(2)
        child = subprocess.Popen([*again, "--exposed"], start_new_session=True)
        try:
            raise SystemExit(child.wait())
        finally:
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)


if __name__ == "__main__":
    loopback_up()
    os.execvp(sys.argv[1], sys.argv[1:])
