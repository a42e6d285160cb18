"""Runs clang-tidy on many files in a fraction of the usual time.

Nearly all of that time goes to the standard headers, so files with the same compiler flags are
checked together, as one translation unit. Files that define the same private name are kept apart.
If a group still does not compile as one, it is halved.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GROUP_SIZE = 24
KEPT_FLAGS = ("-I", "-D", "-std=", "-isystem")
ANONYMOUS_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.M | re.S)
# clang-format starts each declaration of a namespace in the first column.
DECLARED_NAME = re.compile(
    r"^(?!TEST|INSTANTIATE|template)\w[^(={\n]*?(\w+)(?:\(|\[| =| ?\{| :)", re.M
)


@dataclass
class Group:
    flags: tuple[str, ...]
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def read_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags[Path(entry["file"]).resolve()] = tuple(w for w in words if w.startswith(KEPT_FLAGS))
    return flags


def private_names(file: Path) -> set[str]:
    text = file.read_text()
    names = set(DECLARED_NAME.findall("\n".join(ANONYMOUS_NAMESPACE.findall(text))))
    return names | ({"main"} if "int main(" in text else set())


def make_groups(files: dict[Path, tuple[str, ...]]) -> list[Group]:
    by_flags: dict[tuple[str, ...], list[Group]] = defaultdict(list)
    for file, flags in sorted(files.items()):
        names = private_names(file)
        open_groups = (g for g in by_flags[flags] if len(g.files) < GROUP_SIZE)
        group = next((g for g in open_groups if not g.names & names), None)
        if group is None:
            group = Group(flags)
            by_flags[flags].append(group)
        group.files.append(file)
        group.names |= names
    return [group for groups in by_flags.values() for group in groups]


def check(program: str, files: list[Path], flags: tuple[str, ...]) -> str:
    """Returns the findings, if any."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"\n' for file in files)
        unit.flush()
        options = [f"--config-file={ROOT}/.clang-tidy", f"--header-filter=^{re.escape(str(ROOT))}/"]
        done = subprocess.run(
            [program, "--quiet", *options, unit.name, "--", "-w", *flags],
            capture_output=True,
            text=True,
        )
    if "[clang-diagnostic-error]" in done.stdout and len(files) > 1:
        half = len(files) // 2
        return check(program, files[:half], flags) + check(program, files[half:], flags)
    return "" if done.returncode == 0 else done.stdout or done.stderr or f"{program} crashed\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("files", type=Path, nargs="+", help="headers are checked where included")
    arguments = parser.parse_args()

    flags = read_flags(arguments.build)
    sources = [file.resolve() for file in arguments.files if file.suffix == ".cpp"]
    # Files that only other builds compile, such as fuzzers, are checked as if they were the API's.
    fallback = next(flags[file] for file in sorted(flags) if file.is_relative_to(ROOT / "api/src"))
    groups = make_groups({file: flags.get(file, fallback) for file in sources})
    groups.sort(key=lambda group: -len(group.files))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(lambda g: check(arguments.program, g.files, g.flags), groups))
    print(f"{findings}clang-tidy checked {len(sources)} files in {len(groups)} groups")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
