"""Which graphs go into packs, and which packs must be checked as one model."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from kconform.checking.checker import Checked
from kconform.checking.packing import Packs
from kconform.core.case import Case
from kconform.core.finding import LABELS
from kconform.generation import around
from kconform.generation.graph import Form, Graph
from kconform.generation.graph.merging import merged

#: These families are never packed. They test names, order and forms, which a pack does not keep.
_ALONE = ("names", "mixed", around.FAMILY)
#: In a larger model, the cost of each op outweighs the fixed cost that a pack shares.
_MOST_NODES = 10


def is_packable(graph: Graph) -> bool:
    plain = graph.form is Form.FUNCTIONAL and graph.policy == "float32"
    return plain and graph.family not in _ALONE and len(graph.nodes) <= _MOST_NODES


@dataclass
class Packed:
    """Graphs that were converted in packs, and the results of those packs."""

    members: dict[Case, Graph] = field(default_factory=dict)
    packs: Packs = field(default_factory=Packs)
    #: The names of the members that have a fault alone.
    _faulty: set[str] = field(default_factory=set)

    def faulty_together(self, results: Iterable[Checked], own: Container[Case]) -> Iterator[Graph]:
        """Yield each pack that failed although its members conform alone, merged into one graph.

        That is only known once the pack's last suspect was checked. So a pack is yielded only if
        that suspect is among `own`, the cases of the current test.
        """
        for result in results:
            if any(finding.kind not in LABELS for finding in result.verdict.findings):
                self._faulty.add(result.case)
        graphs = []
        for pack in self.packs.failed:
            explained = any(case.name in self._faulty for case in pack.suspects)
            if pack.suspects[-1] in own and not explained:
                graphs.append(merged([self.members[case] for case in pack.members]))
        yield from dict.fromkeys(graphs)
