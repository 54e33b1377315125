"""xdist over ssh, against an sshd of the test's own on the loopback address."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from nights import check_of, wait_until

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
WORK = ("suites/test_pinned.py", "-k", "test_pinned_case and founding_named", "--route=concrete")


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def host(tmp_path):
    if SSHD is None:
        pytest.skip("sshd is not installed")
    if os.geteuid() == 0:
        # Debian's sshd keeps its unprivileged part there.
        Path("/run/sshd").mkdir(exist_ok=True)
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {tmp_path}/user.pub\nAuthenticationMethods publickey\nUsePAM yes\n"
    )
    (tmp_path / "ssh").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nBatchMode yes\n"
        f"IdentityFile {tmp_path}/user\nIdentitiesOnly yes\nUserKnownHostsFile {tmp_path}/known\n"
    )
    server = subprocess.Popen([SSHD, "-De", "-f", tmp_path / "sshd"])
    try:
        wait_until(lambda: answers(port) or server.poll() is not None)
        yield f"--tx=ssh=other//ssh_config={tmp_path}/ssh//python={sys.executable}"
    finally:
        server.terminate()
        server.wait()


def test_a_host_over_ssh_gives_the_results_of_a_local_run(run_suite, fresh_suite, host):
    local, remote = run_suite(*WORK), fresh_suite(*WORK, host, "-v")
    assert (local.code, remote.code) == (0, 0), remote.output
    assert "[gw0]" in remote.output
    assert any(result["findings"] for result in local.results)
    assert sorted(remote.results, key=check_of) == sorted(local.results, key=check_of)
