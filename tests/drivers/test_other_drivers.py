"""Drivers that differ from the one present, played by impostor.cpp and mock_nvml.cpp on the CPU."""

import json
import os
import struct
import subprocess
import uuid
from pathlib import Path

import numpy as np
import onnx
import pytest
from gpu_models import Model, assert_close, kernels_of
from onnx_builders import Weight, one_op, slow

GIB = 1 << 30
PROFILES = Path(__file__).with_name("profiles")
ROUND_TO_NEAREST, INF_AND_NAN, FMA, EXACT_DIVISION = 1 << 2, 1 << 1, 1 << 5, 1 << 7
NVIDIAS_EXTENSIONS = "cl_nv_compiler_options cl_nv_device_attribute_query"
# The key of each query, and the format of its answer.
QUERIES = {
    "single_fp_config": (0x101B, "Q"),
    "global_memory": (0x101F, "Q"),
    "local_memory": (0x1023, "Q"),
    "vendor": (0x102C, "64s"),
    "version": (0x102F, "64s"),
    "extensions": (0x1030, "256s"),
    "unified_memory": (0x1035, "I"),
    "uuid": (0x106A, "16s"),
    "major": (0x4000, "I"),
    "minor": (0x4001, "I"),
    "amd_free_kibibytes": (0x4039, "2Q"),
    "pci_address": (0x410F, "4I"),
}


def answers(**values):
    """The impostor's variables for a device that answers so."""
    variables = {}
    for name, value in values.items():
        key, form = QUERIES[name]
        fields = value if isinstance(value, tuple) else (value,)
        packed = struct.pack(form, *(f.encode() if isinstance(f, str) else f for f in fields))
        variables[f"IMPOSTOR_ANSWER_{key:x}"] = packed.hex()
    return variables


@pytest.fixture
def impersonate(cli, build_dir, monkeypatch):
    """Makes the commands that follow see the CPU, as a GPU or not, through the impostor."""
    if not any(
        not device["is_gpu"] for device in json.loads(cli("devices", "--json").stdout)["devices"]
    ):
        pytest.skip("needs a CPU device")
    libraries = [build_dir / "lib" / f"lib{name}.so" for name in ("impostor", "opencl_watch")]
    preload = " ".join([os.environ.get("LD_PRELOAD", ""), *map(str, libraries)])

    def impersonate(variables, as_gpu=True):
        variables = (
            variables | {"LD_PRELOAD": preload} | ({"OPENCL_WATCH_AS_GPU": "1"} if as_gpu else {})
        )
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(cli, "device", "GPU" if as_gpu else "CPU")

    return impersonate


@pytest.fixture
def usage(python):
    """GPU_DEVICE_MEMORY_USAGE, in a process that holds so many bytes on the device."""

    def usage(held=0):
        script = f"""
import json, numpy as np, tonnage
core = tonnage.Core()
tensor = core.create_device_tensor("GPU", np.uint8, [{held}])
print(json.dumps(core.get_property("GPU", "GPU_DEVICE_MEMORY_USAGE")))
"""
        return json.loads(python("-c", script))

    return usage


def divide(cli, folder, a, b):
    onnx.save(one_op("Div", a, b)[0], folder / "model.onnx")
    # The cache of programs cannot tell a rough build from another.
    return cli.run(folder / "model.onnx", {"in0": a, "in1": b}, CACHE_DIR="")[0]


@pytest.mark.parametrize("ability", [EXACT_DIVISION, 0], ids=["on_request", "never"])
def test_division_is_exact_where_the_driver_is_not(cli, impersonate, tmp_path, ability):
    floats = ROUND_TO_NEAREST | INF_AND_NAN | FMA | ability
    impersonate(answers(single_fp_config=floats) | {"IMPOSTOR_ROUGH": 1}, as_gpu=False)
    random = np.random.default_rng(0)
    whole, by = np.meshgrid(np.arange(1, 129), np.arange(1, 257))
    wide = random.standard_normal((2, 1 << 15)) * 10 ** random.uniform(-12, 12, (2, 1 << 15))
    a = np.concatenate([(whole * by).ravel(), wide[0]]).astype(np.float32)
    b = np.concatenate([by.ravel(), wide[1]]).astype(np.float32)
    quotients = divide(cli, tmp_path, a, b)
    np.testing.assert_array_equal(quotients, a / b)


def test_corrected_division_keeps_zeros_infinities_and_extremes(cli, impersonate, tmp_path):
    impersonate(answers(single_fp_config=ROUND_TO_NEAREST | INF_AND_NAN | FMA), as_gpu=False)
    edges = np.float32([0, -0.0, 1, -3, np.inf, -np.inf, np.nan, 3e38, -2e38, 2e-38, 1e-30, 1e-44])
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    quotients = divide(cli, tmp_path, a, b)
    with np.errstate(all="ignore"):
        expected = a / b
    np.testing.assert_array_equal(quotients, expected)
    np.testing.assert_array_equal(*(np.signbit(q[expected == 0]) for q in (quotients, expected)))


