"""Removing control characters from user text, for a terminal or a plot axis."""


def to_printable(value: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(value))
