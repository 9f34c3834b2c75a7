"""Python cannot show a tracer a loop. So a function that fails in a `for` or `while` over tensors
is compiled again, with its loops as calls of _functions/statements.py, and traced once more."""

from __future__ import annotations

import ast
import contextlib
import copy
import gc
import linecache
import traceback
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from stoker.ops._tensor import NotFixedError

_RUNNERS = "__import__('sys').modules['stoker.ops._functions.statements']"
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef
_LOOPS = ast.For, ast.While
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_IMMOVABLE = ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal


def _within(node: ast.AST, *closed: type) -> Iterator[Any]:
    """The nodes below it, but for those inside nested scopes and `closed` kinds."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES + closed):
            yield from _within(child, *closed)


def _stored(loop: ast.AST) -> list[Any]:
    nodes = _within(loop, *_COMPREHENSIONS)
    return [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]


class _Exits(ast.NodeTransformer):
    """A turn returns whether the loop goes on."""

    def visit_Break(self, node: ast.AST) -> Any:
        return ast.copy_location(ast.Return(ast.Constant(False)), node)

    def visit_Continue(self, node: ast.AST) -> Any:
        return ast.copy_location(ast.Return(ast.Constant(True)), node)

    def visit_For(self, node: Any) -> Any:
        node.orelse = list(map(self.visit, node.orelse))
        return node

    def visit_While(self, node: Any) -> Any:
        return self.visit_For(node)


def _code(template: str, origin: ast.AST) -> Any:
    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, origin)
    return tree.body


def _rows(node: Any) -> str:
    """The source of what a `for` goes through. Some builtins cannot take a traced tensor."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("range", "enumerate", "zip"):
        parts = [ast.unparse(node.func), *map(_rows, node.args), *map(ast.unparse, node.keywords)]
        return f"{_RUNNERS}.rows({', '.join(parts)})"
    return ast.unparse(node)


class _Loops(ast.NodeTransformer):
    """For the loops of one function."""

    def __init__(self, function: Any) -> None:
        kinds = [x for x in _within(function) if isinstance(x, ast.Global | ast.Nonlocal)]
        self._declared = {name: type(x).__name__.lower() for x in kinds for name in x.names}

    def visit(self, node: Any) -> Any:
        if isinstance(node, _SCOPES):
            return node
        is_movable = isinstance(node, _LOOPS) and not any(
            isinstance(x, _IMMOVABLE) or getattr(x, "id", "") == "super" for x in _within(node)
        )
        return self._as_call(node) if is_movable else self.generic_visit(node)

    def _as_call(self, loop: Any) -> Any:
        stored = _stored(ast.Module([getattr(loop, "target", ast.Pass()), *loop.body], []))
        names = sorted({node.id for node in stored if isinstance(node, ast.Name)})
        parts = [node for node in stored if isinstance(node, ast.Attribute | ast.Subscript)]
        fixed = [x for x in parts if not any(getattr(y, "id", 0) in names for y in ast.walk(x))]
        places = [*names, *sorted(set(map(ast.unparse, fixed)))]
        shares = [f"{self._declared.get(name, 'nonlocal')} {name}" for name in names] or ["pass"]
        share, tag = "; ".join(shares), f"_loop_{loop.lineno}"
        lines = [f"if False: {name} = None" for name in names]
        for i, place in enumerate(places):
            lines += [f"def {tag}_set{i}(_value): {share}; {place} = _value"]
        access = "".join(f"({x!r}, lambda: {x}, {tag}_set{i}), " for i, x in enumerate(places))
        if isinstance(loop, ast.For):
            turn = f"def {tag}(_row): {share}; {ast.unparse(loop.target)} = _row"
            call = f"run_for(({_rows(loop.iter)}), {tag}, [{access}])"
        else:
            turn = f"def {tag}(): {share}"
            call = f"run_while(lambda: ({ast.unparse(loop.test)}), {tag}, [{access}])"
        call = f"{_RUNNERS}.{call}"
        last = f"if {call}: pass" if loop.orelse else call
        made = _code("\n".join([*lines, turn, last]), loop)
        body = _Exits().visit(self.generic_visit(ast.Module(loop.body, []))).body
        made[-2].body += [*body, *_code("def _(): return True", loop)[0].body]
        if loop.orelse:
            self.generic_visit(rest := ast.Module(loop.orelse, []))
            made[-1].body = rest.body
        return made


def _lineage(code: CodeType, wanted: CodeType) -> list[CodeType]:
    """The code that is like `wanted` within `code`, and then all that encloses it."""
    if (code.co_name, code.co_firstlineno) == (wanted.co_name, wanted.co_firstlineno):
        return [code]
    inner = (_lineage(x, wanted) for x in code.co_consts if isinstance(x, CodeType))
    found = next(filter(None, inner), None)
    return [*found, code] if found else []


def _outline(code: CodeType) -> Any:
    constants = [x for x in code.co_consts if not isinstance(x, CodeType)]
    return code.co_names, code.co_varnames, constants, set(code.co_positions())


def _first_line(function: Any) -> int:
    return min(node.lineno for node in (function, *function.decorator_list))  # type: ignore[no-any-return]


class Rewriter:
    """For one trace. On leaving `stack`, every function has its own code again."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._done: dict[str, set[int]] = {}  # the first lines of each file's rewritten functions

    def __call__(self, error: Exception) -> bool:
        """Whether there was a loop to rewrite."""
        frames = list(traceback.walk_tb(error.__traceback__))[::-1]
        return isinstance(error, NotFixedError) and any(
            self._rewrite(frame.f_code, line, frame.f_globals)
            for frame, line in frames
            if not frame.f_globals.get("__name__", "").startswith("stoker.")
        )

    def _rewrite(self, code: CodeType, line: int, scope: dict[str, Any]) -> bool:
        file = code.co_filename
        try:
            tree = ast.parse("".join(linecache.getlines(file, scope)))
        except SyntaxError:
            return False
        done = self._done.setdefault(file, set())
        functions = {_first_line(x): x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)}
        first = code.co_firstlineno
        if first in done or first not in functions:
            return False
        loops = (x for x in _within(functions[first]) if isinstance(x, _LOOPS))
        if not any(loop.lineno <= line <= (loop.end_lineno or 0) for loop in loops):
            return False
        saved = _lineage(compile(copy.deepcopy(tree), file, "exec", dont_inherit=True), code)
        if not done and (not saved or _outline(saved[0]) != _outline(code)):
            return False  # the file has changed since it was imported
        done.add(first)
        for function in map(functions.__getitem__, sorted(done, reverse=True)):
            _Loops(function).generic_visit(function)
        new = compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)
        self._replace(_lineage(new, code))
        return True

    def _replace(self, codes: list[CodeType]) -> None:
        """Those that enclose the function too, since they may make it anew in each run."""

        def key(code: CodeType) -> Any:
            return code.co_filename, code.co_name, code.co_firstlineno, code.co_freevars

        by_key = {key(code): code for code in codes}
        for function in gc.get_objects():
            if type(function) is FunctionType and key(function.__code__) in by_key:
                self._stack.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = by_key[key(function.__code__)]
