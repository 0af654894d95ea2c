"""A test's function together with its fixtures and helpers, all rewritten, and the parts that it can be cut into."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from types import FunctionType

import pytest

from ..project_files import ProjectFiles
from .fixtures import find_repeatable_fixtures, find_repeatable_set_up
from .instrument import RewrittenFunction, UnreadableError, find_expected_values, find_local_helpers
from .syntax import SELF, bound_variables, dotted_name, read_variables

_MOST_HELPERS = 4


def find_test_function(item: pytest.Item) -> FunctionType | None:
    """Return the test's own function, from under its decorators. A doctest has none, and Hypothesis hides it."""
    outer = getattr(item, "function", None)
    inner = inspect.unwrap(outer) if outer and not hasattr(outer, "hypothesis") else None
    return inner if isinstance(inner, FunctionType) else None


class Program:
    """All the rewritten code of one test function. It raises `UnreadableError` if there can be none."""

    def __init__(
        self, item: pytest.Item, function: FunctionType, project: ProjectFiles, names: Mapping[str, int]
    ) -> None:
        self.functions: list[RewrittenFunction] = []
        self._names = names
        self.test = self._add(function)
        self.helpers: list[FunctionType] = []
        self._helper_indexes: dict[str, int] = {}
        self._add_helpers(getattr(item, "cls", None))
        self.run_test = self.test.compile(self._helper_indexes, is_sliced=True)
        self.forwarder = self.test.compile_forwarder()
        self.builders: list[tuple[RewrittenFunction, FunctionType]] = []
        """The fixtures and the `setUp` that are called again for each trial."""
        builders = {"": find_repeatable_set_up(item, project), **find_repeatable_fixtures(item, project)}
        with suppress(UnreadableError):
            rewritten = {name: self._add(builder) for name, builder in builders.items() if builder}
            for name, each in rewritten.items():
                each.fixture = name
                self.builders.append((each, each.compile({})))
        self.owners = {number: each for each in self.functions for number in (*each.statements, *each.sites)}
        self.expected_values, self.only_compared = find_expected_values(self.test)

    def _add(self, function: FunctionType) -> RewrittenFunction:
        self.functions.append(RewrittenFunction(function, len(self.functions), self._names))
        return self.functions[-1]

    def _add_helpers(self, owner: type | None) -> None:
        """Rewrite the functions of the test's file that make assertions for it, since they hide what they compare."""
        original = self.test.original
        callees = (dotted_name(node.func) for node in ast.walk(self.test.tree) if isinstance(node, ast.Call))
        for name in dict.fromkeys(callees):
            is_method = name.startswith(SELF) and owner
            helper = (
                inspect.getattr_static(owner, name[len(SELF) :], None) if is_method else original.__globals__.get(name)
            )
            if (
                not isinstance(helper, FunctionType)
                or name in self.test.variables
                or len(self.helpers) >= _MOST_HELPERS
            ):
                continue
            if helper.__code__.co_filename == original.__code__.co_filename:
                with suppress(UnreadableError):
                    rewritten = self._add(helper)
                    if any(isinstance(node, ast.Assert) for node in ast.walk(rewritten.tree)):
                        self._helper_indexes[name] = len(self.helpers)
                        self.helpers.append(rewritten.compile({}))

    def cut_into_slices(self, reaching: Collection[int], constants: Collection[str]) -> Iterator[tuple[int, ...]]:
        """Yield groups of the test's outermost statements that do not depend on each other, by their places.

        Each holds one of the statements that are `reaching` the change. `constants` are variables that cannot change.
        """
        body, covered = self.test.tree.body, set[int]()
        helpers = find_local_helpers(self.test.tree) | self._helper_indexes.keys()
        fixed = {*constants, *helpers}.union(*(bound_variables(node) for node in body if _binds_a_constant(node)))
        bound = [bound_variables(node) for node in body]
        read = [{n for n in read_variables(node) if n in self.test.variables or "." in n} for node in body]
        # Such a statement works through the state of the process, as by choosing a locale.
        staging = {
            place
            for place, node in enumerate(body)
            if isinstance(node, (ast.Expr, ast.Assign)) and place not in reaching and not bound[place]
            if helpers.isdisjoint(read_variables(node))
        }
        for last in reversed(range(len(body))):
            if last in covered:
                continue
            places, needed = [last], set(read[last])
            for place in reversed(range(last)):
                if place in staging or bound[place] & needed or (read[place] & needed) - fixed:
                    places.append(place)
                    needed = (needed - bound[place] if isinstance(body[place], ast.Assign) else needed) | read[place]
            if -1 in reaching or any(place in reaching for place in places):
                covered.update(places)
                yield tuple(reversed(places))


def _binds_a_constant(node: ast.stmt) -> bool:
    is_literal = isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    return is_literal or isinstance(node, (ast.Import, ast.ImportFrom))
