"""A release of xdist or Hypothesis that lacks a private part gets a message, not a wrong run."""

import pytest

REMOVE = """
import pkgutil
owner, _, name = {path!r}.rpartition(".")
owner = pkgutil.resolve_name(owner)
for each in getattr(owner, "__mro__", [owner]):
    if name in vars(each):
        delattr(each, name)
"""


@pytest.mark.parametrize(
    ("path", "args"),
    [
        ("hypothesis.internal.conjecture.providers._get_local_constants", []),
        ("hypothesis.internal.conjecture.engine.ConjectureRunner.generate_mutations_from", []),
        ("xdist.workermanage.NodeManager.rsync_roots", ["--tx=popen//chdir=elsewhere"]),
    ],
)
def test_a_missing_private_part_is_named(fresh_suite, tmp_path, path, args):
    (tmp_path / "remover.py").write_text(REMOVE.format(path=path))
    run = fresh_suite(
        "-premover", "suites/test_replays.py", *args, env={"PYTHONPATH": str(tmp_path)}
    )
    assert run.code == pytest.ExitCode.USAGE_ERROR, run.output
    assert f"{path.rpartition('.')[2]} for " in run.output
    assert "does not have it; install the version" in run.output
