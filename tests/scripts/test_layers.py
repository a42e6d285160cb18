"""The lint's check of include direction, on a copy of the sources."""

import shutil
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def tree(root, tmp_path_factory):
    copy = tmp_path_factory.mktemp("tree")
    for folder in ("api", "runtime", "plugin", "tools"):
        shutil.copytree(root / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    return copy


def check(root, tree):
    command = [sys.executable, root / "scripts" / "layers.py", tree]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_sources_pass(root, tree):
    done = check(root, tree)
    assert (done.returncode, done.stdout) == (0, "")


PLANTED = {
    "api/src/base/upward.cpp": '"graph/ops.hpp"',
    "api/src/graph/upward_by_a_public_header.cpp": "<tonnage/core.hpp>",
    "plugin/src/passes/upward.cpp": '"lowering/lowering.hpp"',
    "plugin/src/lowering/upward_by_a_relative_path.hpp": '"../plan/compile.hpp"',
    "plugin/src/execution/a_format.cpp": '"formats/format.hpp"',
    "runtime/src/memory/a_graph.cpp": '"graph/graph.hpp"',
    "runtime/src/memory/the_driver.cpp": "<CL/cl.h>",
    "api/include/tonnage/a_private_header.hpp": '"base/text.hpp"',
    "tools/tonnage/a_private_header.cpp": '"base/text.hpp"',
}


def test_each_planted_include_is_named_with_its_line(root, tree):
    for name, include in PLANTED.items():
        (tree / name).write_text(f"#include <string>\n#include {include}\n")
    done = check(root, tree)
    for name in PLANTED:
        (tree / name).unlink()
    assert done.returncode == 1
    places = [line.partition(": ")[0] for line in done.stdout.splitlines()]
    assert places == sorted(f"{name}:2" for name in PLANTED)
