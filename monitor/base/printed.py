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
_NAMES |= {"True_": True, "False_": False}
# Spark prints no quotes. With a space inside an item, there would be no telling it from NumPy's print.
_BY_SPARK = re.compile(r"""(?:, | -> |(?!\.\.\.)[^\s'"():<])*+""")
_WORD = re.compile(r"[^\s,:\[\]{}]+")
_NUMBER = r"(?:0|[1-9]\d*)(?:\.\d*(?:[eE][+-]?\d+)?|e[+-]\d+)?"
_NO_TEXT = re.compile(rf"-?(?:{_NUMBER}|True|False|None|(?:np\.)?(?:{'|'.join(_NAMES)}))")


def decoded(cell: str) -> Any:
    """The list or map that a cell spells, or else the cell.

    >>> decoded('["a", 1]'), decoded("{7: ('a', None)}"), decoded("['a' 'b']"), decoded("[ 1. -2.]")
    (['a', 1], {'7': ['a', None]}, ['a', 'b'], [1.0, -2.0])
    >>> decoded("[np.float32(0.5), array([1], dtype=int8)]"), decoded("(3,[2],[1.0])"), decoded("[a, b]")
    ([0.5, [1]], [0.0, 0.0, 1.0], ['a', 'b'])
    >>> decoded("[{sku-1, 0.5}, {007, 1.0E-5}]"), decoded("{sci-fi -> 1}"), decoded("[np.True_]")
    ([['sku-1', 0.5], ['007', 1e-05]], {'sci-fi': 1}, [True])
    >>> decoded("[1 2 ... 9]"), decoded("(none)"), decoded("[New York]")
    ('[1 2 ... 9]', '(none)', '[New York]')
    """
    if not _CONTAINER.match(cell):
        return cell
    with contextlib.suppress(ValueError):  # many times quicker than the general way
        return dense(from_json(cell if '"' in cell or "\\" in cell else cell.replace("'", '"')))
    if len(cell) <= _LONGEST:
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = _value(ast.parse(_as_python(cell.strip()), mode="eval").body)
            if isinstance(value, list | dict):
                return value
    return cell


def advice(cell: str) -> str:
    """What to do about a cell that looks like a printed list, but cannot be decoded."""
    if not _CONTAINER.match(cell) or decoded(cell) is not cell:
        return ""
    if re.search(r"\s\.\.\.[\s,]", cell):
        return "The print leaves items out: save it as Parquet, or make a list of each array with `tolist`"
    return "To hold a list in a cell, write JSON: Python's `json.dumps`, or Spark's `to_json`"


def _as_python(cell: str) -> str:
    if _BY_SPARK.fullmatch(cell):
        return _WORD.sub(
            lambda word: word[0] if _NO_TEXT.fullmatch(word[0]) else repr(word[0]), cell.replace(" -> ", ":")
        )
    return _BETWEEN_ITEMS.sub(lambda match: match[1] or ",", cell)


def dense(value: Any) -> Any:
    """One of Spark ML's vectors, as Spark or pandas saves it, as a list. Anything else stays as it is.

    >>> dense({"type": 0, "size": 3, "indices": [1], "values": [0.5]}), dense({"type": 1, "values": [0.5]})
    ([0.0, 0.5, 0.0], [0.5])
    """
    match value:
        case {"size": int(size), "indices": list(places), "values": list(numbers)}:
            with contextlib.suppress(ValueError, TypeError):
                return _filled(size, dict(zip(places, numbers, strict=True)))
        case {"type": 1, "values": list(numbers)} | {"array": list(), "values": list(numbers)}:
            return numbers
    return value


def _filled(size: int, given: dict[int, Any]) -> list[Any]:
    if size > MAX_VECTOR or not all(0 <= place < size for place in given):
        raise ValueError("not a vector")
    return [given.get(place, 0.0) for place in range(size)]


def _value(node: ast.expr | None) -> Any:
    """As `ast.literal_eval`, which knows no calls."""
    match node:
        case ast.Constant(value) if value is None or isinstance(value, str | int | float | bytes):
            return value.decode() if isinstance(value, bytes) else value
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.Name(name) | ast.Attribute(attr=name) if name in _NAMES:
            return _NAMES[name]
        case ast.Tuple([ast.Constant(int(size)), ast.List() as places, ast.List() as numbers]):
            return _filled(size, dict(zip(_value(places), _value(numbers), strict=True)))
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return list(map(_value, items))
        case ast.Dict(keys, items):
            return {str(_value(key)): _value(item) for key, item in zip(keys, items, strict=True)}
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), given, named):
            if name in _SEQUENCES or (given and _SCALARS.fullmatch(name)):
                return _value(given[0]) if given else []
            if name == "SparseVector":
                size, numbers = map(_value, given)
                return _filled(size, {int(place): number for place, number in dict(numbers).items()})
            if name == "Row" and not given:
                return {each.arg: _value(each.value) for each in named}
    raise ValueError("not a plain value")
