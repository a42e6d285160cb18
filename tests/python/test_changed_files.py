"""A model's files are overwritten in place, as by cp, while they are in use."""

import shutil

import numpy as np
import onnx
import pytest
import small_models
from onnx import helper

F32 = {"INFERENCE_PRECISION_HINT": "f32"}
WIDTH = 64


def version(path, factor, external=False):
    """y = factor ** 2 * x, from a large weight and a small one."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["p"]),
        helper.make_node("Mul", ["p", "s"], ["y"]),
    ]
    weights = {"w": factor * np.eye(WIDTH, dtype="f"), "s": np.full(WIDTH, factor, "f")}
    ports = [small_models.port("x", ["n", WIDTH])], [small_models.port("y", ["n", WIDTH])]
    small_models.save(path, nodes, *ports, weights)
    if external:
        onnx.save(
            onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=0
        )
    return path


def factor_of(compiled, rows):
    return set(compiled(np.ones((rows, WIDTH), "f"))[0].flat)


@pytest.fixture(params=["onnx", "external data", "export"])
def files(request, ov, device, tmp_path):
    """The model to read, the file with its weights, and the next version of that file."""
    paths = []
    for factor in (1, 3):
        (folder := tmp_path / str(factor)).mkdir()
        path = version(folder / "m.onnx", factor, request.param == "external data")
        if request.param == "export":
            ov.compile_model(path, device, F32).export_model(path := folder / "m.tonnage")
        paths.append((path, folder / "data" if request.param == "external data" else path))
    return paths[0][0], paths[0][1], paths[1][1]


@pytest.mark.parametrize("change", ["cp", "truncate"])
def test_what_needs_the_old_weights_names_the_file(ov, device, tmp_path, files, change):
    path, weights, update = files
    core = ov.Core()
    model = core.read_model(path)
    compiled = core.compile_model(model, device, F32)
    assert factor_of(compiled, 1) == {1}
    compiled.export_model(saved := tmp_path / "saved")
    shutil.copyfile(update, weights) if change == "cp" else weights.write_bytes(b"")

    for rows in (1, 2, 70):
        assert factor_of(compiled, rows) == {1}
    for read in (
        lambda: core.compile_model(model, device, F32),
        lambda: compiled.export_model(saved),
    ):
        with pytest.raises(ov.TonnageError, match="overwritten") as caught:
            read()
        assert caught.value.path == str(weights)
    assert factor_of(core.import_model(saved, device), 2) == {1}
    if change == "cp":
        assert factor_of(core.compile_model(path, device, F32), 2) == {9}


def test_a_file_that_is_renamed_into_place_disturbs_nothing(ov, device, files):
    path, weights, update = files
    model = ov.Core().read_model(path)
    update.rename(weights)
    assert factor_of(ov.compile_model(model, device, F32), 2) == {1}


def test_the_weights_of_ir(ov, device, tmp_path, example_models):
    for suffix in (".xml", ".bin"):
        shutil.copy(example_models / f"digits_cnn{suffix}", tmp_path / f"m{suffix}")
    model = ov.Core().read_model(tmp_path / "m.xml")
    (tmp_path / "m.bin").write_bytes(b"short")
    with pytest.raises(ov.TonnageError, match=r"m\.bin' was overwritten"):
        ov.compile_model(model, device)


def test_a_network_exports_over_its_own_file_through_a_link(ov, device, tmp_path):
    ov.compile_model(version(tmp_path / "m.onnx", 2), device, F32).export_model(tmp_path / "own")
    (tmp_path / "own").chmod(0o640)
    (tmp_path / "link").symlink_to("own")
    imported = ov.Core().import_model(tmp_path / "link", device)
    for _ in range(2):
        imported.export_model(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "own").stat().st_mode & 0o777 == 0o640
    assert factor_of(ov.Core().import_model(tmp_path / "own", device), 2) == {4}
    assert {path.name for path in tmp_path.iterdir()} == {"m.onnx", "own", "link"}
