"""What `check` and `export` say about their bundle."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from kconform.checking.bundling import Bundled
from kconform.own_model.request import Request


def bundle_lines(
    request: Request, bundle: Bundled | None, left_out: Mapping[str, str]
) -> Iterator[str]:
    if request.bundle is None:
        return
    yield str(bundle) if bundle else "bundle: not written, since there is no file for it"
    if bundle and request.inputs and request.policy.private:
        yield "  it has made-up inputs in place of your rows; --include-data puts yours in"
    yield from (f"  {name} is not in it: {why}" for name, why in left_out.items())
