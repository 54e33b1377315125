"""The `kconform` command. Its imports are lazy, so that `--help` is instant."""

from __future__ import annotations

import importlib
import io
import keyword
import os
import signal
import sys
from collections.abc import Sequence

from kconform.cli.parser import command_parser
from kconform.core.errors import InputError, InternalError
from kconform.core.text import printable, printable_lines


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name from a model must not end a command in a terminal that cannot show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    # SIGTERM ends a command as Ctrl-C does, which leaves a report and no temporary files.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if args[:1] == ["run"]:
            # pytest parses the arguments of `run`.
            return int(importlib.import_module("kconform.cli.run").run(args[1:]))
        options = command_parser().parse_args(args)
        module = f"{options.command}_" if keyword.iskeyword(options.command) else options.command
        return int(importlib.import_module(f"kconform.cli.{module}").run(options))
    except InputError as error:
        print(f"kconform: {printable(str(error))}", file=sys.stderr)
        return 2
    except InternalError as error:
        print(
            f"kconform: internal error, not a finding: {printable_lines(str(error))}",
            file=sys.stderr,
        )
        return 2
    except MemoryError:
        print("kconform: the machine ran out of memory", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        signal.signal(signal.SIGTERM, before)
