"""Takes the paths of the user's machine out of text that is meant for a public tracker.

Paths are recognised by their form, and not by asking this machine for its folders. So a report
gives the same text wherever it is read.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

#: What stands in for the folders that are left out.
_GAP = "..."
#: The name of one folder or file, if it has no space.
_NAME = r"""[^\s/\\"'`<>|:,;()\[\]{}*?]+"""
#: A last name with one of these endings is a file's, and is kept. Any other may be a user's name.
_FILE = (
    rf"{_NAME}\.(?:py[cix]?|ipynb|cc?|cpp|cu|h|hpp|mm|inc|so|dylib|json|txt|log|csv|np[yz]|toml"
    r"|keras|h5|pb|pbtxt|mlir|tflite|onnx|xml|bin|mlpackage|mlmodelc?|pt2?)\b"
)
#: The first slash of a path. Inside a word, as in the node `model/dense`, a slash starts none.
_ROOT = r"(?:file://|~[\w.-]*|(?<![\w/<>)\]}*])|(?=/(?:home|Users|tmp)/))/"
_PATH = re.compile(
    "|".join(
        [
            r"https?://\S+",
            # In quotes, a path may have any spaces.
            r"""(?<=["'])(?:file://|~)?/[^\s/"'][^\n/"']*/[^\n"']*(?=["'])""",
            # Without quotes, spaces count only where a file or a capital shows that it goes on.
            rf"{_ROOT}(?:{_NAME}(?: {_NAME}){{0,2}}/)+?{_FILE}",
            rf"{_ROOT}(?:{_NAME}(?: [A-Z]{_NAME})*/)+(?:{_NAME})?",
            # The end of a path, where a long message was cut in the middle.
            rf"(?<=\.\.\. )(?:{_NAME})?/(?:{_NAME}/)*{_FILE}",
        ]
    )
)
#: All that leads to an installed package, also if it is relative or has lost its start.
_PACKAGES = re.compile(rf"(?:(?<![\w./-])(?:{_NAME})?(?:/{_NAME})*/)?\b(?:site|dist)-packages/")
#: These are the same on every machine, and scripts need them.
_SHARED = re.compile(r"https?://|/(?:proc|sys|etc|usr/share|usr/lib\d*)/|/dev/(?!shm/)")
#: torch names ONNX nodes like paths, as in `/encoder/layer.0/Add_1`.
_NODE = re.compile(r"(?:/[\w.]+)+/[A-Z][A-Za-z0-9]*(?:_\d+)?(?:_output_\d+)?\.?")
_USUAL_ROOTS = re.compile(
    r"/(?:home|Users|root|tmp|var|private|usr|opt|mnt|media|srv|Volumes|data|work\w*|content)/"
)
#: Keeps a shortened path from being taken for a path again. No report's text holds it.
_DONE = "\0"


def without_local_paths(text: str, package_folders: Iterable[str] = ()) -> str:
    """Return the text with each local path cut down to `.../` and the name of its file.

    A path into a package keeps its part inside that package. That holds for the packages in
    site-packages, and for those in `package_folders`, such as a fork's checkout.
    """
    text = text.replace(_DONE, r"\x00")
    for folder in sorted(package_folders, key=len, reverse=True):
        parent, _, name = folder.rpartition("/")
        if parent.startswith("/"):
            inside = rf"{re.escape(parent)}/(?={re.escape(name)}/)"
            text = re.sub(inside, _DONE, text)
    text = _PATH.sub(_shortened, text)
    return _PACKAGES.sub(_DONE, text).replace(_DONE, f"{_GAP}/")


def _shortened(match: re.Match[str]) -> str:
    path = match[0]
    if _SHARED.match(path) or (_NODE.fullmatch(path) and not _USUAL_ROOTS.match(path)):
        return path
    _, installed, inside = path.rpartition("-packages/")
    if installed:
        return _DONE + inside
    name = path.rpartition("/")[2]
    return _DONE + name if re.match(_FILE, name) else _GAP
