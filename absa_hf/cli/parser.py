"""Parsing a command line, with a hint in each error."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

from ..core.errors import AbsaError, format_suggestion
from ..data.options import LABEL_KEYS
from ..utils.version import __version__
from .flags import analysis, inference, labelling, training

_FLAG = re.compile(r"--([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)


class _StoreOnceAction(argparse.Action):
    """Stores a value, and rejects a second one, which would silently replace it."""

    def __call__(self, parser: Any, args: Any, values: Any, flag: str | None = None) -> None:
        if flag and getattr(args, self.dest) not in (self.default, values):
            parser.error(f"{flag} is passed twice, the second time as {values!r}")
        setattr(args, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **options)
        self.register("action", None, _StoreOnceAction)

    def error(self, message: str) -> NoReturn:
        raise AbsaError(f"{message} (see {self.prog} --help)")


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser, commands = _create_parser()
    if not argv:
        argv = ["--help"]
    if argv[0] == "train" and not {"-h", "--help"} & set(argv):
        recipe, flags = _split_flags(argv[1:])
        return argparse.Namespace(command="train", recipe=recipe, flags=flags)
    if argv[0] not in commands:
        return parser.parse_args(argv)
    command = commands[argv[0]]
    tokens = _repeat_text_column_flag([_normalize_flag(token) for token in argv[1:]])
    known_flags = re.findall(r"--\w+", command.format_help())
    for flag in (f"--{match[1]}" for match in map(_FLAG.fullmatch, tokens) if match):
        if flag not in known_flags and flag[2:] in LABEL_KEYS:
            raise AbsaError(f"{flag} has no effect on absa {argv[0]}; leave it out")
        if flag not in known_flags:
            hint = format_suggestion(flag, known_flags, cutoff=0.6)
            raise AbsaError(f"unknown flag {flag}{hint or f'; see absa {argv[0]} --help'}")
    return command.parse_intermixed_args(tokens, argparse.Namespace(command=argv[0]))


def _create_parser() -> tuple[_Parser, dict[str, Any]]:
    parser = _Parser(prog="absa", description="Aspect-based sentiment analysis.")
    parser.add_argument("--version", action="version", version=f"absa_hf {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str, **options: Any) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, **options)

    for group in (analysis, inference, labelling, training):
        group.add_commands(add_command)
    return parser, dict(commands.choices)


def _repeat_text_column_flag(tokens: list[str]) -> list[str]:
    """Return `tokens` with `--text_column a b` as two flags. A model or a file may follow them."""
    expanded: list[str] = []
    for token in tokens:
        is_extra_value = expanded[-2:-1] == ["--text_column"] and not re.search(r"^-|[/\\]", token)
        if is_extra_value and not Path(token[:200]).exists():
            expanded.append("--text_column")
        expanded.append(token)
    return expanded


def _split_flags(tokens: list[str]) -> tuple[str | None, dict[str, list[str]]]:
    """Return the recipe's path, and the tokens after each `--key`."""
    positionals: list[str] = []
    flags: dict[str, list[str]] = {}
    values = positionals
    for token in tokens:
        if match := _FLAG.fullmatch(token):
            values = flags.setdefault(match[1].replace("-", "_"), [])
            values += [] if match[2] is None else [match[2]]
        else:
            values.append(token)
    if not positionals and len(values) > 1 and values[-1].endswith(".json"):
        is_data_file = values is flags.get("train_file") and values[0].endswith(".json")
        if not is_data_file:  # The recipe follows the last flag's values.
            positionals.append(values.pop())
    if len(positionals) > 1:
        raise AbsaError(f"expected one recipe, then --key value pairs, not {' '.join(positionals)}")
    return positionals[0] if positionals else None, flags


def _normalize_flag(token: str) -> str:
    name, equals, value = token.partition("=")
    return f"--{name[2:].replace('-', '_')}{equals}{value}" if _FLAG.fullmatch(token) else token
