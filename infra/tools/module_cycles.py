"""Fails if the modules of any crate import each other in a cycle. Cargo already forbids cycles between crates."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

COMMENT = re.compile(r"^\s*//.*$", re.MULTILINE)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", re.MULTILINE | re.DOTALL)
USE_DECLARATION = re.compile(r"\buse ([\w:]+?)(?:::\{([^;]*)\})?(?:::\*| as \w+)?;")
INLINE_PATH = re.compile(r"(?<!pub\(in )\b(?:crate|super)(?:::\w+)+")


def list_modules(source_directory: Path) -> dict[Module, Path]:
    """Maps each module path to its file. Test modules are omitted, because they import what they test."""
    modules = {}
    for file in source_directory.rglob("*.rs"):
        parts = file.relative_to(source_directory).with_suffix("").parts
        if not any(part.endswith("tests") for part in parts):
            modules[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = file
    return modules


def list_imported_paths(file: Path) -> Iterator[str]:
    text = INLINE_TESTS.sub("", COMMENT.sub("", file.read_text()))
    for prefix, names in USE_DECLARATION.findall(text):
        yield from (f"{prefix}::{name.strip()}" for name in names.rstrip(", \n").split(","))
    yield from INLINE_PATH.findall(USE_DECLARATION.sub("", text))


def resolve_path(path: str, importer: Module, modules: dict[Module, Path]) -> Module:
    """Returns the innermost module on `path`, which for an external crate's path is `importer`."""
    module = importer
    for segment in path.split("::"):
        if segment == "crate":
            module = ()
        elif segment == "super":
            module = module[:-1]
        elif (*module, segment) in modules:
            module = (*module, segment)
        elif segment != "self":
            break
    return module


def find_cycle(source_directory: Path) -> list[Module]:
    """Also finds a cycle between directories whose files have none."""
    modules = list_modules(source_directory)
    graph: TopologicalSorter[Module] = TopologicalSorter()
    for importer, file in modules.items():
        for path in list_imported_paths(file):
            imported = resolve_path(path, importer, modules)
            if imported != importer:
                graph.add(importer, imported)
            for depth, (own_name, other_name) in enumerate(zip(importer, imported, strict=False), start=1):
                if own_name != other_name:
                    graph.add(importer[:depth], imported[:depth])
                    break
    try:
        graph.prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> int:
    exit_code = 0
    for source_directory in sorted(Path().glob("*/*/src")):
        if cycle := find_cycle(source_directory):
            print(f"{source_directory}: {' -> '.join('::'.join(('crate', *module)) for module in cycle)}")
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
