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
    # Ends a command as Ctrl-C does, which leaves a report and no temporary files.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # pytest parses the arguments of `run`.
        options = args[1:] if args[:1] == ["run"] else command_parser().parse_args(args)
        command = "run" if isinstance(options, list) else options.command
        module = f"{command}_" if keyword.iskeyword(command) else command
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
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        signal.signal(signal.SIGTERM, before)
