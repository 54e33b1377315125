"""Reads the commands and the files that a page of the manual shows."""

import re
import shlex


def examples(page):
    """Yield the words of each command, with the lines that are shown under it."""
    text = page.read_text().replace("\\\n", "")
    for kind, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```", text):
        parts = re.split(r"(?m)^\$ ", block)[1:] if kind == "console" else block.splitlines()
        for part in parts:
            command, *shown = part.split("\n")
            if words := shlex.split(command, comments=True):
                yield words, [line for line in shown if line]


def files(page):
    """Return the text of each block that begins with its file's name, by that name."""
    return dict(re.findall(r"(?ms)^```(?:ini|python)\n# (\S+)\n(.*?)^```", page.read_text()))


def plain(line):
    """Return the line without its fractions and times, which differ with the processor."""
    return " ".join(re.sub(r"[\d.]+(?= ms)|\d+\.\d+(e-\d+)?|\d+e-\d+", "#", line).split())


def exit_code(shown):
    """Return the exit code that goes with what a `kconform` command is shown to print."""
    return int(any(re.search(r"fail|not written|^\d+ regression", line) for line in shown))


def assert_shown(shown, output):
    printed = iter(map(plain, output.splitlines()))
    for line in (plain(each) for each in shown if each.strip() not in ("", "...")):
        assert line in printed, f"{line}\n\nis not in, or is out of order in:\n\n{output}"
