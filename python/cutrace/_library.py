"""Calls into the preloaded library. Only a traced process imports this."""

from collections.abc import Callable, Iterable
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    addressof,
    c_bool,
    c_char_p,
    c_int,
    c_size_t,
    c_uint,
    c_void_p,
    create_string_buffer,
    sizeof,
)
from typing import Any

from cutrace._types import CollectorError

# The library takes a phase as its position here, which is that in `PhaseKind::ALL`.
_PHASES = ("outside", "collection", "setup", "call", "teardown")
# These numbers are from NVTX's nvtxTypes.h.
_CORE_MODULE, _RANGE_PUSH_A, _RANGE_POP = 1, 9, 11
# The system allows no longer name for a socket.
_MAX_SOCKET_NAME = 108

_library = CDLL(None)
# This is false under an older library, as when another `cutrace` is first on the PATH.
IS_OWN = hasattr(_library, "cutrace_collector_name")


def _encode(text: str) -> bytes:
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")


def _nvtx_functions() -> tuple[Callable[[bytes], int], Callable[[], int]]:
    """Has the library fill in a table of functions, as each copy of NVTX does, so that the package needs no NVTX."""
    slots = (c_void_p * (_RANGE_POP + 1))()
    table = (c_void_p * len(slots))(*(addressof(slots) + at * sizeof(c_void_p) for at in range(len(slots))))

    def get_table(module: int, found: Any, last: Any) -> bool:
        found[0], last[0] = addressof(table), len(table) - 1
        return module == _CORE_MODULE

    get_table_in_c = CFUNCTYPE(c_int, c_uint, POINTER(c_void_p), POINTER(c_uint))(get_table)
    callbacks = (c_void_p * 2)(2 * sizeof(c_void_p), c_void_p.from_buffer(get_table_in_c))
    _library.InitializeInjectionNvtx2(CFUNCTYPE(c_void_p, c_uint)(lambda _: addressof(callbacks)))
    return CFUNCTYPE(c_int, c_char_p)(slots[_RANGE_PUSH_A] or 0), CFUNCTYPE(c_int)(slots[_RANGE_POP] or 0)


_push, pop_range = _nvtx_functions()


def push_range(name: str) -> None:
    _push(_encode(str(name)))


def collector_name() -> bytes:
    """The name of the collector's socket. Under plain `LD_PRELOAD`, it is empty until the first call."""
    if not IS_OWN:
        raise CollectorError("this program runs under an older cutrace; use the command that came with the package")
    name = create_string_buffer(_MAX_SOCKET_NAME + 1)
    _library.cutrace_collector_name(name, c_size_t(_MAX_SOCKET_NAME))
    return name.value


def begin_test_phase(phase: str, test: str, fixture: str, allowed: Iterable[str]) -> None:
    texts = map(_encode, (test, fixture, ",".join(allowed)))
    _library.cutrace_begin_test_phase(c_size_t(_PHASES.index(phase)), *texts)


def end_test_phase(has_failed: bool) -> None:
    _library.cutrace_end_test_phase(c_bool(has_failed))
