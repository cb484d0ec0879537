"""YAML as people mean it: a scalar is text unless it is exactly how a number, a truth or null is written.

So `no`, `007` and `1.10` survive as class names, and the settings that want numbers still read them as such.
"""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from monitor.base.decoding import encoding_of
from monitor.base.errors import InputError

Where = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, "True": True, "False": False}
# A variable's braces would end a `{...}` mapping, so it passes the parser between two private characters.
_VARIABLE, _DISGUISED = re.compile(r"\$\{(\w+)\}"), re.compile("\ue000(\\w+)\ue001")
_FENCE = re.compile(r"^```\w*[ \t]*(?=[\r\n]|\Z)", re.MULTILINE)
_MOST_VALUES = 1_000_000  # aliases can multiply a small file


@dataclass
class Document:
    data: Any
    file: Path | None = None
    lines: dict[Where, int] = field(default_factory=dict)
    outside: Where = ()  # the start of every path, where the user never wrote it
    text: str = field(default="", repr=False)
    unset: set[Where] = field(default_factory=set)  # the values that lack a variable, and may

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path()

    def given_outside(self, path: Where) -> None:
        """Note that a setting came from a flag, so that no line of the file is blamed for it."""
        self.lines = {each: line for each, line in self.lines.items() if each[: len(path)] != path} | {
            path: 0
        }

    def place(self, path: Sequence[str | int]) -> str:
        """The file, the line and the name of a setting."""
        path = tuple(each for each in path if each != "[key]")
        named = path[len(self.outside) :]
        name = "".join(f"[{each}]" if isinstance(each, int) else f".{each}" for each in named).removeprefix(
            "."
        )
        starts = (path[:size] for size in range(len(path), 0, -1))
        line = next((self.lines[each] for each in starts if each in self.lines), None)
        where = f"{self.file}, line {line}" if line else "" if line == 0 else str(self.file or "")
        return ": ".join(filter(None, [where, name])) or "the settings"


def read(path: Path, only: Where | None = None) -> Document:
    """`only` names the part whose variables must be set."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. `monitor init` can write a configuration.") from None
    text = data.decode(encoding_of(data), errors="replace")
    text = _FENCE.sub("", text).replace("\u00a0", " ")  # what comes along when text is pasted from a page
    document = Document(None, path, text=text)
    document.data = _parse(_VARIABLE.sub("\ue000\\1\ue001", text), document, only or ())
    return document


def value(text: str, flag: str) -> Any:
    """A value that was written on the command line. No YAML starts as a time format or a comma does.

    >>> value("%d/%m/%Y", "--set time_format"), value(",", "--set decimal"), value("[1, a]", "--set classes")
    ('%d/%m/%Y', ',', [1, 'a'])
    """
    return text if text.startswith(("%", ",")) else _parse(text, Document(None, Path(flag)), ())


def _parse(text: str, document: Document, only: Where) -> Any:
    budget = iter(range(_MOST_VALUES))

    def build(node: yaml.Node, path: Where) -> Any:
        if next(budget, None) is None:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            document.lines |= {
                (*path, place): each.start_mark.line + 1 for place, each in enumerate(node.value)
            }
            return [build(each, (*path, place)) for place, each in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return mapping(node, path)
        spelt = expanded(node.value, path)
        return spelt if getattr(node, "style", None) else _typed(spelt)

    def mapping(node: yaml.MappingNode, path: Where) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            name = expanded(key.value, path) if isinstance(key, yaml.ScalarNode) else ""
            document.lines[*path, name] = key.start_mark.line + 1
            if name in own or not name:
                raise InputError(
                    f"{document.place((*path, name))}: {'it is given twice' if name else 'no name'}."
                )
            if name != "<<":
                own[name] = build(item, (*path, name))
                continue
            for each in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                if not isinstance(each, yaml.MappingNode):
                    raise InputError(f"{document.place((*path, name))}: only a mapping can be merged.")
                merged = mapping(each, path) | merged
        return merged | own

    def expanded(spelt: str, path: Where) -> str:
        for name in _DISGUISED.findall(spelt):
            if name not in os.environ and path[: len(only)] == only:
                raise InputError(f"{document.place(path)}: the environment variable {name} is not set.")
            document.unset.update([path] * (name not in os.environ))
        return _DISGUISED.sub(lambda found: os.environ.get(found[1], ""), spelt)

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return None if root is None else build(root, ())
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a password
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces." if "'\\t'" in str(error.problem) else ""
        problem = re.sub(  # a password that starts with * or ! is taken for a name
            r"undefined (alias|tag handle) .*",
            r"an undefined \1. If it is text, quote it",
            str(error.problem),
        )
        raise InputError(f"{document.file}, line {line}: this is not valid YAML: {problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{document.file}: this is not a text file of YAML.") from None
    except RecursionError:
        raise InputError(f"{document.file}: it is nested too deeply, or an alias refers to itself.") from None


def _typed(spelt: str) -> Any:
    if spelt in _WORDS:
        return _WORDS[spelt]
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            if repr(kind(spelt)) == spelt and spelt[-1].isdigit():
                return kind(spelt)
    return spelt
