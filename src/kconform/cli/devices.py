"""`kconform devices`: what each runtime can use here, and why the rest is absent."""

from __future__ import annotations

import argparse
import contextlib

from kconform.checking.devices import Discovery
from kconform.core.backend import split_route
from kconform.core.route import Conditions
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.routes import ROUTES
from kconform.toolchains import TOOLCHAINS


def run(options: argparse.Namespace) -> int:
    stack = probe(options.python, options.software_gpu)
    with contextlib.closing(Pool(stack, Conditions())) as pool:
        discovery = Discovery(stack, pool)
        for number, (name, toolchain) in enumerate(TOOLCHAINS.items()):
            own = (route for route in ROUTES.values() if route.toolchain == name)
            routes = ", ".join(dict.fromkeys(split_route(route.name)[1] for route in own))
            if number:
                print()
            print(f"{name} ({routes})")
            for device in toolchain.devices:
                asked = "" if device.default else "; runs only when asked for"
                if device.vulkan and stack.software_gpu:
                    asked += f", on {stack.software_gpu}"
                why = discovery.absence(name, device.name)
                state = f"absent   {why}" if why else f"present  {device.description}{asked}"
                print(f"  {device.name:<12} {state}", flush=True)
    return 0
