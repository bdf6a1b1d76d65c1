"""Checks the table of calls against CUDA's own headers: a wrong line there would corrupt a program's arguments.

Usage: check_table.py INCLUDE_FOLDER. Calls that those headers do not declare, such as other versions', are not checked.
The libraries' calls are checked if the folder has their headers, as a full toolkit's does.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

WIRE = Path(__file__).resolve().parents[2] / "wire"
HEADERS = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n"
LIBRARY_HEADERS = ["cublas_v2.h", "cublasLt.h", "cusparse.h"]
WORDS_IN_REST = 4


def compile_c(folder: str, text: str, *flags: str) -> subprocess.CompletedProcess[str]:
    libraries = [f"-include{name}" for name in LIBRARY_HEADERS if Path(folder, name).exists()]
    command = ["cc", "-I", folder, "-w", *libraries, *flags, "-xc", "-"]
    return subprocess.run(command, input=HEADERS + text, capture_output=True, text=True, check=False)


def prototypes(folder: str) -> dict[str, list[str]]:
    """The C type of each parameter of each function."""
    found = re.findall(r"(?:CUresult|cudaError_t|cu[a-z]+Status_t)\s+(\w+)\s*\(([^;{]*?)\)\s*;", compile_c(folder, "", "-E", "-P").stdout)
    return {
        name: [re.sub(r"\w+(\[\])?\s*$", lambda name: "*" if name[1] else "", part) for part in parameters.split(",") if part.strip() != "void"]
        for name, parameters in found
    }


def expand(pattern: str) -> list[str]:
    braces = re.search(r"\{(.*?)\}", pattern)
    if not braces:
        return [pattern]
    return [name for choice in braces[1].split(",") for name in expand(pattern.replace(braces[0], choice, 1))]


def table() -> Iterator[tuple[str, list[str]]]:
    for path in sorted(WIRE.glob("calls/*.calls")):
        for pattern, arguments in re.findall(r"^([\w{},]+)\((.*)\)$", path.read_text(), re.MULTILINE):
            for name in expand(pattern):
                typed = arguments.replace(":Index", ":Long" if name.endswith("_64") else ":Int")
                yield name, [argument for argument in typed.split() if "=" not in argument]


def conditions(argument: str, c_type: str, narrow: set[str], sizes: dict[str, str]) -> Iterator[str]:
    """What must hold in C if the table describes this parameter truly."""
    value = f"(*({c_type} *)0)"
    role = argument.partition(":")[2].partition("(")[0]
    width = "<= 4" if role in narrow else "== 8"
    yield f"__builtin_classify_type({value}) != __builtin_classify_type(1.0)"
    if argument.startswith("{"):
        yield f"sizeof {value} == {sizes[argument[1:-1]]}"
    elif argument.startswith("*"):
        yield f"sizeof *{value} >= {sizes[argument[1:]]}"
    elif argument.startswith(">"):
        yield f"sizeof *{value} {width}"
    elif role.startswith("["):
        yield f"sizeof *{value} == {sizes.get(role[1:].partition(';')[0], '8')}"
    elif role in ("", "SharedBytes"):
        yield f"sizeof {value} <= 8"
    else:
        yield f"sizeof {value} {width}"


def main(folder: str) -> int:
    narrow = set(re.findall(r"Self::(\w+)", (WIRE / "src/role.rs").read_text().partition("fn is_narrow")[2]))
    sizes = dict(re.findall(r"^struct (\w+) (\d+)", (WIRE / "calls/structs.calls").read_text(), re.MULTILINE))
    declared = prototypes(folder)
    calls = [(name, arguments, declared[name]) for name, arguments in table() if name in declared]
    lines = []
    for name, arguments, types in calls:
        spare = WORDS_IN_REST if arguments[-1:] == ["..."] else 0
        described = arguments[:-1] if spare else arguments
        lines.append(f'_Static_assert({int(0 <= len(types) - len(described) <= spare)}, "{name}: parameter count");')
        for argument, c_type in zip(described, types, strict=False):
            lines += [f'_Static_assert({test}, "{name}: {argument}");' for test in conditions(argument, c_type, narrow, sizes)]
    result = compile_c(folder, "\n".join(lines), "-fsyntax-only")
    print(f"{result.stderr}checked {len(calls)} calls against CUDA's headers")
    return result.returncode or int(not calls)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
