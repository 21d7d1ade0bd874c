"""`python -m runtime ops [PLUGIN]` lists the ops; `python -m runtime include` finds the headers."""

from __future__ import annotations

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence

from .conformance import ops_of
from .conformance.report import aligned
from .plugin import PluginWarning, load_plugins
from .plugin.headers import get_include
from .plugin.listing import described
from .plugin.registry import ops


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m runtime")
    commands = parser.add_subparsers(dest="command", required=True)
    listing = commands.add_parser("ops", help="list each op's plugin, kind, dtypes and devices")
    listing.add_argument("plugin", nargs="?", help="only this plugin's ops")
    commands.add_parser("include", help="print the directory of the C headers")
    options = parser.parse_args(arguments)
    if options.command == "include":
        print(get_include())
        return 0
    with warnings.catch_warnings(action="ignore", category=PluginWarning):
        problems = [line for plugin in load_plugins() for line in plugin.report()]
    try:
        chosen = ops if options.plugin is None else ops_of(options.plugin)
    except LookupError as error:
        parser.error(str(error))
    print(aligned([("op", "plugin", "kind", "dtypes", "devices"), *map(described, chosen)]))
    for line in problems:
        print(line, file=sys.stderr)
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly when piped into `head`
    sys.exit(main())
