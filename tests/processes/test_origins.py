"""A report says where each toolchain came from, and tells a fork from its release."""

import subprocess

from kconform.processes.probe import probe


def test_a_fork_is_told_by_its_commit_and_its_changes(tmp_path, monkeypatch):
    def origin():
        return probe().origins["tf2onnx"]

    def git(*args):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *args]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    monkeypatch.delenv("PYTHONPATH")
    (package := tmp_path / "tf2onnx").mkdir()
    (package / "__init__.py").write_text("raise ImportError")
    # A worker does not import from the present folder.
    monkeypatch.chdir(tmp_path)
    assert "-packages" in origin().path and not origin().identity

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    git("init")
    git("commit", "--allow-empty", "-m", "Another project")
    copy = origin()
    assert (copy.path, copy.commit) == (str(package), None) and copy.identity.startswith("files ")

    git("add", ".")
    git("commit", "-m", "Fork")
    assert origin().identity == (commit := f"commit {git('rev-parse', 'HEAD').stdout[:12]}")
    (package / "__init__.py").write_text("")
    changed = origin()
    assert changed.identity.startswith(f"{commit} with changes ") and changed.digest != copy.digest
