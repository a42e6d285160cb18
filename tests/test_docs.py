"""Compiles and runs the examples in the README and the manual. docs/testing.md has the rules."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import decoder_models
import numpy as np
import pytest
import small_models
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(<!-- not run: [^\n]*\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"^((?:\w+=\S+ +)*)(?:\S*bin/)?tonnage (.*?)(?: +#.*)?$", re.M)
INCLUDE = re.compile(r"^#include .*\n", re.M)
PRELUDE = """
#include <iostream>
#include <tonnage/tonnage.hpp>
using Statistics = std::map<std::string, std::uint64_t>;
"""


def examples(page, language):
    blocks = FENCE.findall(page.read_text())
    return "\n".join(code for skipped, kind, code in blocks if kind == language and not skipped)


def pages_with(language):
    return [page for page in PAGES if examples(page, language)]


def for_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pytest.fixture(scope="module")
def on_test_device(cli):
    """Examples name the GPU, as users would. This swaps in the device that is under test."""
    name = cli.json("estimate", ROOT / "examples/models/digits_mlp.onnx")["device"]["name"]
    return lambda code: re.sub(r'(?<=")GPU(?=")|(?<=-d )GPU\b', name, code)


@pytest.fixture
def folder(tmp_path, example_models):
    """The files that examples may name."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name in ("model.xml", "model.bin", "faces.xml", "faces.bin"):
        shutil.copy(example_models / f"digits_cnn{Path(name).suffix}", tmp_path / name)
    small_models.image_classifier(tmp_path / "model.onnx")
    small_models.embedder(tmp_path).rename(tmp_path / "text.onnx")
    decoder_models.write("optimum", tmp_path).rename(tmp_path / "decoder.onnx")
    small_models.denoiser(tmp_path / "unet.onnx")
    np.save(tmp_path / "image.npy", np.ones((1, 3, 200, 240), np.float32))
    np.save(tmp_path / "ids.npy", np.arange(16).reshape(1, 16))
    Image.radial_gradient("L").convert("RGB").save(tmp_path / "cat.png")
    return tmp_path


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"


@pytest.fixture(scope="module")
def cpp_program(build_dir, tmp_path_factory, on_test_device):
    """One program for all pages, since compiling is slow. Its argument chooses the page."""
    includes, branches = PRELUDE, ""
    for page in pages_with("cpp"):
        code = on_test_device(examples(page, "cpp"))
        includes += "".join(INCLUDE.findall(code))
        branches += f'if (page == "{page.name}") {{\n#line 1 "examples of {page.name}"\n'
        branches += INCLUDE.sub("", code) + "}\n"
    source = tmp_path_factory.mktemp("docs") / "examples.cpp"
    main = f"int main(int, char** argv) {{\nconst std::string page = argv[1];\n{branches}}}\n"
    source.write_text(includes + main)
    libraries, program = build_dir / "lib", source.with_suffix("")
    flags = [f"-I{ROOT}/api/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltonnage"]
    call(os.environ.get("CXX", "c++"), "-std=c++20", source, *flags, "-o", program)
    return program


@for_pages(pages_with("cpp"))
def test_cpp_examples(page, cpp_program, folder):
    call(cpp_program, page.name, cwd=folder, timeout=300)


@for_pages(pages_with("python"))
def test_python_examples(page, python, folder, on_test_device):
    python("-c", on_test_device(examples(page, "python")), cwd=folder)


@for_pages(pages_with("sh"))
def test_commands(page, cli, folder, on_test_device):
    script = on_test_device(examples(page, "sh")).replace("\\\n", " ")
    for variables, arguments in COMMAND.findall(script):
        if arguments.startswith("bench "):
            arguments = re.sub(r" -(t|niter) \S+", "", arguments)
            arguments = arguments.replace("bench", "bench -niter 1", 1)
        call("bash", "-o", "pipefail", "-c", f"{variables}'{cli.path}' {arguments}", cwd=folder)
    for name in re.findall(r"\bscripts/[\w.-]+", script):
        assert (ROOT / name).exists(), name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@for_pages(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
