"""A fork server imports this, so that the runs of pytest that it forks start sooner."""

import kconform.plugin  # noqa: F401
from kconform.checking.known.files import load_known_issues

load_known_issues()
