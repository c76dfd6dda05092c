"""Checks the layout that docs/architecture.md describes, and that every declared dependency is used."""

import json
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FLOW = {"dispatcher", "evaluator", "order-gateway", "ledger"}
SHARED = {"platform", "runner", "proto", "api/types", "core"}

# For each folder, those whose crates it may use. A new folder at the top needs a line here.
MAY_USE: dict[str, set[str]] = {
    ".": {"web", "operate", "research", "api"} | FLOW | SHARED,
    "web": {"operate/cutover", "operate/upkeep", "operate/verify", "research/report"} | FLOW | SHARED,
    "operate": {"operate", "research", "api"} | FLOW | SHARED,
    **dict.fromkeys(FLOW, SHARED),
    "research": {"research", "core"},
    "runner": {"platform", "proto", "core"},
    "platform": {"proto", "api/types", "core/trading"},
    "proto": {"core/trading"},
    "api": {"api/types", "core/trading", "core/figures"},
    "core": {"core/trading"},
}

# An INSERT or an UPDATE goes on after its table. One that ends there is only a pattern, as in the drill's traps.
WRITE = re.compile(r"\b(?:(?:INSERT INTO|UPDATE)(?= \w+\s)|DELETE FROM|MERGE INTO|TRUNCATE|COPY) (qd_\w+)")


@dataclass(frozen=True)
class Crate:
    folder: Path
    uses: list[Path]
    dependencies: set[str]
    for_tests: set[str]


def read_crates() -> list[Crate]:
    command = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
    metadata = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    root = Path(metadata["workspace_root"])
    return [
        Crate(
            folder=Path(package["manifest_path"]).parent.relative_to(root),
            uses=[Path(one["path"]).relative_to(root) for one in package["dependencies"] if "path" in one],
            dependencies={one["name"] for one in package["dependencies"]},
            for_tests={one["name"] for one in package["dependencies"] if one["kind"] == "dev"},
        )
        for package in metadata["packages"]
    ]


def source(folder: Path) -> str:
    return "".join(path.read_text() for path in folder.rglob("*.rs"))


def wrong_ways(crates: list[Crate]) -> Iterator[str]:
    for crate in crates:
        allowed = MAY_USE.get(str(crate.folder).split("/")[0], set())
        for used in crate.uses:
            if not any(used.is_relative_to(folder) for folder in allowed):
                yield f"{crate.folder} may not depend on {used}"


def shared_tables(crates: list[Crate]) -> Iterator[str]:
    writers: defaultdict[str, set[str]] = defaultdict(set)
    for crate in crates:
        for table in WRITE.findall(source(crate.folder / "src")):
            writers[table].add(str(crate.folder))
    for table, folders in writers.items():
        if len(folders) > 1:
            yield f"{table} is written by {' and '.join(sorted(folders))}; call a function of its own crate"


def unused(crates: list[Crate]) -> Iterator[str]:
    """Those that rustc's `unused_crate_dependencies` cannot see."""
    offered = tomllib.loads(Path("Cargo.toml").read_text())["workspace"]["dependencies"]
    for name in sorted(offered.keys() - {name for crate in crates for name in crate.dependencies}):
        yield f"no crate uses {name} of [workspace.dependencies]"
    tests = source(Path("tests/system"))
    for name in sorted(next(crate.for_tests for crate in crates if crate.folder == Path())):
        if f"{name.replace('-', '_')}::" not in tests:
            yield f"no system test uses {name} of [dev-dependencies]"


def main() -> None:
    crates = read_crates()
    faults = [*wrong_ways(crates), *shared_tables(crates), *unused(crates)]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
