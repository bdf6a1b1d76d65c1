"""Tells the collector which test, fixture or collector is running."""

from __future__ import annotations

import os
from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import pytest

from cutrace import _library

# While a test runs, this holds the name of its collector.
_INSIDE_TEST = "CUTRACE_INSIDE_TEST"
_MAX_ID_CHARACTERS = 1000


def is_inside_test() -> bool:
    """Whether a test of this same run has started this session."""
    return os.environ.get(_INSIDE_TEST) == _library.collector_name().decode()


def traced_id(nodeid: str) -> str:
    """The id as the collector knows it: valid text, and short enough for a record."""
    text = nodeid.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
    if len(text) > _MAX_ID_CHARACTERS:
        return f"{text[:_MAX_ID_CHARACTERS]}...{sha256(text.encode()).hexdigest()[:16]}"
    return text


def rules_of(marker: pytest.Mark) -> list[str] | None:
    """`None` if the marker is malformed."""
    rules = marker.kwargs.get("allow")
    rules = [rules] if isinstance(rules, str) else rules
    if marker.args or len(marker.kwargs) != 1 or not isinstance(rules, list | tuple | set | frozenset):
        return None
    return list(map(str, rules))


def _allowed(node: pytest.Item | pytest.Collector) -> list[str]:
    return [rule for marker in node.iter_markers("cutrace") for rule in rules_of(marker) or ()]


class _Phase(NamedTuple):
    kind: str
    test: str
    fixture: str
    allowed: list[str]


_OUTSIDE = _Phase("outside", "", "", [])


class Phases:
    """A test's phase lasts until the next begins, so that the calls of other threads in between have a test too."""

    def __init__(self) -> None:
        self._current = _OUTSIDE
        # What to return to after the teardown of each fixture.
        self._interrupted: dict[pytest.FixtureDef[Any], _Phase] = {}

    def _begin(self, phase: _Phase) -> _Phase:
        previous, self._current = self._current, phase
        if phase != previous:
            _library.begin_test_phase(*phase)
        return previous

    def _begin_fixture(self, name: str, request: pytest.FixtureRequest, kind: str) -> _Phase:
        # The node is that of the fixture's scope, so one test's marker does not exempt a fixture that others share.
        return self._begin(_Phase(kind, self._current.test, name, _allowed(request.node)))

    def _begin_test(self, kind: str, item: pytest.Item) -> None:
        self._begin(_Phase(kind, traced_id(item.nodeid), "", _allowed(item)))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        previous = self._begin(_Phase("collection", traced_id(collector.nodeid or "."), "", []))
        yield
        self._begin(previous)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        self._begin_test("setup", item)
        os.environ[_INSIDE_TEST] = _library.collector_name().decode()
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        self._begin_test("call", item)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Iterator[None]:
        self._begin_test("teardown", item)
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Iterator[None]:
        def begin_teardown() -> None:
            if self._current is not _OUTSIDE:
                self._interrupted[fixturedef] = self._begin_fixture(fixturedef.argname, request, "teardown")

        previous = self._begin_fixture(fixturedef.argname, request, "setup")
        yield
        self._begin(previous)
        # Finalizers run from the last to the first, so this one comes before the fixture's own.
        request.addfinalizer(begin_teardown)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._begin(self._interrupted.pop(fixturedef, self._current))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self) -> Iterator[None]:
        self._begin(_OUTSIDE)
        os.environ.pop(_INSIDE_TEST, None)
        yield
