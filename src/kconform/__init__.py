"""Does a Keras model still mean the same thing after conversion?

The names below, the command line, the pytest options and the file formats are the public
interface. Every module of this package is internal.

PYTEST_DONT_REWRITE
"""

from typing import TYPE_CHECKING, Any

from kconform.core import __version__ as __version__
from kconform.core.errors import InputError

if TYPE_CHECKING:
    from kconform.api import Finding, Report, check, export

__all__ = ["Finding", "InputError", "Report", "check", "export"]


def __getattr__(name: str) -> Any:
    """Import the API on first use, since workers and every pytest run import this package."""
    if name not in __all__:
        raise AttributeError(f"module 'kconform' has no attribute {name!r}")
    from kconform import api

    return getattr(api, name)
