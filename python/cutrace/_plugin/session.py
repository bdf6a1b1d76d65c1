"""Ends a session: reports the findings that no test has taken, and fails a session that was not wholly checked."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Generator
from copy import copy
from typing import Any

import pytest

from cutrace import CollectorError, _collector
from cutrace._plugin import junit, reports
from cutrace._plugin.phases import traced_id

# xdist gives the report of a crashed worker's test this phase.
_CRASHED = "???"


class SessionCheck:
    """Under xdist, only the controller has one."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._reports: dict[str, list[pytest.TestReport]] = defaultdict(list)
        self._victims: Counter[str] = Counter()
        self._has_replayed = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_report_header(self) -> str:
        options = " ".join(self._config.option.cutrace_options or ())
        return f"cutrace: checking CUDA calls{f', with {options}' if options else ''}"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports[traced_id(report.nodeid)].append(report)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._about_victims():
            terminalreporter.write_line(f"cutrace: {line}", yellow=True)

    # It is the innermost wrapper, so that it comes before the JUnit file is written and the summary is printed.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self._conclude(session)
        yield
        if self._has_replayed and (path := getattr(self._config.option, "xmlpath", None)):
            junit.drop_replaced_cases(path)

    def _conclude(self, session: pytest.Session) -> None:
        # A worker's leaks are known once it has exited, and xdist by itself would wait for that only later.
        if workers := getattr(self._config.pluginmanager.get_plugin("dsession"), "nodemanager", None):
            workers.teardown_nodes()
        try:
            answer = _collector.ask("session")
        except CollectorError as error:
            answer = {"failures": [], "unchecked": [str(error)]}
        for failure in answer["failures"]:
            self._report_late(failure["test"], failure["text"])
        logged = (report for of_test in self._reports.values() for report in of_test)
        self._victims.update(filter(None, (getattr(report, reports.VICTIM_OF, None) for report in logged)))
        # Where a test has failed for the fault, its victims need no error of their own.
        unchecked = answer["unchecked"] + ([] if session.testsfailed else self._about_victims())
        if unchecked and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self._report_on_session("the check is incomplete: " + "\n".join(unchecked))
        if session.testsfailed and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _about_victims(self) -> list[str]:
        return [
            f"{'1 test was skipped as a victim' if count == 1 else f'{count} tests were skipped as victims'} "
            f"of the device's fault in {culprit}"
            for culprit, count in self._victims.items()
        ]

    def _report_late(self, test: dict[str, Any] | None, text: str) -> None:
        if test is None:
            self._report_on_session(f"{text}\n\nThis happened outside the tests and their collection.")
        elif test["phase"] != "collection" and test["id"] in self._reports:
            self._replay(test["id"], test["phase"], text)
        else:
            phase = "collect" if test["phase"] == "collection" else test["phase"]
            self._config.hook.pytest_runtest_logreport(report=self._failure(test["id"], test["id"], phase, text))

    def _report_on_session(self, text: str) -> None:
        # `--last-failed` would look for such a test for ever.
        plugins = self._config.pluginmanager
        log = plugins.subset_hook_caller("pytest_runtest_logreport", [plugins.get_plugin("lfplugin")])
        log(report=self._failure("cutrace", "the session", "teardown", text))

    def _failure(self, nodeid: str, title: str, phase: Any, text: str) -> pytest.TestReport:
        """A report on something that is no test. It is counted as one, or the progress would pass 100%."""
        self._session.testscollected += 1
        return pytest.TestReport(nodeid, (nodeid.partition("::")[0], None, title), {}, "failed", text, phase)

    def _replay(self, test: str, phase: Any, text: str) -> None:
        """pytest cannot take a report back. So all of the test's reports are logged again, and the earlier ones removed."""
        earlier = self._reports.pop(test)
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            for category, listed in list(terminal.stats.items()):
                listed[:] = [it for it in listed if not any(it is report for report in earlier)]
                if not listed:
                    del terminal.stats[category]
        again = list(map(copy, earlier))
        guilty = next((report for report in reversed(again) if report.when in (phase, _CRASHED)), None)
        if guilty is None:
            again.append(guilty := _passed(again[0], phase))
        guilty.when = phase
        reports.fail(guilty, text)
        # A JUnit case is closed by its teardown, which a crash or Ctrl-C has prevented.
        if again[-1].when != "teardown":
            again.append(_passed(again[0], "teardown"))
        for report in again:
            vars(report).pop("node", None)
            report.user_properties = [*report.user_properties, junit.REPLACES_EARLIER]
            self._config.hook.pytest_runtest_logreport(report=report)
        self._has_replayed = True


def _passed(sibling: pytest.TestReport, phase: Any) -> pytest.TestReport:
    return pytest.TestReport(sibling.nodeid, sibling.location, sibling.keywords, "passed", None, phase)
