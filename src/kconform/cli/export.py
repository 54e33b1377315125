"""`kconform export`: converts a model, and writes each file only if it agrees with Keras."""

from __future__ import annotations

import argparse
from dataclasses import replace

from kconform.cli.model_options import exit_code, plain_console, request_from
from kconform.cli.progress import ShownProgress
from kconform.own_model.export_model import export_model
from kconform.own_model.export_terminal import show
from kconform.own_model.forms import FileForm


def run(options: argparse.Namespace) -> int:
    form = FileForm(tuple(options.after), tuple(options.until), options.explicit_state)
    request = request_from(options)
    request = replace(request, integer_only=options.integer_only, devices=options.devices)
    with ShownProgress() as progress:
        done = export_model(request, options.outs, progress, form)
    show(done, plain_console())
    return exit_code(done.status)
