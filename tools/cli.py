"""The `skyground` command."""

import inspect
import logging
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from skyground.errors import PartialError, SettingsError, SkygroundError
from skyground.tools import commands
from skyground.tools.cells import printable

PARTIAL_STATUS = 3  # 1 is a failure, and 2 a command line that cannot be parsed

_SUMMARY = "Label outdoor video as it arrives: the kind of every pixel, the things in view, and free space in metres."
_GROUPS = {
    "Using": "demo run subscribe ros info calibrate batch find keys bench",
    "Teaching": "annotate propagate adapt import-model evaluate",
    "Rebuilding": "train train-encoder train-motion experiments",
}
_NUMBER = re.compile(r"-?[\d.]+,?")
_PYTHON_TYPE = re.compile(r"<(?:list\[(\w+)\]|(\w+) range)>")


class _Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name, (self.commands[name].help or "").split("\n")[0]) for name in names.split()])


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # --mean and --std take one number or three, and the parser knows only fixed counts.
        for at in reversed(range(len(args) - 3)):
            if args[at] in ("--mean", "--std") and all(map(_NUMBER.fullmatch, args[at + 1 : at + 4])):
                args[at + 1 : at + 4] = [" ".join(args[at + 1 : at + 4])]
        # The parser's own refusal of extra arguments would echo them, and they may be the rest of a password.
        ctx.allow_extra_args = self.name in ("info", "run")
        if super().parse_args(ctx, args):
            raise SettingsError(f"{self.name} takes one source; quote one with spaces, or list several in a TOML file")
        return []

    def get_help(self, ctx: Any) -> str:
        """Says `<path>` and `<int>` where Typer says `<list[Path]>` and `<int range>`, and keeps the columns."""
        return _PYTHON_TYPE.sub(lambda old: old.expand(r"<\1\2>").lower().ljust(len(old[0])), super().get_help(ctx))


def build_app(arguments: list[str]) -> typer.Typer:
    """Loads only the command that is named, so that `subscribe` starts without the labeler's libraries."""
    modules = {module.name.replace("_", "-"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(cls=_Group, help=_SUMMARY)(lambda: None)
    for name in modules.keys() & arguments[:1] or modules:
        module = import_module(f"{commands.__name__}.{modules[name]}")
        settings = {"ignore_unknown_options": name == "ros"}  # what follows --ros-args is rclpy's
        app.command(name, cls=_Command, context_settings=settings)(module.command)
    return app


class _Messages(logging.Formatter):
    """The library's messages, as the command line shows them."""

    def __init__(self, app: typer.Typer) -> None:
        super().__init__()
        callbacks = (command.callback for command in app.registered_commands if command.callback)
        self._options = {name for callback in callbacks for name in inspect.signature(callback).parameters}

    def with_flags(self, text: str) -> str:
        """An argument in backticks becomes its option."""
        for name in self._options:
            text = text.replace(f"`{name}`", f"--{name.replace('_', '-')}")
        return text

    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.args, tuple):  # a file's name may hold line breaks, or codes that a terminal obeys
            texts = (str, Path, Exception)
            record.args = tuple(printable(str(each)) if isinstance(each, texts) else each for each in record.args)
        return self.with_flags(super().format(record))


def main() -> None:
    app, handler = build_app(sys.argv[1:]), logging.StreamHandler()
    handler.setFormatter(messages := _Messages(app))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("skyground").setLevel(logging.INFO)
    try:
        app(prog_name="skyground")
    except (SkygroundError, OSError) as error:
        line = f"skyground: {messages.with_flags(printable(str(error)))}"
        if isinstance(error, PartialError):
            typer.echo(line, err=True)
        sys.exit(PARTIAL_STATUS if isinstance(error, PartialError) else line)
