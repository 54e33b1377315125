"""`kconform devices`: what each runtime can use here, and why the rest is absent."""

from __future__ import annotations

import argparse
import contextlib

from kconform.checking.discovery import Discovery
from kconform.checking.options import DEFAULT_TIMEOUT
from kconform.devices import DEVICES
from kconform.processes.pool import Conditions, Pool
from kconform.processes.probe import probe
from kconform.routes import ROUTES


def run(options: argparse.Namespace) -> int:
    stack, runtime = probe(options.python), None
    with contextlib.closing(Pool(stack, Conditions(DEFAULT_TIMEOUT))) as pool:
        discovery = Discovery(stack, pool)
        for device in DEVICES:
            if device.runtime != runtime:
                routes = [
                    route.name for route in ROUTES.values() if route.runtime == device.runtime
                ]
                print(f"{chr(10) * bool(runtime)}{device.runtime} ({', '.join(routes)})")
                runtime = device.runtime
            if why := discovery.absence(device):
                print(f"  {device.name:<12} absent   {why}", flush=True)
            else:
                asked = "" if device.default else "; runs only when asked for"
                print(f"  {device.name:<12} present  {device.description}{asked}", flush=True)
    return 0
