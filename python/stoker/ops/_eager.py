"""Tensors that have a value: NumPy's arrays and scalars and `bytes`, with TensorFlow's operators.

Only the operators and indexing give tensors again. NumPy's functions see plain arrays and give
plain arrays, so that code written for NumPy keeps NumPy's rules.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from stoker import _arrays, errors
from stoker import _dtypes as dtypes
from stoker.ops._spec import TensorShape
from stoker.ops._tensor import Tensor, Traced, functions


class _Shape(tuple[int, ...]):
    """A tuple for NumPy's users, with the attributes of a TensorShape."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(TensorShape(tuple(self)), name)

    def __reduce__(self) -> Any:
        return tuple, (tuple(self),)


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, Array) else value


class Array(np.ndarray[Any, np.dtype[Any]], Tensor):
    """What an operation gives at once."""

    __slots__ = ()
    _mixes_types: ClassVar[bool] = False
    _baseclass = np.ndarray  # for np.ma, whose `+=` needs an array that changes in place

    @classmethod
    def _of(cls, value: Any) -> Any:
        return Bytes(value) if isinstance(value, bytes) else np.asarray(value).view(cls)

    @property
    def shape(self) -> Any:
        return _Shape(super().shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        np.ndarray.shape.__set__(self, shape)  # type: ignore[attr-defined]

    def numpy(self) -> Any:
        """A copy, as in TensorFlow. `np.asarray` makes none."""
        return np.array(self)[()]

    def copy(self, order: Any = "C") -> Any:
        return np.asarray(self).copy(order)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return np.asarray(self).astype(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        if _has_traced(key):
            return functions["index"](self, key)
        found = super().__getitem__(key)
        return found if isinstance(found, np.ndarray) else self._of(found)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        options = {name: _plain(value) for name, value in kwargs.items()}
        return super().__array_function__(func, types, _plain(args), options)

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        """A NumPy scalar on the left of an operator does not ask the tensor, so it arrives here."""
        ufunc, args = context[:2] if context else (None, [])
        if ufunc in _REFLECTED and len(args) == 2 and isinstance(args[0], np.generic):
            return getattr(self, _REFLECTED[ufunc])(args[0])
        return np.asarray(array)[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def _has_traced(key: Any) -> bool:
    if isinstance(key, slice):
        key = key.start, key.stop, key.step
    return any(map(_has_traced, key)) if isinstance(key, tuple) else isinstance(key, Traced)


class Element(Array):
    """What an iterator gives. It goes on to code that was written for NumPy, so where TensorFlow
    refuses to mix two types, it gives NumPy's result."""

    __slots__ = ()
    _mixes_types = True

    @classmethod
    def _of(cls, value: Any) -> Any:
        return AS_ELEMENT.get(type(value), AS_ELEMENT[None])(value)


class Bytes(np.bytes_, Tensor):  # type: ignore[misc]
    """A string, which also equals the `str` of the same text. NumPy would read any other subclass
    of `bytes` as a number."""

    __slots__ = ()
    shape: Any = _Shape()
    dtype: Any = np.dtype(object)

    def numpy(self) -> bytes:
        return bytes(memoryview(self))

    def __getitem__(self, key: Any) -> Any:
        """Only a new axis is an index of a scalar tensor, and the rest are those of `bytes`."""
        is_axis = key is None or key is ... or isinstance(key, tuple)
        return _strings(self)[key] if is_axis else bytes.__getitem__(self, key)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str | bytes):
            return _TRUTH[self.numpy() == _arrays.as_bytes(other)]
        return _strings(self) == other if isinstance(other, list | np.ndarray) else NotImplemented

    def __ne__(self, other: object) -> Any:
        same = self.__eq__(other)
        return same if same is NotImplemented else ~same

    def __add__(self, other: Any) -> Any:
        return _strings(self).__add__(other) if isinstance(other, _TEXT) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return _strings(self).__radd__(other) if isinstance(other, _TEXT) else NotImplemented

    # NumPy's own would drop trailing NULs.
    __hash__, __repr__, __str__ = bytes.__hash__, bytes.__repr__, bytes.__repr__

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self

    def __reduce__(self) -> Any:
        return bytes, (self.numpy(),)


def _strings(value: Any) -> Any:
    return _arrays.as_array(value).view(Array)


_TEXT = str, bytes, list, np.ndarray
_TRUTH = [np.broadcast_to(value, ()).view(Element) for value in (False, True)]
_OPERANDS = Array, np.generic, int, float, complex, str, bytes, list, tuple


def _converted(other: Any, dtype: dtypes.DType) -> Any:
    """The other operand in a tensor's type, or None where TensorFlow would not convert it."""
    if isinstance(other, Tensor) and not isinstance(other, Bytes):
        return np.asarray(other) if other.dtype == dtype.dtype else None
    try:
        return _arrays.as_array(other, dtype)
    except (TypeError, ValueError):
        return None


def _divide(x: Any, y: Any) -> Any:
    if x.dtype.kind in "iu" and x.itemsize <= 2:
        return np.true_divide(x, y, dtype=np.float32)
    return np.true_divide(x, y)


def _divisor(y: Any) -> Any:
    if y.dtype.kind in "iu" and not y.all():
        raise errors.InvalidArgumentError("integer division by zero")
    return y


def _floor_divide(x: Any, y: Any) -> Any:
    return x // _divisor(y) if x.dtype.kind in "iu" else np.floor(x / y)


def _shift(move: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: move(x, np.clip(y, 0, 8 * y.itemsize - 1).astype(y.dtype))


# For each operator, the kinds of types that it takes, and what it does to two arrays of one type.
_OPERATORS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "add": ("iufcO", np.add),
    "sub": ("iufc", np.subtract),
    "mul": ("iufcb", np.multiply),
    "truediv": ("iufc", _divide),
    "floordiv": ("iuf", _floor_divide),
    "mod": ("iuf", lambda x, y: x % _divisor(y)),
    "pow": ("iufc", np.power),
    "matmul": ("iufc", lambda x, y: np.matmul(x, y).astype(x.dtype, copy=False)),
    "and": ("iub", np.bitwise_and),
    "or": ("iub", np.bitwise_or),
    "xor": ("iub", np.bitwise_xor),
    "lshift": ("iu", _shift(np.left_shift)),
    "rshift": ("iu", _shift(np.right_shift)),
}
_COMPARISONS = {
    name: ("iufcbO" if name in ("eq", "ne") else "iuf", getattr(operator, name))
    for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_REFLECTED = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.true_divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
}


def _binary(name: str, kinds: str, function: Callable[..., Any], reflected: bool = False) -> Any:
    numpys, is_equality = getattr(np.ndarray, name), name in ("__eq__", "__ne__")

    def run(self: Any, other: Any) -> Any:
        x = np.asarray(self)
        if other is None and is_equality:
            return name == "__ne__"
        if not isinstance(other, _OPERANDS) and type(other) is not np.ndarray:
            return numpys(x, other)
        mixes = self._mixes_types or getattr(other, "_mixes_types", False)
        dtype = dtypes.as_dtype(x.dtype)
        y = _converted(other, dtype) if dtype._kind in kinds else None
        if y is not None:
            with np.errstate(all="ignore"):
                result = function(y, x) if reflected else function(x, y)
        elif mixes or is_equality or type(other) is np.ndarray:  # np.testing needs these
            result = numpys(x, np.asarray(other) if isinstance(other, Tensor) else other)
        else:
            raise TypeError(
                f"{name.strip('_')} does not apply to a tensor of {dtype} and {other!r:.80}; "
                "convert with cast"
            )
        return result if result is NotImplemented else (Element if mixes else Array)._of(result)

    return run


def _unary(function: Callable[[Any], Any]) -> Any:
    return lambda self: (Element if self._mixes_types else Array)._of(function(np.asarray(self)))


def _operators() -> dict[str, Any]:
    methods = {f"__{name}__": _unary(getattr(operator, name)) for name in ("neg", "abs", "invert")}
    for name, (kinds, function) in (_OPERATORS | _COMPARISONS).items():
        methods[f"__{name}__"] = _binary(f"__{name}__", kinds, function)
    for name, (kinds, function) in _OPERATORS.items():
        methods[f"__r{name}__"] = _binary(f"__r{name}__", kinds, function, reflected=True)
        methods[f"__i{name}__"] = methods[f"__{name}__"]  # a tensor never changes
    return methods


_METHODS = _operators()
for _name, _method in _METHODS.items():
    setattr(Array, _name, _method)


def _scalar_type(base: type) -> type:
    own = {
        "__slots__": (),
        "__hash__": base.__hash__,
        "__array_priority__": -1.0,  # above NumPy's scalars, and below its arrays
        "_mixes_types": True,
        "numpy": lambda self: base(self),
        "shape": _Shape(),
    }
    return type(base.__name__, (base, Tensor), _METHODS | own)


# By a value's type, and under None for the scalars that cannot be subclassed: bool and bfloat16.
AS_ELEMENT: dict[type | None, Callable[[Any], Any]] = {
    np.ndarray: operator.methodcaller("view", Element),
    bytes: Bytes,
    None: lambda value: np.asarray(value).view(Element),
    **{np.dtype(code).type: _scalar_type(np.dtype(code).type) for code in "bhilBHILefdFD"},
}
