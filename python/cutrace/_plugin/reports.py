"""Changes the outcome in one of pytest's reports."""

import pytest

# The report of a fault's victim has this attribute, which xdist carries to the controller. It names the fault's test.
VICTIM_OF = "cutrace_victim_of"


def fail(report: pytest.TestReport, text: str) -> None:
    """Puts `text` before any failure that the test has had by itself."""
    own = f"\n\n{report.longreprtext}" if report.failed else ""
    report.outcome, report.longrepr = "failed", text + own
    # A test that is expected to fail is not thereby expected to misuse CUDA.
    vars(report).pop("wasxfail", None)
    vars(report).pop(VICTIM_OF, None)


def skip_as_victim(report: pytest.TestReport, item: pytest.Item, culprit: str) -> None:
    reason = f"cutrace: a victim of the device's fault in {culprit}, which has ruined the CUDA context"
    report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, reason)
    vars(report).pop("wasxfail", None)
    setattr(report, VICTIM_OF, culprit)
