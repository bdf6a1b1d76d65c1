"""The entry point that pytest loads. In a process that is not traced, and without `--cutrace`, it only declares options."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

import pytest

from cutrace._traced import IS_TRACED

# With any of these options, pytest runs no test.
_LISTINGS = (
    "help",
    "version",
    "markers",
    "collectonly",
    "showfixtures",
    "show_fixtures_per_test",
    "setupplan",
    "cacheshow",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cutrace", "checking CUDA calls")
    group.addoption("--cutrace", action="store_true", help="Fail each test that misuses CUDA")
    group.addoption(
        "--cutrace-options",
        action="append",
        metavar="OPTIONS",
        help="Options of `cutrace run`, as in --cutrace-options='--kernels --values'; implies --cutrace",
    )


def _is_asked_for(options: Namespace) -> bool:
    return bool(options.cutrace or options.cutrace_options) and not any(getattr(options, it, None) for it in _LISTINGS)


# It comes before pytest redirects the standard streams, and before any conftest.py can load CUDA.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    if _is_asked_for(early_config.known_args_namespace):
        from cutrace._plugin import launch

        launch.restart_command(early_config)
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if not _is_asked_for(config.option):
        return None
    from cutrace._plugin import launch

    return launch.run_in_child(config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cutrace(allow=[RULE, ...]): the test breaks these rules of cutrace on purpose")
    if IS_TRACED:
        from cutrace._plugin.registration import register

        register(config, fails_tests=_is_asked_for(config.option))
