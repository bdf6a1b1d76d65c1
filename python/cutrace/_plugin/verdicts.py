"""Asks the collector after each setup, call and teardown, and changes the outcome of that phase."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, field
from functools import cached_property

import pytest

from cutrace import CollectorError, _collector, _library
from cutrace._plugin import reports
from cutrace._plugin.device import Waiter
from cutrace._plugin.phases import rules_of, traced_id


@dataclass
class _Verdict:
    failures: list[str] = field(default_factory=list)
    # The test whose fault has ruined the context, if that is another test.
    culprit: str | None = None
    has_failed_calls: bool = False


_VERDICT = pytest.StashKey[_Verdict]()


class Verdicts:
    def __init__(self) -> None:
        self._waiter = Waiter()
        self._is_collector_lost = False
        # How many of this process's calls had failed because of a fault, at the last question.
        self._failed_calls = 0
        self._latest_victim: pytest.Item | None = None
        # pytest raises a shared fixture's error again for each later test, which then makes no call of its own.
        self._setup_errors: list[BaseException] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checked(item, "setup")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checked(item, "call")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._checked(item, "teardown")

    # It is the outermost wrapper, so that it has the last word after xfail.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # A subtest's report comes before its test has a verdict.
        verdict = item.stash.get(_VERDICT, None)
        if verdict is None:
            return report
        del item.stash[_VERDICT]
        error = call.excinfo.value if call.excinfo else None
        is_repeated = any(error is earlier for earlier in self._setup_errors)
        if verdict.failures:
            reports.fail(report, "\n\n".join(verdict.failures))
        elif verdict.culprit and (verdict.has_failed_calls or is_repeated):
            if error and call.when == "setup" and not is_repeated:
                self._setup_errors.append(error)
            self._excuse(report, item, verdict.culprit)
        return report

    def _excuse(self, report: pytest.TestReport, item: pytest.Item, culprit: str) -> None:
        # A test is skipped only once, though its teardown may meet the same fault.
        if self._latest_victim is item:
            report.outcome, report.longrepr = "passed", None
        # A test whose fixture has only ignored a failed call, as a destructor does, may not need the device at all.
        elif report.when == "call" or report.failed:
            self._latest_victim = item
            reports.skip_as_victim(report, item, culprit)

    def _checked(self, item: pytest.Item, phase: str) -> Generator[None, None, None]:
        try:
            yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException as error:
            self._check(item, phase, has_failed=isinstance(error, Exception) and not item.get_closest_marker("xfail"))
            raise
        self._check(item, phase, has_failed=False)

    def _check(self, item: pytest.Item, phase: str, has_failed: bool) -> None:
        if self._is_collector_lost:
            return
        try:
            verdict = item.stash[_VERDICT] = self._ask(traced_id(item.nodeid), phase, has_failed)
            if phase == "setup":
                verdict.failures += self._marker_problems(item)
        except CollectorError as error:
            self._is_collector_lost = True
            item.session.shouldfail = str(error)

    def _ask(self, test: str, phase: str, has_failed: bool) -> _Verdict:
        _library.end_test_phase(has_failed)
        # A wait after the setup would hide a race between the test and its fixtures.
        answer = _collector.ask("test", id=test, can_wait=phase != "setup" and self._waiter.is_free())
        if "busy_contexts" in answer:
            self._waiter.wait(answer["busy_contexts"])
            answer = _collector.ask("test", id=test, can_wait=False)
        verdict = _Verdict([failure["text"] for failure in answer["failures"]])
        if fault := answer["fault"]:
            culprit = fault["test"]["id"] if fault["test"] else "code outside the tests"
            verdict.culprit = None if culprit == test else culprit
            verdict.has_failed_calls = fault["failed_calls"] > self._failed_calls
            self._failed_calls = fault["failed_calls"]
        return verdict

    @cached_property
    def _rules(self) -> set[str]:
        return {"all", *_collector.ask("rules")["rules"]}

    def _marker_problems(self, item: pytest.Item) -> list[str]:
        problems = []
        for rules in map(rules_of, item.iter_markers("cutrace")):
            if rules is None:
                problems.append('the cutrace marker takes only a list of rules, as in cutrace(allow=["double-free"])')
            unknown = [rule for rule in rules or () if rule not in self._rules]
            problems += [
                f"the cutrace marker has `{rule}`, which is no rule; `cutrace explain` lists them" for rule in unknown
            ]
        return problems
