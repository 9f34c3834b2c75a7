"""Tensors, and the stand-in for one that a traced function receives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

from stoker import _dtypes as dtypes
from stoker.ops._spec import TensorShape, TensorSpec
from stoker.ops._tracing import foreign
from stoker.ops._tracing.graph import Node, Output

# The functions behind a traced tensor's methods. They need this module, so `stoker.ops` fills it.
functions: dict[str, Callable[..., Any]] = {}


def _method(name: str) -> Callable[..., Any]:
    return lambda *args: functions[name](*args)


def _pair(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A ragged operand, or one of JAX's, has the last word."""

    def run(self: Any, other: Any) -> Any:
        yields = hasattr(type(other), "flat_values") or foreign.is_foreign(other)
        return NotImplemented if yields else functions[name](self, other)

    return run, lambda self, other: functions[name](other, self)


class NotFixedError(TypeError):
    """Python needs a value or a length that only the data settle."""


class Tensor:
    """A tensor: one that is traced, a result of an operation, or a part of an element."""

    __slots__ = ()

    @property
    def shape(self) -> Any:
        raise NotImplementedError

    @property
    def dtype(self) -> Any:
        raise NotImplementedError

    @property
    def ndim(self) -> int | None:
        return self.get_shape().rank

    def get_shape(self) -> TensorShape:
        return TensorShape(self.shape)

    def set_shape(self, shape: Any) -> None:
        """`ensure_shape`, in place."""
        self.get_shape().merge_with(shape)

    def numpy(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


class Traced(Tensor):
    """Stands for a value of every element, while a dataset's function is traced."""

    __array_ufunc__ = None
    _opened_from: Traced  # the column of a ragged row

    def __init__(self, spec: TensorSpec, output: Output | None = None) -> None:
        self._spec = spec
        self._output = self._first_output = output or Output(
            Node("parameter", settings={"tensor": self}), 0
        )
        # For an integer scalar or vector that may be used as a shape, the values that are fixed.
        self._known: tuple[int | None, ...] | None = None

    @property
    def shape(self) -> TensorShape:
        return self._spec.shape

    @property
    def dtype(self) -> dtypes.DType:
        return self._spec.dtype

    def set_shape(self, shape: Any) -> None:
        checked = functions["checked_shape"](self, shape)
        self._spec, self._output = checked._spec, checked._output

    def __len__(self) -> int:
        if not self.shape.rank or self.shape[0] is None:
            raise NotFixedError(
                f"{self} has no fixed length; `shape(x)[0]` is its length when it runs, and "
                "map_fn or while_loop can go through its rows"
            )
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(functions["decide"](self))

    def _has_no_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotFixedError(
            f"{self} has no value: the function is traced once and then runs in C, so it can pass "
            "its arguments only to Stoker's own operations, such as cast for int() and float(). "
            "Wrap other code in numpy_function"
        )

    __index__ = __float__ = __array__ = __fspath__ = __bytes__ = numpy = _has_no_value

    def __getattr__(self, name: str) -> Any:
        if (take := foreign.take.get()) and name == "__jax_array__":
            return lambda: take(self)
        if take and not name.startswith("_") and self.dtype is not dtypes.string and self.shape:
            return getattr(take(self), name)
        raise AttributeError(
            f"a traced tensor has no attribute {name!r}; code that needs NumPy arrays or bytes "
            "can run inside numpy_function"
        )

    __getitem__ = _method("index")
    __neg__, __abs__ = _method("negative"), _method("abs")
    __invert__ = _method("invert")
    __add__, __radd__ = _pair("add")
    __sub__, __rsub__ = _pair("subtract")
    __mul__, __rmul__ = _pair("multiply")
    __truediv__, __rtruediv__ = _pair("divide")
    __floordiv__, __rfloordiv__ = _pair("floordiv")
    __mod__, __rmod__ = _pair("floormod")
    __pow__, __rpow__ = _pair("pow")
    __matmul__, __rmatmul__ = _pair("matmul")
    __and__, __rand__ = _pair("bitwise_and")
    __or__, __ror__ = _pair("bitwise_or")
    __xor__, __rxor__ = _pair("bitwise_xor")
    __lshift__, __rlshift__ = _pair("left_shift")
    __rshift__, __rrshift__ = _pair("right_shift")
    __lt__, __gt__ = _pair("less")
    __le__, __ge__ = _pair("less_equal")

    def __eq__(self, other: object) -> Any:
        return other is not None and functions["equal"](self, other)

    def __ne__(self, other: object) -> Any:
        return other is None or functions["not_equal"](self, other)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        dims = self.shape.as_list() if self.shape else "[...]"
        return f"<traced {self.dtype}{dims}>"


class Composite:
    """A value that is made of tensors."""

    def _column(self) -> Traced:
        """The one tensor that a dataset holds for it, under a spec that can open it again."""
        raise NotImplementedError

    def _plain_column(self) -> Traced:
        """As `_column`, in a form that depends on the type and the rank alone."""
        return self._column()

    def _rows(self) -> Traced:
        """As `_column`, with the first axis outside the strings."""
        raise TypeError(f"{self} cannot be taken row by row")

    def _computed(self) -> Self:
        """With NumPy values for the tensors that have them."""
        raise NotImplementedError
