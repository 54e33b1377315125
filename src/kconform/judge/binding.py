"""Matches an artifact's inputs and outputs (its ports) to the Keras model's (its slots).

Throughout the judge, `s` is the index of a slot, and `p` is the index of a port.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from kconform.core.sites import shapes_agree
from kconform.judge.evidence import Port, Slot

#: Maps the index of each slot to that of its port.
Binding = dict[int, int]

_NUMBERED = re.compile(r"(?:output|Identity)(?:_(\d+))?(?::0)?")


def number(port: Port) -> int | None:
    """Return N for a port that a converter has named `output_N` or `Identity_N`, else None."""
    matches = (_NUMBERED.fullmatch(name) for name in port.names if name != "output")
    return next((int(match[1] or 0) for match in matches if match), None)


def all_numbered(ports: Sequence[Port]) -> bool:
    return {number(port) for port in ports} == set(range(len(ports)))


def signature_order(names: Iterable[str]) -> list[str]:
    """Order a signature's names by the N of `output_N` if all have one, else alphabetically."""
    ports = [Port((name,)) for name in sorted(names)]
    if all_numbered(ports):
        ports.sort(key=lambda port: number(port) or 0)
    return [port.names[0] for port in ports]


def respelled(name: str, port: Port) -> bool:
    """Return whether a port has this name, ignoring case, punctuation and converters' affixes."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    pattern = rf"(?:tensor|var|arg|inputs?)?{letters}\d?"
    return bool(letters) and any(
        re.fullmatch(pattern, re.sub(r"[^a-z0-9]", "", other.lower())) for other in port.names
    )


def _by_exact_name(slots: Sequence[Slot], ports: Sequence[Port]) -> Binding | None:
    """Return the binding by name if every slot requires its exact name and has it, else None."""
    found = _bind(
        len(slots),
        len(ports),
        lambda s, p: slots[s].exact and slots[s].promised[0] in ports[p].names,
    )
    return found if len(found) == len(slots) else None


def bind_inputs(slots: Sequence[Slot], ports: Sequence[Port]) -> Binding:
    return _by_exact_name(slots, ports) or _bind(
        len(slots),
        len(ports),
        lambda s, p: slots[s].label in ports[p].names,
        lambda s, p: _plain(slots[s].label) in map(_plain, ports[p].names),
        lambda s, p: respelled(slots[s].label, ports[p]),
        lambda s, p: _fits(slots[s], ports[p]),
        lambda s, p: True,
    )


def in_port_order(slots: Sequence[Slot], ports: Sequence[Port]) -> list[Slot]:
    """Return the model's inputs in the order of their ports, without those that have no port."""
    binding = bind_inputs(slots, ports)
    return [slots[s] for s in sorted(binding, key=binding.__getitem__)]


def bind_outputs(slots: Sequence[Slot], ports: Sequence[Port], by_position: bool = True) -> Binding:
    """Match outputs to ports by name where names survive, else by the route's convention."""
    if exact := _by_exact_name(slots, ports):
        return exact
    if all_numbered(ports) and len(ports) == len(slots):
        # Numbers go before names, since an author's name may equal one that the converter made up.
        return _bind(len(slots), len(ports), lambda s, p: number(ports[p]) == s)
    binding = _bind(
        len(slots),
        len(ports),
        lambda s, p: any(name in ports[p].names for name in slots[s].promised),
        lambda s, p: slots[s].layer in ports[p].names,
        lambda s, p: number(ports[p]) == s,
        lambda s, p: any(respelled(name, ports[p]) for name in slots[s].promised),
        lambda s, p: by_position,
    )
    # One port may carry the names of several outputs.
    for s in sorted(set(range(len(slots))) - set(binding)):
        for p, port in enumerate(ports):
            if set(port.names) & {*slots[s].promised, f"output_{s}"}:
                binding[s] = p
    return binding


def rebind(binding: Binding, slots: int, agrees: Callable[[int, int], bool]) -> Binding:
    """Return the binding corrected by values, where outputs have changed places.

    An output that disagrees with its port moves to a port that it agrees with, among those of the
    other such outputs. `slots` is the number of outputs.
    """
    misfits = [s for s in range(slots) if s not in binding or not agrees(s, binding[s])]
    kept = {s: p for s, p in binding.items() if s not in misfits}
    free = [binding[s] for s in misfits if s in binding]
    moved = _pair(misfits, free, agrees)
    stayed = _pair(
        [s for s in misfits if s in binding and s not in moved],
        [p for p in free if p not in moved.values()],
        lambda s, p: binding[s] == p,
        lambda s, p: True,
    )
    return {**kept, **moved, **stayed}


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name.removesuffix(":0")).lower()


def _fits(slot: Slot, port: Port) -> bool:
    return (
        slot.shape is not None and port.shape is not None and shapes_agree(slot.shape, port.shape)
    )


def _bind(slots: int, ports: int, *rules: Callable[[int, int], bool]) -> Binding:
    return _pair(range(slots), range(ports), *rules)


def _pair(
    slots: Iterable[int], ports: Iterable[int], *rules: Callable[[int, int], bool]
) -> Binding:
    """Pair slots with ports, each at most once, applying the rules in turn."""
    waiting, free = list(slots), list(ports)
    binding: Binding = {}
    for rule in rules:
        for s in waiting:
            if s in binding:
                continue
            match = next((p for p in free if rule(s, p)), None)
            if match is not None:
                binding[s] = match
                free.remove(match)
    return binding
