"""Lists and maps as JSON, Python, NumPy and Spark print them in a cell of text."""

import ast
import contextlib
import math
import re
from typing import Any

from pydantic_core import from_json

MAX_VECTOR = 10_000  # places in one of Spark's sparse vectors

_LONGEST = 2**21  # characters. Python's syntax tree takes hundreds of bytes for each item.
_SEQUENCES = {"array", "tensor", "list", "tuple", "set", "frozenset", "DenseVector"}
_SCALARS = re.compile(r"(?:u?int|float)\d+|str_|bytes_|bool_|Decimal")
_CONTAINER = re.compile(rf"\s*(?:[\[{{(]|(?:\w+\.)?(?:{'|'.join(_SEQUENCES)}|SparseVector|Row)\()")
# NumPy prints no commas. Strings are matched only to be passed over.
_BETWEEN_ITEMS = re.compile(
    r"""('(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)|(?<=[\w.'")\]}])\s++(?=[^,:=)\]}])"""
)
_NAMES = {"nan": math.nan, "inf": math.inf, "true": True, "false": False, "null": None}


def decoded(cell: str) -> Any:
    """The list or map that a cell spells, or else the cell.

    >>> decoded('["a", 1]'), decoded("{7: ('a', None)}"), decoded("['a' 'b']"), decoded("[ 1. -2.]")
    (['a', 1], {'7': ['a', None]}, ['a', 'b'], [1.0, -2.0])
    >>> decoded("[np.float32(0.5), array([1], dtype=int8)]"), decoded("(3,[2],[1.0])"), decoded("[a, b]")
    ([0.5, [1]], [0.0, 0.0, 1.0], ['a', 'b'])
    >>> decoded("[1 2 ... 9]"), decoded("(none)"), decoded("[New York]")
    ('[1 2 ... 9]', '(none)', '[New York]')
    """
    if not _CONTAINER.match(cell):
        return cell
    with contextlib.suppress(ValueError):  # many times quicker than the general way
        return dense(from_json(cell if '"' in cell or "\\" in cell else cell.replace("'", '"')))
    if len(cell) <= _LONGEST:
        listed = _BETWEEN_ITEMS.sub(lambda match: match[1] or ",", cell.strip())
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = _value(ast.parse(listed, mode="eval").body, bare_words=listed == cell.strip())
            if isinstance(value, list | dict):
                return value
    return cell


def dense(value: Any) -> Any:
    """One of Spark ML's vectors, as its files hold it, as a list. Anything else stays as it is.

    >>> dense({"type": 0, "size": 3, "indices": [1], "values": [0.5]}), dense({"type": 1, "values": [0.5]})
    ([0.0, 0.5, 0.0], [0.5])
    """
    match value:
        case {"type": 0, "size": int(size), "indices": list(places), "values": list(numbers)}:
            with contextlib.suppress(ValueError, TypeError):
                return _filled(size, dict(zip(places, numbers, strict=True)))
        case {"type": 1, "values": list(numbers)}:
            return numbers
    return value


def _filled(size: int, given: dict[int, Any]) -> list[Any]:
    if size > MAX_VECTOR or not all(0 <= place < size for place in given):
        raise ValueError("not a vector")
    return [given.get(place, 0.0) for place in range(size)]


def _value(node: ast.expr | None, bare_words: bool) -> Any:
    """As `ast.literal_eval`, which knows no calls. Spark prints text with no quotes, as `bare_words`."""

    def of(inner: ast.expr | None) -> Any:
        return _value(inner, bare_words)

    match node:
        case ast.Constant(value) if value is None or isinstance(value, str | int | float | bytes):
            return value.decode() if isinstance(value, bytes) else value
        case ast.UnaryOp(ast.USub(), operand):
            return -of(operand)
        case ast.Name(name) if name in _NAMES or bare_words:
            return _NAMES.get(name, name)
        case ast.Tuple([ast.Constant(int(size)), ast.List() as places, ast.List() as numbers]):
            return _filled(size, dict(zip(of(places), of(numbers), strict=True)))
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return list(map(of, items))
        case ast.Dict(keys, items):
            return {str(of(key)): of(item) for key, item in zip(keys, items, strict=True)}
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), given, named):
            if name in _SEQUENCES or (given and _SCALARS.fullmatch(name)):
                return of(given[0]) if given else []
            if name == "SparseVector":
                size, numbers = map(of, given)
                return _filled(size, {int(place): number for place, number in dict(numbers).items()})
            if name == "Row" and not given:
                return {each.arg: of(each.value) for each in named}
    raise ValueError("not a plain value")
