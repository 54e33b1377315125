"""Finds inputs and outputs that have the wrong names, or come in the wrong order."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kconform.core.finding import Finding, Kind, Locus, mismatch
from kconform.judge.binding import Binding, all_numbered, bind_outputs, number, respelled
from kconform.judge.evidence import Listing, Port, Reference, Slot

#: An allowance that is narrow enough for a reproduction script to tell one output from another.
_ROUGHLY = 1e-4
_EXCHANGED = "found under each other's names"


def wrong_names(
    side: str, slots: Sequence[Slot], ports: Sequence[Port], binding: Binding
) -> Iterator[Finding]:
    """Yield the findings about the names of one side, `inputs` or `outputs`.

    There is one for each way in which names changed, so that a known issue can match each by
    itself.
    """
    changes: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for s, p in sorted(binding.items()):
        slot, port = slots[s], ports[p]
        if slot.promised and not set(slot.promised) & set(port.names):
            how, name = _change(slot, port, slots, ports)
            changes[how].append((slot.promised[0], name))
    if side == "inputs":
        lost = (slot for s, slot in enumerate(slots) if slot.exact and s not in binding)
        for slot in lost:
            changes["renamed"].append((slot.promised[0], ""))
    for how, pairs in changes.items():
        promised, observed = zip(*pairs, strict=True)
        detail = f"{side} {list(promised)} are {how} {list(observed)}"
        locus = Locus(side=side)
        if how == _EXCHANGED and side == "outputs":
            # The names are all there, so only their values can show it.
            s = next(s for s in binding if slots[s].promised[:1] == promised[:1])
            named = [port.key for port in ports if promised[0] in port.names]
            if named:
                locus = Locus(output=s, key=named[0], allowance=_ROUGHLY)
        yield mismatch(Kind.NAMES, detail, locus, promised, observed, renaming=f"{side} {how}")


def _change(
    slot: Slot, port: Port, slots: Sequence[Slot], ports: Sequence[Port]
) -> tuple[str, str]:
    """Return the way in which a slot's name was changed, and the name that its port has."""
    name = port.names[0] if port.names else ""
    if all_numbered(ports):
        return "renamed", name
    if slot.layer and re.fullmatch(rf"{re.escape(slot.layer)}(_\d+)?", name):
        return "named after their layers", name
    if any(name in other.promised for other in slots):
        return _EXCHANGED, name
    if respelled(slot.promised[0], port) and number(port) is None:
        return "respelled", name
    return "renamed", name


def wrong_order(ports: Sequence[Port], binding: Binding) -> Iterator[Finding]:
    """Yield a finding if a list of outputs comes back in another order."""
    order = sorted(binding, key=binding.__getitem__)
    if order != sorted(order):
        s = next(s for s in sorted(order) if s >= len(order) or order[s] != s)
        locus = Locus(output=s, key=ports[min(s, len(ports) - 1)].key, allowance=_ROUGHLY)
        detail = f"the list of outputs comes back as {order}"
        yield mismatch(Kind.ORDER, detail, locus, tuple(sorted(order)), tuple(order))


def misplaced(
    reference: Reference, ports: Sequence[Port], binding: Binding, positional: bool
) -> Iterator[Finding]:
    """Yield a finding if outputs lost their names, and are not where a caller would then look."""
    slots = reference.outputs
    expected = bind_outputs(slots, ports, by_position=positional)
    moved = [s for s, p in expected.items() if binding.get(s, p) != p]
    # A name that is on another output's values is a finding about names, and explains the rest.
    if any(set(slots[s].promised) & set(ports[expected[s]].names) for s in moved):
        return
    renamings = (each.renaming for each in wrong_names("outputs", slots, ports, binding))
    if f"outputs {_EXCHANGED}" in renamings:
        return
    order = sorted(binding, key=binding.__getitem__)
    as_written = positional and not all_numbered(ports) and order == list(reference.written_order)
    if moved and not as_written:
        wanted = tuple(slots[s].label for s in sorted(order))
        actual = tuple(slots[s].label for s in order)
        locus = Locus(output=moved[0], key=ports[expected[moved[0]]].key, allowance=_ROUGHLY)
        detail = f"the outputs have lost their names, and come back as {list(actual)}"
        yield mismatch(Kind.ORDER, detail, locus, wanted, actual)


def wrong_listing(listing: Listing, binding: Binding) -> Iterator[Finding]:
    """Yield a finding if the runtime's plain list has the outputs in another order than Keras."""
    wanted = [listing.numbers[p] for _, p in sorted(binding.items())]
    if wanted != list(listing.listed) and sorted(wanted) == sorted(listing.listed):
        order = [wanted.index(number) for number in listing.listed]
        s = next(s for s, number in enumerate(listing.listed) if number != wanted[s])
        detail = f"{listing.source} lists the outputs as {order}"
        locus = Locus(output=s, key=s, allowance=_ROUGHLY, listed=True)
        yield mismatch(Kind.ORDER, detail, locus, tuple(range(len(order))), tuple(order))
