"""Asks the collector. `collector/src/live/questions.rs` is the other end."""

# These names are bound now, since tests often replace them in their modules.
from json import dumps, loads
from os import geteuid
from socket import AF_UNIX, MSG_NOSIGNAL, SO_PEERCRED, SOL_SOCKET, socket
from struct import Struct
from typing import Any

from cutrace import _library
from cutrace._types import CollectorError

_QUESTION = b"Q"
_PATIENCE_SECONDS = 60
_CREDENTIALS = Struct("iII")


def ask(about: str, **details: object) -> Any:
    """Returns the answer, which covers all that the program has done so far."""
    try:
        with socket(AF_UNIX) as connection:
            connection.settimeout(None)
            connection.connect(b"\0" + _library.collector_name())
            # Anyone may take the name once the collector has ended.
            _, user, _ = _CREDENTIALS.unpack(connection.getsockopt(SOL_SOCKET, SO_PEERCRED, _CREDENTIALS.size))
            if user != geteuid():
                raise CollectorError("cutrace's collector belongs to another user")
            connection.sendall(_QUESTION + dumps({"about": about, **details}).encode(), MSG_NOSIGNAL)
            return loads(_receive(connection))
    except (OSError, ValueError) as error:
        raise CollectorError("cutrace's collector is gone, so calls are no longer checked") from error


def _receive(connection: socket) -> bytes:
    # The wait is counted in short steps, so that Ctrl-Z uses up only one of them.
    connection.settimeout(1)
    answer, waited = bytearray(), 0
    while waited < _PATIENCE_SECONDS:
        try:
            piece = connection.recv(1 << 16)
        except TimeoutError:
            waited += 1
            continue
        if not piece:
            return bytes(answer)
        answer += piece
    raise CollectorError(f"cutrace's collector has not answered for {_PATIENCE_SECONDS} s; it may have been stopped")