def softmax(tmp_path, shape=(5, 96)):
    model = Model()
    model.outputs.append(model.op("Softmax", model.input(shape)))
    return model.save(tmp_path / "softmax.onnx")


@pytest.mark.parametrize("extensions", ["", "cl_nv_device_attribute_query"], ids=["mesa", "pocl"])
def test_the_name_nvidia_brings_no_ptx(cli, impersonate, tmp_path, extensions):
    impersonate(answers(vendor="NVIDIA", extensions=extensions, major=9, minor=0))
    model = softmax(tmp_path)
    assert_close(cli.run(model.path, model.inputs), model.expected(), 1e-5)


def test_nvidias_own_compiler_gets_ptx(cli, impersonate, tmp_path):
    impersonate(answers(vendor="NVIDIA", extensions=NVIDIAS_EXTENSIONS, major=8, minor=6))
    cli.json("estimate", softmax(tmp_path).path, "--dump", tmp_path / "dump")
    [source] = tmp_path.glob("dump/*/kernels/*.cl")
    assert "#define NVIDIA 1" in source.read_text()


def test_a_build_that_a_signal_spoils_is_made_again(cli, impersonate, tmp_path):
    impersonate({"IMPOSTOR_SIGNALLED": 1})
    model = softmax(tmp_path)
    assert_close(cli.run(model.path, model.inputs, CACHE_DIR=""), model.expected(), 1e-5)


@pytest.mark.parametrize(("version", "is_used"), [("PoCL HSTR: cpu", False), ("NEO", True)])
def test_pocls_unified_shared_memory_is_left_alone(cli, impersonate, version, is_used):
    abilities = {f"IMPOSTOR_ANSWER_419{kind}": struct.pack("Q", 1).hex() for kind in range(3)}
    names = answers(version=f"OpenCL 3.0 {version}", extensions="cl_intel_unified_shared_memory")
    impersonate(abilities | names)
    assert cli.json("devices")["devices"][0]["has_usm"] == is_used


OURS, OTHER = (f"MIG-{uuid.UUID(int=n)}" for n in (0xAB << 120 | 1, 2))
CARD = (80, 71, 0, "GPU-0")


@pytest.mark.parametrize(
    ("size", "nvml", "expected"),
    [
        (79, [CARD], (80, 71)),
        (10, [CARD, (10, 3, 0, OTHER), (10, 8, 0, OURS)], (10, 8)),
        (10, [CARD, (10, 3, 0, OTHER), (10, 8, 1, OTHER)], (10, 8)),
        (10, [CARD, (20, 3, 0, OTHER), (10, 8, 0, OTHER)], (10, 8)),
        (10, [(0, 0, 0, "GPU-0"), (10, 8, 0, OURS)], (10, 8)),
        (10, [CARD, (10, 3, 0, OTHER), (10, 8, 0, OTHER)], (10, None)),
        (10, [CARD], (10, None)),
    ],
    ids=["card", "by_uuid", "by_process", "by_size", "card_withheld", "unclear", "no_slices"],
)
def test_a_mig_slice_reports_itself(impersonate, usage, build_dir, size, nvml, expected):
    """Sizes are in GiB: NVML's rows are (total, free, this process's, UUID), the card's first."""
    device = answers(vendor="NVIDIA", global_memory=size * GIB, pci_address=(0, 0x3B, 0, 0))
    rows = (f"{total * GIB} {free * GIB} {own * GIB} {name}" for total, free, own, name in nvml)
    mock = {"MOCK_NVML": "\n".join(rows), "LD_LIBRARY_PATH": build_dir / "tests" / "drivers"}
    impersonate(device | answers(uuid=uuid.UUID(OURS[4:]).bytes) | mock)
    figures = usage()
    assert (figures["total"], figures.get("free")) == tuple(n and n * GIB for n in expected)


def host_bytes(field):
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


