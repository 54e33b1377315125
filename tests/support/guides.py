"""Reads the commands and the files that a page of the manual shows."""

import re
import shlex


def examples(page):
    """Each command, with the lines that are shown under it."""
    for kind, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```", page.read_text()):
        for example in (
            re.split(r"(?m)^\$ ", block)[1:] if kind == "console" else block.splitlines()
        ):
            command, *shown = example.splitlines()
            yield shlex.split(command, comments=True), shown


def files(page):
    """Each block that begins with its file's name."""
    return dict(re.findall(r"(?ms)^```(?:ini|python)\n# (\S+)\n(.*?)^```", page.read_text()))


def plain(line):
    """Errors, sizes and times differ with the processor, so fractions do not count."""
    return " ".join(re.sub(r"[\d.]+(?= ms)|\d+\.\d+(e-\d+)?|\d+e-\d+", "#", line).split())


def assert_shown(shown, output):
    printed = iter(map(plain, output.splitlines()))
    for line in (plain(each) for each in shown if each.strip() not in ("", "...")):
        assert line in printed, f"{line}\n\nis not in, or is out of order in:\n\n{output}"
