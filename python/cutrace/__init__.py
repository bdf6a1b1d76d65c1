"""Names parts of a program that runs under cutrace, and reads what has been found in it.

In a program that is not traced, `region` does nothing and `findings` is empty.

PYTEST_DONT_REWRITE: pytest would otherwise warn a program that imports this package before it calls `pytest.main`.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cutrace._traced import IS_TRACED
from cutrace._types import CollectorError, Finding, Frame

if IS_TRACED:
    from cutrace import _collector, _library

__all__ = ["CollectorError", "Finding", "Frame", "findings", "region"]


@contextmanager
def region(name: str) -> Iterator[None]:
    """Puts this thread's calls in a named NVTX range, which findings and the timeline show. It is also a decorator."""
    if not IS_TRACED or _is_being_compiled():
        yield
        return
    _library.push_range(name)
    try:
        yield
    finally:
        _library.pop_range()


def findings() -> list[Finding]:
    """Returns the findings of the whole run so far, once the collector has checked every call made before this one.

    It does not wait for the device. It raises `CollectorError` if the collector is gone or does not answer.
    """
    if not IS_TRACED or not _library.collector_name():
        return []
    return [Finding._from_json(fields) for fields in _collector.ask("findings")["findings"]]


def _is_being_compiled() -> bool:
    """`torch.compile` cannot put a foreign call in its graph, so it would split the graph or fail."""
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and hasattr(torch, "compiler")
        and hasattr(torch.compiler, "is_compiling")
        and bool(torch.compiler.is_compiling())
    )
