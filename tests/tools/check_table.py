"""Checks the table of calls against CUDA's own headers: a wrong line there would corrupt a program's arguments.

Usage: check_table.py INCLUDE_FOLDER. Calls that those headers do not declare, such as other versions', are not checked.
The libraries' calls are checked if the folder has their headers, as a full toolkit's does.
Each struct is checked against every C type that a call passes for it.
Each driver and runtime function in the headers must be in the table or in untraced.txt, and each status must have its name.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

WIRE = Path(__file__).resolve().parents[2] / "wire"
HEADERS = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n"
LIBRARY_HEADERS = ["cublas_v2.h", "cublasLt.h", "cusparse.h", "nccl.h"]
WORDS_IN_REST = 4


class Member(NamedTuple):
    offset: int
    argument: str
    c_names: list[str]
    """What the headers may call it. For an inner struct, what comes before the names of its members."""


class Struct(NamedTuple):
    size: int
    members: list[Member]


def compile_c(folder: str, text: str, *flags: str) -> subprocess.CompletedProcess[str]:
    libraries = [f"-include{name}" for name in LIBRARY_HEADERS if Path(folder, name).exists()]
    command = ["cc", "-I", folder, "-w", *libraries, *flags, "-xc", "-"]
    return subprocess.run(command, input=HEADERS + text, capture_output=True, text=True, check=False)


def prototypes(folder: str, *flags: str) -> dict[str, list[str]]:
    """The C type of each parameter of each function."""
    text = compile_c(folder, "", "-E", "-P", *flags).stdout
    found = re.findall(r"(?:CUresult|cudaError_t|cu[a-z]+Status_t|ncclResult_t)\s+(\w+)\s*\(([^;{]*?)\)\s*;", text)
    return {
        name: [re.sub(r"\w+(\[\])?\s*$", lambda name: "*" if name[1] else "", part) for part in parameters.split(",") if part.strip() not in ("", "void")]
        for name, parameters in found
    }


def expand(pattern: str) -> list[str]:
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    return [name for choice in braces[1].split(",") for name in expand(pattern.replace(braces[0], choice, 1))]


def table() -> Iterator[tuple[str, list[str]]]:
    for path in sorted(WIRE.glob("calls/*.calls")):
        for pattern, arguments in re.findall(r"^([\w{},]+)\((.*)\)$", path.read_text(), re.MULTILINE):
            for name in expand(pattern):
                typed = arguments.replace(":Index", ":Long" if name.endswith("_64") else ":Int")
                yield name, [argument for argument in typed.split() if "=" not in argument]


def read_structs() -> dict[str, Struct]:
    structs = {}
    text = (WIRE / "calls/structs.calls").read_text()
    for name, size, body in re.findall(r"^struct (\w+) (\d+)\n((?: .*\n)*)", text, re.MULTILINE):
        members = []
        for line in body.splitlines():
            offset, argument = line.split()[:2]
            own_name = "" if argument.startswith("{") else argument.partition(":")[0].lstrip(">")
            members.append(Member(int(offset), argument, (line.partition(" as ")[2] or own_name).split("|")))
        structs[name] = Struct(int(size), members)
    return structs


def flatten(name: str, structs: dict[str, Struct]) -> Iterator[Member]:
    """The members of a struct, each inner struct followed by its own."""
    for outer in structs[name].members:
        # Without a name, an inner struct is only a run of the outer one's members.
        if any(outer.c_names):
            yield outer
        for inner in flatten(outer.argument[1:-1], structs) if outer.argument.startswith("{") else []:
            c_names = [prefix + c_name for prefix in outer.c_names for c_name in inner.c_names]
            yield Member(outer.offset + inner.offset, inner.argument, c_names)


def struct_of(argument: str, c_type: str, structs: dict[str, Struct]) -> tuple[str, str] | None:
    """The struct that an argument passes, and its type in C."""
    found = re.match(r"(?:[{*]|\w+:\[)(\w+)", argument)
    # A struct of size 0 stands for untyped bytes.
    if not found or found[1] not in structs or not structs[found[1]].size:
        return None
    c_type = " ".join(c_type.split())
    return found[1], c_type if argument.startswith("{") else f"__typeof__(**({c_type} *)0)"


def existing(folder: str, c_type: str, c_names: list[str]) -> set[str]:
    """Those of the names that are members of the type."""
    probes = [f'#line {at + 1} "probe"\n__typeof__((({c_type} *)0)->{name}) *p{at};' for at, name in enumerate(c_names)]
    refused = re.findall(r"^probe:(\d+):", compile_c(folder, "\n".join(probes), "-fsyntax-only").stderr, re.MULTILINE)
    return {name for at, name in enumerate(c_names) if str(at + 1) not in refused}


def layout_conditions(
    folder: str, name: str, c_type: str, narrow: set[str], structs: dict[str, Struct]
) -> Iterator[tuple[str, str]]:
    """What must hold in C if the struct describes this type truly, each with what it is about."""
    yield f"sizeof({c_type}) == {structs[name].size}", f"struct {name}: size"
    members = list(flatten(name, structs))
    present = existing(folder, c_type, [c_name.rstrip(".") for member in members for c_name in member.c_names])
    for offset, argument, c_names in members:
        subject = f"struct {name}: {offset} {argument}"
        found = [c_name.rstrip(".") for c_name in c_names if c_name.rstrip(".") in present]
        if not found and not argument.startswith("{"):
            yield "0", f"{subject}: C has no member {' or '.join(c_names)}"
        for c_name in found:
            member_type = f"__typeof__((({c_type} *)0)->{c_name})"
            yield f"__builtin_offsetof({c_type}, {c_name}) == {offset}", f"{subject}: offset of {c_name}"
            for test in conditions(argument.lstrip(">"), member_type, narrow, structs):
                yield test, f"{subject}: size of {c_name}"
            if not argument.startswith("{") and (element := struct_of(argument, member_type, structs)):
                yield from layout_conditions(folder, *element, narrow, structs)


def conditions(argument: str, c_type: str, narrow: set[str], structs: dict[str, Struct]) -> Iterator[str]:
    """What must hold in C if the table describes this parameter truly."""
    value = f"(*({c_type} *)0)"
    role = argument.partition(":")[2].partition("(")[0]
    width = "<= 4" if role in narrow else "== 8"
    yield f"__builtin_classify_type({value}) != __builtin_classify_type(1.0)"
    if argument.startswith("{"):
        yield f"sizeof {value} == {structs[argument[1:-1]].size}"
    elif argument.startswith("*"):
        yield f"sizeof *{value} >= {structs[argument[1:]].size}"
    elif argument.startswith(">"):
        yield f"sizeof *{value} {width}"
    elif role.startswith("["):
        element = structs.get(role[1:].partition(";")[0])
        yield f"sizeof *{value} == {element.size if element else 8}"
    elif role == "Digest":
        yield f"sizeof {value} == 128"
    elif role == "Output":
        yield f"sizeof {value} == 8 && {int('const' not in c_type)}"
    elif role in ("", "SharedBytes"):
        yield f"sizeof {value} <= 8"
    else:
        yield f"sizeof {value} {width}"


def omissions(folder: str, declared: set[str]) -> Iterator[str]:
    """What the headers have and cutrace does not know."""
    lines = (WIRE / "calls/untraced.txt").read_text().splitlines()
    untraced = [pattern for line in lines if line and not line.startswith("#") for pattern in expand(line)]
    for symbol in sorted(declared - {name for name, _ in table()}):
        name = re.sub(r"(_v\d+)?(_ptsz|_ptds)?$", "", symbol)
        if not name.startswith(("cublas", "cusparse", "nccl", "pnccl")) and not any(fnmatchcase(name, pattern) for pattern in untraced):
            yield f"{symbol} is neither in the table nor in untraced.txt"
    rows = [line.split() for line in (WIRE.parent / "collector/src/event/statuses.txt").read_text().splitlines()]
    named = {(name, code) for code, *names in rows for name in names}
    for status in re.findall(r"\b((?:CUDA_ERROR_|cudaError)\w+)\s*=\s*(\d+)", compile_c(folder, "", "-E", "-P").stdout):
        if status not in named and status[0] != "cudaErrorApiFailureBase":
            yield f"{status[0]} = {status[1]} is not in statuses.txt"
    version = re.findall(r"#define CUDA_VERSION (\d+)", Path(folder, "cuda.h").read_text())[0]
    if f"NEWEST_CUDA: u32 = {version};" not in (WIRE / "src/untraced.rs").read_text():
        yield f"NEWEST_CUDA in untraced.rs is not {version}, the version of these headers"


def main(folder: str) -> int:
    narrow = set(re.findall(r"Self::(\w+)", (WIRE / "src/role.rs").read_text().partition("fn is_narrow")[2]))
    structs = read_structs()
    declared = prototypes(folder) | prototypes(folder, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
    calls = [(name, arguments, declared[name]) for name, arguments in table() if name in declared]
    lines = []
    passed = set()
    for name, arguments, types in calls:
        spare = WORDS_IN_REST if arguments[-1:] == ["..."] else 0
        described = arguments[:-1] if spare else arguments
        lines.append(f'_Static_assert({int(0 <= len(types) - len(described) <= spare)}, "{name}: parameter count");')
        for argument, c_type in zip(described, types, strict=False):
            lines += [f'_Static_assert({test}, "{name}: {argument}");' for test in conditions(argument, c_type, narrow, structs)]
            if struct := struct_of(argument, c_type, structs):
                passed.add(struct)
    for name, c_type in sorted(passed):
        tests = layout_conditions(folder, name, c_type, narrow, structs)
        lines += [f'_Static_assert({test}, "{subject}, in {c_type}");' for test, subject in tests]
    result = compile_c(folder, "\n".join(lines), "-fsyntax-only")
    missing = list(omissions(folder, set(declared)))
    for omission in missing:
        print(f"error: {omission}")
    print(f"{result.stderr}checked {len(calls)} calls and {len(passed)} struct types against CUDA's headers")
    return result.returncode or int(bool(missing) or not calls or not passed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
