"""The command line: arguments in, text out."""

from jaxbandits.cli.commands import main

__all__ = ["main"]
