"""The types that users of the package see."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


class CollectorError(RuntimeError):
    """The `cutrace` process that checks this program is gone, or does not answer."""


@dataclass(frozen=True)
class Frame:
    """One frame of a native or a Python stack."""

    function: str | None
    file: str | None
    line: int | None

    @classmethod
    def _from_json(cls, fields: dict[str, Any]) -> Frame:
        return cls(fields["function"], fields["file"], fields["line"])


@dataclass(frozen=True)
class Finding:
    """One mistake. `str()` gives it as the report shows it."""

    rule: str
    """The rule's id, such as `use-after-free`."""
    severity: Literal["error", "warning", "note"]
    message: str
    count: int
    """How often it has happened."""
    call: str
    """The offending CUDA function."""
    pid: int
    location: Frame | None
    """The user's own line in `stack`."""
    operator: str | None
    """PyTorch's operator, such as `aten::addmm`."""
    region: str | None
    """The innermost regions and NVTX ranges, such as `step 3 > forward`."""
    tests: tuple[str, ...]
    """The ids of the pytest tests in which it has happened."""
    stack: tuple[Frame, ...] = field(repr=False)
    """From the innermost frame out."""
    notes: tuple[str, ...] = field(repr=False)
    help: str = field(repr=False)
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text

    @classmethod
    def _from_json(cls, fields: dict[str, Any]) -> Finding:
        return cls(
            **{name: fields[name] for name in ("rule", "severity", "message", "count", "call", "pid", "help", "text")},
            location=fields["lead"] and Frame._from_json(fields["lead"]),
            operator=fields["operator"],
            region=fields["nvtx_range"],
            tests=tuple(dict.fromkeys(test["id"] for test in fields["tests"])),
            stack=tuple(map(Frame._from_json, fields["stack"])),
            notes=tuple(fields["notes"]),
        )
