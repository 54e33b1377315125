"""Strategies for the families of loops, regularizers and slices."""

from __future__ import annotations

from hypothesis.strategies import SearchStrategy

from kconform.generation.constructs import loops, plain, recurrent, regularizers, slicing
from kconform.generation.constructs.record import Construct
from kconform.generation.graph import Graph
from kconform.generation.growth import graphs_of

RECURRENT: tuple[Construct, ...] = (recurrent.recurrent, recurrent.masked_recurrent)


def control_flow() -> SearchStrategy[Graph]:
    return graphs_of("loops", loops.CONSTRUCTS, plain.CONSTRUCTS, most=2)


def recurrent_layers() -> SearchStrategy[Graph]:
    return graphs_of("loops", RECURRENT, plain.CONSTRUCTS, most=2)


def penalties() -> SearchStrategy[Graph]:
    return graphs_of("regularizers", regularizers.PENALTIES, plain.CONSTRUCTS)


def training_only_layers() -> SearchStrategy[Graph]:
    others = plain.CONSTRUCTS + regularizers.PENALTIES
    return graphs_of("regularizers", regularizers.TRAINING_ONLY, others)


def basic_indexing() -> SearchStrategy[Graph]:
    return graphs_of("slicing", [slicing.getitem], plain.CONSTRUCTS)


def computed_bounds() -> SearchStrategy[Graph]:
    return graphs_of("slicing", [slicing.computed_bounds], [*plain.CONSTRUCTS, slicing.getitem], 2)
