from typing import Any
def as_overrides(graph: Any) -> dict[str, Any]:
    return {}
