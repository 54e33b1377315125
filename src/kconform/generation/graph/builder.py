"""An Assembly that draws with Hypothesis what all families need: sizes, axes and dtypes."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TypeVar

from hypothesis import strategies as st

from kconform.generation.graph import Dim, Tensor, fixed
from kconform.generation.graph.assembly import Assembly, changed

T = TypeVar("T")

#: Axis lengths on both sides of those at which kernels change algorithm or vector width.
_LARGE_SIZES = (6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64, 65, 130)
#: By rank, the longest axis of a large tensor.
_LARGEST = {2: 130, 3: 33, 4: 17, 5: 7}
WORDS = ["cat", "sat", "naïve", "on", "the mat"]


class Builder(Assembly):
    """Builds a graph from draws, each of which shrinks towards a small, static float32 model."""

    def __init__(self, draw: st.DrawFn, plain: bool = False, mostly_large: bool = False) -> None:
        self.draw = draw
        odds_of_large = (False, *[True] * 5) if mostly_large else (False, False, True)
        #: Whether sizes may be large.
        self.large = not plain and self.choose(*odds_of_large)
        #: Whether inputs may have dynamic axes besides the batch.
        self.flexible = not plain and self.flag(one_in=3)
        large_batches = (5, 9) if self.large else ()
        size = self.choose(2, 1, 3, *large_batches)
        batch = Dim(size, size + 1, dynamic=True) if self.flag() else Dim(size, size)
        super().__init__(batch, seed=self.integer(0, 99))

    def choose(self, *options: T) -> T:
        """Draw one of the options. It shrinks towards the first."""
        return self.draw(st.sampled_from(options))

    def flag(self, one_in: int = 2) -> bool:
        return self.choose(*[False] * (one_in - 1), True)

    def integer(self, least: int, most: int) -> int:
        """Draw a number from `least` to `most`, both included."""
        return self.draw(st.integers(least, most))

    def several(self, options: Sequence[T], most: int) -> list[T]:
        """Draw up to `most` of the options, perhaps with repeats. It shrinks towards none."""
        return self.draw(st.lists(st.sampled_from(options), max_size=most))

    def size(self, most: int = 4, largest: int = 33) -> int:
        """Draw an axis length. It shrinks towards 2, since an axis of 1 hides most faults."""
        large = (n for n in _LARGE_SIZES if self.large and most < n <= largest)
        return self.choose(*range(2, most + 1), 1, *large)

    def sizes(self, rank: int) -> list[int]:
        """Draw the sizes of an input of this rank, without the batch."""
        return [self.size(5 if rank < 5 else 3, _LARGEST.get(rank, 0)) for _ in range(rank - 1)]

    def dynamic(self, axes: Sequence[int]) -> list[int]:
        """Draw which of these axes of an input are dynamic."""
        return [axis for axis in axes if self.flexible and not self.flag(one_in=4)]

    def policy(self) -> str:
        policy = self.choose(*["float32"] * 16, *["mixed_float16"] * 2, "float16", "float64")
        return "float32" if self.float32_only else policy

    def input_kind(self) -> str:
        return self.choose(*["floats"] * 17, "ids", "ids", "words")

    def source(self, *sizes: int, dynamic: Container[int] = (), kind: str = "") -> Tensor:
        """Add an input, and return floats from it: its own, or embeddings of its ids or words."""
        kind = kind or self.input_kind()
        if kind == "floats" or not sizes or len(sizes) in dynamic:
            return self.input(*sizes, dynamic=dynamic)
        return self.embedded(*self.tokens(kind, sizes[:-1], dynamic), sizes[-1])

    def tokens(
        self, kind: str, sizes: Sequence[int], dynamic: Container[int], padded: bool = False
    ) -> tuple[Tensor, int]:
        """Add an input of "ids" or "words". Return its ids, and the size of their vocabulary."""
        shape = (self.batch.first, *sizes)
        if kind == "ids":
            large_counts = (300, 2100, 33000) if self.large else ()
            count = self.choose(11, *large_counts)
            dtype = self.choose("int32", "int64")
            values = f"{{rng}}.integers(0, {count}, {shape})"
            if padded:
                lengths = f"{{rng}}.integers(1, {shape[1]}, ({shape[0]}, 1))"
                values = f"({values} * (np.arange({shape[1]}) < {lengths}))"
            return self.input(*sizes, dtype=dtype, values=values, dynamic=dynamic), count
        # The first word is in the vocabulary, or the lookup would go unchecked.
        values = f"np.resize({[*WORDS, 'unseen', '']}, {shape})"
        words = self.input(*sizes, dtype="string", values=values, dynamic=dynamic)
        ids = [Tensor(words.dims, "int64")]
        return self.layer("StringLookup", [words], ids, {"vocabulary": WORDS}), len(WORDS) + 1

    def embedded(self, ids: Tensor, count: int, width: int, mask_zero: bool = False) -> Tensor:
        config = {"input_dim": count, "output_dim": width, "mask_zero": mask_zero}
        result = Tensor(ids.dims + fixed(width), masked=mask_zero)
        return self.layer(
            "Embedding", [ids], [result], changed(config, mask_zero=False), weights=True
        )
