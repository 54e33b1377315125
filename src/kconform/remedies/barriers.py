"""The remedy for a wrong fusion: keeps an optimizer from recognising the pattern."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from kconform.remedies.replay import OldOp
from kconform.remedies.rules import rewrites


@rewrites("unfused", "*")
def unfused(node: OldOp, *operands: Any) -> Any:
    """Optimizers remove an identity, a sum with 0 and a product with 1, but they keep this."""
    if node.is_input or node.op.type == "Identity" or not node.op.outputs:
        return None
    results = node.again(*operands)
    return [tf.minimum(x, tf.abs(x)) if x.dtype.is_floating else x for x in results]
