"""Brings fixtures/op_index.jsonl up to date. It builds only the models that are new or changed.

python -m scripts.index_ops
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from fixtures import op_index
from kconform.checking.contents import contents_of
from kconform.core.case import Case
from kconform.core.route import Conditions
from kconform.generation.graph import Graph
from kconform.generation.graph_case import as_case
from kconform.processes.capacity import capacity
from kconform.processes.pool import Pool
from kconform.processes.probe import probe

#: A subject's name, the checksum of its models, and those.
Subject = tuple[str, int, list[Case]]
#: Only these have ops that `model.export` traces and `training=False` leaves out.
_TRAINING_WORDS = ("Random", "ropout", "Noise", "training")


def current() -> Iterator[Subject]:
    for name, models in op_index.subjects():
        cases = [as_case(each) if isinstance(each, Graph) else each for each in models()]
        yield name, zlib.crc32("".join(case.source for case in cases).encode()), cases


def is_stale(subject: Subject) -> bool:
    entry = op_index.entries().get(subject[0])
    return entry is None or entry.checksum != subject[1]


def _index(entries: dict[str, op_index.IndexEntry], subjects: Sequence[Subject]) -> None:
    with contextlib.closing(Pool(probe(), Conditions())) as pool:
        for name, checksum, cases in subjects:
            names: set[str] = set()
            for case in cases:
                pool.start(case.framework)
                trains = any(word in case.source for word in _TRAINING_WORDS)
                for as_exported in (False, True) if trains else (False,):
                    contents = contents_of(case, [], pool, as_exported)
                    if contents is None:
                        raise SystemExit(f"the worker was lost over {name}")
                    names |= contents.names
            entries[name] = op_index.IndexEntry(name, checksum, " ".join(sorted(names)))
            pool.workers.retire_grown()


def main() -> None:
    subjects = list(current())
    stale = list(filter(is_stale, subjects))
    entries, lanes = dict(op_index.entries()), capacity()
    try:
        with ThreadPoolExecutor(lanes) as threads:
            list(threads.map(partial(_index, entries), (stale[n::lanes] for n in range(lanes))))
    finally:
        known = [entries[name] for name, _, _ in subjects if name in entries]
        op_index.PATH.write_bytes(msgspec.json.Encoder().encode_lines(known))
    print(f"{len(stale)} of {len(subjects)} subjects were looked into")


if __name__ == "__main__":
    main()