@pytest.mark.parametrize("vendor", ["Intel", "Advanced Micro Devices"])
def test_an_integrated_gpu_has_only_what_the_host_has_left(
    cli, impersonate, usage, example_models, vendor
):
    total = host_bytes("MemTotal")
    device = answers(vendor=vendor, unified_memory=1, global_memory=total)
    impersonate(device | answers(amd_free_kibibytes=(total >> 10, total >> 10)))
    held = np.ones(GIB // 4, np.uint8)
    estimate = cli.json("estimate", example_models / "digits_mlp.onnx")["device"]
    assert 0 < estimate["available_bytes"] < total - held.nbytes
    assert 0 < usage()["free"] < total - held.nbytes


def test_an_integrated_gpu_has_no_more_than_its_driver_allows(impersonate, usage):
    impersonate(answers(unified_memory=1, global_memory=4 << 20))
    figures = usage(held=1 << 20)
    assert (figures["total"], figures["free"]) == (4 << 20, 3 << 20)


@pytest.mark.parametrize("unified_memory", [0, 1])
def test_a_full_device_evicts_with_no_budget_set(cli, impersonate, tmp_path, unified_memory):
    table = Weight(np.ones((8192, 1024), np.float32))  # 32 MiB
    onnx.save(one_op("Gather", table, np.zeros(1, np.int64))[0], tmp_path / "table.onnx")
    # This driver would accept every allocation.
    impersonate(answers(unified_memory=unified_memory, global_memory=112 << 20))
    report = cli.json("memory", *[tmp_path / "table.onnx"] * 4, "-c", "RESIDENCY=ON_DEMAND")
    assert [network["residency"]["resident"] for network in report["networks"]] == [0, 0, 1, 1]


def tiled_kernels(tmp_path):
    model = Model()
    model.product(70, 96, 40)
    model.attention(1, 2, 37, 70, 24)
    model.convolution((1, 8, 9, 9), 8, (3, 3), group=8)
    model.outputs.append(model.op("ReduceMax", model.input((70, 96)), axes=[0]))
    return model.save(tmp_path / "tiled.onnx")


@pytest.mark.parametrize("build", [softmax, slow(tiled_kernels)])
def test_kernels_run_in_the_work_groups_that_the_driver_allows(cli, impersonate, tmp_path, build):
    model = build(tmp_path)
    impersonate({"IMPOSTOR_LIMIT": 96})
    assert_close(cli.run(model.path, model.inputs), model.expected(), 1e-5)

    flags = "-c", "INFERENCE_PRECISION_HINT=f32"
    estimated, loaded = (cli.json(verb, model.path, *flags) for verb in ("estimate", "memory"))
    assert loaded["device"]["peak_bytes"] == estimated["device"]["peak_bytes"]
    [warning] = loaded["networks"][0]["plan"]["warnings"]
    assert "work-groups of 64" in warning


def test_a_kernel_that_is_built_after_the_load_is_limited_too(impersonate, python, tmp_path):
    model = softmax(tmp_path)
    dynamic = onnx.load(model.path)
    dynamic.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    onnx.save(dynamic, model.path)
    impersonate({"IMPOSTOR_LIMIT": "64 softmax"})
    script = f"""
import numpy as np, tonnage
network = tonnage.Core().compile_model({str(model.path)!r}, "GPU")
for length in (96, 2000):
    x = np.linspace(0, 9, 5 * length, dtype=np.float32).reshape(5, length)
    np.testing.assert_allclose(network(x)[0], np.exp(x) / np.exp(x).sum(1)[:, None], rtol=1e-4)
print(network.get_memory_plan().warnings)
"""
    assert "work-groups of 64" in python("-c", script)


def test_tuning_past_a_kernels_limit_is_refused(cli, impersonate, tmp_path):
    impersonate({"IMPOSTOR_LIMIT": 64})
    flags = "-d", "GPU", "-c", "TUNING=softmax.group=128"
    refusal = cli("memory", softmax(tmp_path).path, *flags, status=2).stderr
    assert "softmax.group is 128" in refusal
    assert "1 to 64" in refusal


def test_a_driver_may_keep_its_own_copy_of_host_memory(impersonate, build_dir, root):
    """Weights, each kind of input and output, state, and the values that end a stage."""
    impersonate({"IMPOSTOR_COPIES": 1, "TONNAGE_TEST_DEVICE": "CPU"}, as_gpu=False)
    tests = "Request.Tensors*:Request.AnOutput*:Budget.AdaptRuns*:Budget.AdaptStreams*:"
    tests += "Shapes.EachRequest*:Shapes.ASizeThat*"
    command = [build_dir / "bin" / "execution_tests", f"--gtest_filter={tests}"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("[       OK ]") >= 6


@pytest.mark.parametrize("profile", sorted(PROFILES.iterdir()), ids=lambda path: path.stem)
@pytest.mark.parametrize("kibibytes", [32, 48, 64])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_no_head_is_too_large_for_local_memory(cli, tmp_path, profile, kibibytes, precision):
    saved = json.loads(profile.read_text())
    saved["devices"][0]["local_memory"] = kibibytes << 10
    (tmp_path / "profile.json").write_text(json.dumps(saved))
    model, sizes = Model(), range(64, 257, 8)
    for size in sizes:
        model.attention(1, 2, 40, 40, size)
    flags = ["--profile", tmp_path / "profile.json", "-c", f"INFERENCE_PRECISION_HINT={precision}"]
    done = cli("estimate", model.save(tmp_path / "heads.onnx").path, "--layers", "--json", *flags)
    kernels = [name.split("@")[0] for name in kernels_of(json.loads(done.stdout))]
    assert kernels.count("attention_tiled") + kernels.count("attention_mma") == len(sizes)


@pytest.mark.parametrize("size", [slow(256), 140])
def test_heads_that_pass_through_local_memory_in_parts(cli, impersonate, tmp_path, size):
    model = Model()
    band = np.where(abs(np.arange(70) - np.arange(37)[:, None]) < 30, 0, -np.inf)
    model.attention(2, 2, 37, 70, size, mask=band.astype(np.float32))
    model.save(tmp_path / "heads.onnx")
    impersonate(answers(local_memory=32 << 10))
    assert kernels_of(cli.json("estimate", model.path, "--layers"))[0].startswith("attention_tiled")
    assert_close(cli.run(model.path, model.inputs), model.expected(), 1e-5)
