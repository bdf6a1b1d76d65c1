"""Fails if the modules of a Rust crate import each other in a circle, or import what layers.toml does not allow.

Usage: check_imports.py [--layers FILE] [ROOT...], where each ROOT is a crate's lib.rs or main.rs. The default is every
crate here. FILE names each crate by its ROOT's folder, from the current one.

Within each folder, the files, the subfolders and the folder's own mod.rs must depend one way. A path counts as a use of
the deepest module that it names, in a `use` or anywhere else. Code for every system counts, and test modules do not.
"""

import argparse
import graphlib
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

Module = tuple[str, ...]

REPOSITORY = Path(__file__).resolve().parents[2]
CRATES = ["wire/src/lib.rs", "wire/build/main.rs", "shim/src/lib.rs", "collector/src/lib.rs"]
TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'
      | (?P<code> :: | \w+ | \S )""",
    re.VERBOSE | re.DOTALL,
)
TEST_ONLY = ["#", "[", "cfg", "(", "test", ")", "]"]


def without_tests(tokens: list[str]) -> Iterator[str]:
    """Leaves out each item that follows `#[cfg(test)]`."""
    at = 0
    while at < len(tokens):
        if tokens[at : at + len(TEST_ONLY)] != TEST_ONLY:
            yield tokens[at]
        else:
            depth = 0
            while depth > 0 or tokens[at] not in ";}":
                at += 1
                depth += (tokens[at] in "([{") - (tokens[at] in ")]}")
        at += 1


def read_crate(file: Path, module: Module = ()) -> dict[Module, list[str]]:
    """The tokens of a file, and of every module below it."""
    tokens = list(without_tests([found["code"] for found in TOKEN.finditer(file.read_text()) if found["code"]]))
    modules = {module: tokens}
    folder = file.parent if not module or file.name == "mod.rs" else file.with_suffix("")
    for keyword, name, end in zip(tokens, tokens[1:], tokens[2:]):
        if (keyword, end) == ("mod", ";"):
            flat = folder / f"{name}.rs"
            modules |= read_crate(flat if flat.exists() else folder / name / "mod.rs", (*module, name))
    return modules


def paths(tokens: list[str]) -> Iterator[list[str]]:
    """Every path that has a `::`, or follows `use`, with groups such as `a::{b, c::d}` spelled out."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""]):
        if token == "{":
            prefixes.append(path if before == "::" else [])
        elif token == "}":
            prefixes.pop()
        elif token.isidentifier() or token == "*":
            path = [*(path if before == "::" else prefixes[-1]), token]
            if after != "::" and before != "as" and (len(path) > 1 or before == "use"):
                yield path
        elif token != "::":
            path = []


def resolve(path: list[str], origin: Module, modules: dict[Module, list[str]]) -> Module:
    """The deepest module that `path` names. That is `origin` itself for another crate's path."""
    module = origin
    for name in path:
        if name == "crate":
            module = ()
        elif name == "super":
            module = module[:-1]
        elif (*module, name) in modules:
            module = (*module, name)
        elif name != "self":
            break
    return module


def circles(root: Path) -> Iterator[str]:
    """One circle of each folder that has any, with a path that makes each step of it."""
    modules = read_crate(root)
    # For each folder: what each of its members uses, and an example. The member "" is the folder's own file.
    folders: dict[Module, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for origin, tokens in modules.items():
        for path in paths(tokens):
            target = resolve(path, origin, modules)
            if target != origin:
                depth = next(at for at, (own, other) in enumerate(zip([*origin, ""], [*target, ""])) if own != other)
                user, used = [*origin, ""][depth], [*target, ""][depth]
                example = f"{'::'.join(['crate', *origin])} uses {'::'.join(path)}"
                folders[origin[:depth]][user].setdefault(used, example)
    for folder, uses in folders.items():
        try:
            graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError as error:
            members = error.args[1][::-1]
            steps = [uses[user][used] for user, used in pairwise(members)]
            yield "\n  ".join([f"import circle in {root.parent.joinpath(*folder)}:", *steps])


def trespasses(root: Path, layers: dict[str, dict[str, list[str]]], groups: dict[str, list[str]]) -> Iterator[str]:
    """The imports that `layers` does not allow, and the folders that it leaves out."""

    def is_within(path: Module, name: str) -> bool:
        return f"{'::'.join(path)}::".startswith(f"{name}::")

    modules = read_crate(root)
    for name in sorted({module[0] for module in modules if module} - layers.keys()):
        yield f"{root.parent / name} needs an entry among the layers"
    for name, layer in layers.items():
        never = [path for entry in layer.get("never", []) for path in groups.get(entry, [entry])]
        for origin in (module for module in modules if is_within(module, name)):
            for path in paths(modules[origin]):
                target = resolve(path, origin, modules)
                is_allowed = any(is_within(target, other) for other in [name, *layer["uses"]])
                if not is_allowed or any(is_within(tuple(path), banned) for banned in never):
                    yield f"{'::'.join(['crate', *origin])} uses {'::'.join(path)}, which {name} must never know"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=Path, default=Path(__file__).with_name("layers.toml"))
    parser.add_argument("roots", nargs="*", type=Path)
    arguments = parser.parse_args()
    base = Path() if arguments.roots else REPOSITORY
    roots: list[Path] = arguments.roots or [Path(crate) for crate in CRATES]
    layers: dict[str, Any] = tomllib.loads(arguments.layers.read_text())
    found = [circle for root in roots for circle in circles(base / root)]
    for root in (root for root in roots if str(root.parent) in layers):
        found += trespasses(base / root, layers[str(root.parent)], layers.get("groups", {}))
    print(*found or [f"no import circle and no forbidden import in {len(roots)} crates"], sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
