"""Chooses the hooks of a traced session."""

from __future__ import annotations

import pytest

from cutrace import _library
from cutrace._plugin import phases


def register(config: pytest.Config, fails_tests: bool) -> None:
    # The calls of a session that a test has started belong to that test.
    if not _library.IS_OWN or phases.is_inside_test():
        return
    config.pluginmanager.register(phases.Phases(), "cutrace-phases")
    if fails_tests:
        # These need a newer pytest than the naming of tests does.
        from cutrace._plugin.session import SessionCheck
        from cutrace._plugin.verdicts import Verdicts

        config.pluginmanager.register(Verdicts(), "cutrace-verdicts")
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(SessionCheck(config), "cutrace-session")
