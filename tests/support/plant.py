"""A pytest plugin that plants a fault in one route of the real suite: PLANT=route:fault."""

import os
from dataclasses import replace

from kconform.routes import ROUTES

_route, _fault = os.environ["PLANT"].split(":")
ROUTES[_route] = replace(ROUTES[_route], driver=f"planted:{_route}__{_fault}")
