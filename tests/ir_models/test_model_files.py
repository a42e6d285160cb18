"""Model files as people have them, files taken for models by mistake, and hostile ones."""

import gzip
import io
import pickle
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
from case_runner import Invalid, Unsupported
from ir_text import chain, const, graph, layer, net, parameter, result, with_weight, write
from onnx_builders import normal, one_op

X = normal(2, 3)
WEIGHT = normal(2, 3, seed=1)
TEXT = with_weight(const(1, "2,3", 24))
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def assert_subtracts(runner, path):
    np.testing.assert_array_equal(runner.run(path, [X])[0], X - WEIGHT)


@pytest.mark.parametrize(
    "contents",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        b"\n\n<!-- A licence. -->\n" + TEXT.split("\n", 1)[1].encode(),
        TEXT.replace('"', "'").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "comment and no declaration", "single quotes"],
)
def test_xml_as_editors_save_it(runner, tmp_path, contents):
    write(tmp_path / "m.xml", "", WEIGHT).write_bytes(contents)
    assert_subtracts(runner, tmp_path / "m.xml")


@pytest.mark.parametrize(
    ("xml", "weights"),
    [("M.XML", "M.BIN"), ("M.XML", "M.bin"), ("été 1/mo dèle.v2.xml", "été 1/mo dèle.v2.bin")],
)
def test_names_in_upper_case_and_with_spaces_and_accents(runner, tmp_path, xml, weights):
    (tmp_path / xml).parent.mkdir(exist_ok=True)
    (tmp_path / weights).write_bytes(WEIGHT.tobytes())
    assert_subtracts(runner, write(tmp_path / xml, TEXT))


@pytest.mark.parametrize("name", ["M.ONNX", "download", "m.onnx?download=true"])
def test_onnx_is_known_by_its_contents(runner, tmp_path, name):
    (tmp_path / name).write_bytes(one_op("Sub", X, WEIGHT)[0].SerializeToString())
    np.testing.assert_array_equal(runner.run(tmp_path / name, [X, WEIGHT])[0], X - WEIGHT)


def test_ir_in_a_symlinked_hugging_face_cache(runner, tmp_path):
    write(tmp_path / "1f", TEXT)
    (tmp_path / "2e").write_bytes(WEIGHT.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.xml").symlink_to("../1f")
    (tmp_path / "snapshot/model.bin").symlink_to("../2e")
    assert_subtracts(runner, tmp_path / "snapshot/model.xml")


def test_numbers_do_not_follow_a_locale_with_decimal_commas(python, device, tmp_path, monkeypatch):
    (tmp_path / "numbers").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    if not shutil.which("localedef"):
        pytest.skip("localedef is not installed")
    # It warns of the categories that are left out, and writes the rest.
    command = ["localedef", "-c", "-i", tmp_path / "numbers", tmp_path / "commas"]
    subprocess.run(command, capture_output=True)
    if not (tmp_path / "commas/LC_NUMERIC").exists():
        pytest.skip("localedef cannot make a locale here")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    path = write(tmp_path / "m.xml", chain("2", ("Clamp", 'min="-0.25" max="1.5e0"')))
    script = f"""
import locale, numpy, tonnage
locale.setlocale(locale.LC_NUMERIC, "commas")
outputs = tonnage.compile_model("{path}", "{device}")(numpy.float32([-9, 9]))
print(locale.str(0.5), outputs[0].tolist())
"""
    assert python("-c", script).strip() == "0,5 [-0.25, 1.5]"


def zipped(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, "contents")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("m.onnx", LFS_POINTER, "Git LFS pointer.*git lfs pull"),
        ("m.xml", b"\n<!DOCTYPE html>\n<html lang=en>", "HTML page.*raw link"),
        ("m.onnx", b"", "is empty"),
        ("m.xml", TEXT[:300].encode(), "XML is broken at byte.*truncated"),
        ("m.onnx", one_op("Neg", X)[0].SerializeToString()[:30], "truncated"),
        ("m.xml", TEXT.replace('"11"', '"7"').encode(), "IR version 7.*Convert"),
        ("m.xml", b"<?xml version='1.0'?><annotation/>", "not OpenVINO IR"),
        ("m.bin", WEIGHT.tobytes(), "weights of an IR model"),
        ("m.pt", zipped("archive/data.pkl"), "PyTorch checkpoint.*torch.onnx.export"),
        ("m.pth", pickle.dumps({}, 2), "PyTorch checkpoint"),
        ("m.safetensors", b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        ("saved_model.pb", b"\x08\x01\x12\x80\x01", "TensorFlow model"),
        ("frozen.pb", b"\n\x10\n\x01x\x12\x0bPlaceholder", "TensorFlow model"),
        ("m.h5", b"\x89HDF\r\n\x1a\n", "Keras"),
        ("m.tflite", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        ("m.gguf", b"GGUF\x03\0\0\0", "GGUF"),
        ("m.zip", zipped("m.onnx"), "zip archive"),
        ("m.onnx.gz", gzip.compress(b"model"), "gzip archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(runner, tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises((Invalid, Unsupported), match=cause) as refusal:
        runner.run(tmp_path / name, [X])
    assert name in str(refusal.value)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (None, "Cannot open the weights file .*m.bin"),
        (b"", "m.bin' is too short"),
        (WEIGHT.tobytes()[:-1], "m.bin' is too short: it has 23 bytes"),
        (LFS_POINTER, "m.bin' is a Git LFS pointer"),
    ],
    ids=["missing", "empty", "short", "pointer"],
)
def test_bad_weights(runner, tmp_path, weights, cause):
    if weights is not None:
        (tmp_path / "m.bin").write_bytes(weights)
    with pytest.raises(Invalid, match=cause):
        runner.run(write(tmp_path / "m.xml", TEXT), [X])


def test_a_missing_file_and_a_folder_are_usage_errors(cli, tmp_path):
    assert "No such file" in cli("estimate", tmp_path / "gone.xml", status=2).stderr
    assert "a folder" in cli("estimate", tmp_path, status=2).stderr


def nested_branches(depth):
    ports = '<then_port_map><output external_port_id="0" internal_layer_id="2"/></then_port_map>'
    opening, closing = graph(
        [parameter(0, ""), layer(1, "If", "", [0], [1], body=f"{ports}<then_body>@</then_body>")],
        [(0, 0, 1, 0)],
    ).split("@")
    return f'<net version="11">{opening * depth}{closing * depth}</net>'


def relus(*edges):
    layers = [parameter(0, "2,3"), *(layer(i, "ReLU", "", [0], [1]) for i in [1, 2]), result(3)]
    return net(layers, edges)


HOSTILE = {
    "too short": with_weight(const(1, "2,3", 24, offset=2**63 - 8)),
    "is too short": with_weight(const(1, "2,3", 24, offset=2**64 - 8)),
    "negative offset": with_weight(const(1, "2,3", 24, offset=-8)),
    "its shape takes 24": with_weight(const(1, "2,3", 8)),
    "too large": with_weight(const(1, f"{2**32},{2**32}", 0)),
    "no fixed shape": with_weight(const(1, "?,3", 24)),
    "limit is 2.44": chain(f"{2**23},{2**23}", ("ReLU", "")),
    "the limit is 12": chain(",".join("1" * 13), ("ReLU", "")),
    "not a shape": chain("2,-3", ("ReLU", "")),
    "holds 1e.20": chain("1,1,5", ("MaxPool", 'kernel="1e20" strides="1"')),
    "strides .0. do not suit": chain("1,1,5", ("MaxPool", 'kernel="2" strides="0"')),
    "cycle": relus((1, 1, 2, 0), (2, 1, 1, 0), (2, 1, 3, 0)),
    "layer 9, which does not exist": relus((9, 0, 1, 0)),
    "No edge leads": relus((0, 0, 1, 0), (2, 1, 3, 0)),
    "Two edges": relus((0, 0, 1, 0), (2, 1, 1, 0)),
    "Two layers have the id 0": with_weight(const(0, "2,3", 24)),
    "nest more than 32": nested_branches(5000),
    "no Result": '<net version="11">' + "<a>" * 200_000 + "</a>" * 200_000 + "</net>",
}


@pytest.mark.parametrize("cause", HOSTILE)
def test_hostile_ir_is_refused(runner, tmp_path, cause):
    with pytest.raises(Invalid, match=cause):
        runner.run(write(tmp_path / "m.xml", HOSTILE[cause], WEIGHT), [X])


def test_xml_entities_are_not_expanded(runner, tmp_path):
    (tmp_path / "secret").write_text("Subtract")
    entity = f'<!DOCTYPE net [<!ENTITY kind SYSTEM "file://{tmp_path}/secret">]>\n<net'
    text = TEXT.replace("<net", entity).replace("Subtract", "&kind;")
    with pytest.raises(Unsupported, match="ops: &kind;"):
        runner.run(write(tmp_path / "m.xml", text, WEIGHT), [X])


def test_names_reach_neither_a_terminal_nor_a_kernel(cli, runner, tmp_path):
    name = "a&#27;[2J*/&#10;#error b"
    text = TEXT.replace("layer2", name)
    assert_subtracts(runner, write(tmp_path / "m.xml", text, WEIGHT))
    printed = cli("estimate", tmp_path / "m.xml", "-d", cli.device, "--layers").stdout
    for broken in [text.replace("Subtract", name), text.replace('"2,3"', '"2,4"', 1)]:
        printed += cli("estimate", write(tmp_path / "m.xml", broken), status=2).stderr
    assert "\x1b" not in printed and printed.count("a\\x1b[2J") >= 3
