"""The rules of the IR format, and what can be done with a network once it is read."""

import json
import subprocess
import sys

import numpy as np
import pytest
from case_runner import Unsupported
from ir_builders import assert_same, compile_reference, node, openvino, opset, save
from ir_text import chain, const, layer, net, parameter, result, with_weight, write
from onnx_builders import normal

X = normal(2, 3)
WEIGHT = normal(2, 3, seed=1)
# A child starts with its parent's peak memory, so a small process stands between.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


@pytest.fixture
def read(ov, tmp_path):
    return lambda text, weights=None: ov.Core().read_model(write(tmp_path / "m.xml", text, weights))


def bounds(port):
    return [(extent.min_length, extent.max_length) for extent in port.partial_shape]


@pytest.mark.parametrize("shape", ["2, 3", "?,-1", "1..8,..8", "2..,3", ""])
def test_shapes_are_read_as_openvino_reads_them(read, tmp_path, shape):
    model = read(chain(shape, ("ReLU", "")))
    assert bounds(model.input()) == bounds(openvino.Core().read_model(tmp_path / "m.xml").input())


def test_the_shape_of_a_parameter_overrides_its_port(read):
    text = chain("2,3", ("ReLU", "")).replace('names=""/>', "><dim>7</dim></port>")
    assert list(read(text).output().shape) == [2, 3]


def test_early_files_state_shapes_on_ports_alone(runner, tmp_path):
    text = with_weight(const(1, "2,3", 24)).replace(
        'names=""/>', "><dim>2</dim><dim>3</dim></port>"
    )
    text = text.replace('shape="2,3"', "").replace('element_type="f32"', "")
    assert_same(runner.run(write(tmp_path / "m.xml", text, WEIGHT), [X]), [X - WEIGHT])


def test_ids_are_not_indices_and_ports_keep_the_order_of_the_file(runner, tmp_path):
    layers = [result(4), layer(70, "sUBTRACT", "", [9, 3], [5]), parameter(8, "2,3", outputs=[6])]
    layers += [result(1), parameter(2, "2,3", outputs=[4])]
    edges = [(70, 5, 4, 0), (2, 4, 70, 3), (8, 6, 70, 9), (2, 4, 1, 0)]
    outputs = runner.run(write(tmp_path / "m.xml", net(layers, edges)), [X, WEIGHT])
    assert_same(outputs, [X - WEIGHT, WEIGHT])


def test_tensor_names_and_the_names_of_unnamed_ones(read):
    layers = [parameter(0, "2", name="source", names="a\\,b,c")]
    layers += [layer(1, "ReLU", "", [0], [1], name="producer"), result(2)]
    model = read(net(layers, [(0, 0, 1, 0), (1, 1, 2, 0)], version=10))
    assert model.input().names == {"a,b", "c", "source"}
    assert model.output().any_name == "producer"


def test_version_10_has_f16_ports(runner, tmp_path):
    text = with_weight(const(1, "2,3", 12)).replace("f32", "f16").replace('"11"', '"10"')
    x, weight = X.astype(np.float16), WEIGHT.astype(np.float16)
    assert_same(runner.run(write(tmp_path / "m.xml", text, weight), [x]), [x - weight])


def test_version_11_converts_f16_weights(runner, tmp_path):
    x = opset.parameter([2, 3], np.float32)
    path = save(openvino.Model([x - WEIGHT], [x]), tmp_path / "m.xml", compress_to_fp16=True)
    assert_same(runner.run(path, [X]), [X - WEIGHT.astype(np.float16)], tolerance=0)


def test_stored_pads_count_only_if_padding_is_explicit(read):
    window = 'kernel="2" strides="1" pads_begin="1" pads_end="1" auto_pad="{}"'
    for auto_pad, extent in [("explicit", 6), ("valid", 4), ("same_upper", 5)]:
        model = read(chain("1,1,5", ("MaxPool", window.format(auto_pad))))
        assert list(model.output().shape) == [1, 1, extent]


def test_the_meaning_of_a_layer_depends_on_its_opset(read):
    layers = [parameter(0, "2,3,4"), parameter(1, "2,3,1", "i64")]
    edges = [(0, 0, 2, 0), (1, 0, 2, 1), (2, 2, 3, 0)]
    for version, shape in [(5, [6]), (8, [2, 3])]:
        gather = layer(2, "GatherND", 'batch_dims="2"', [0, 1], [2], opset=version)
        assert list(read(net([*layers, gather, result(3)], edges)).output().shape) == shape


UNSUPPORTED = chain("2,3", ("Frob", ""), ("ReLU", ""), ("Inverse", "", 14), ("Frob", ""))


def test_all_unsupported_ops_are_listed(runner, tmp_path):
    with pytest.raises(Unsupported, match=r"unsupported ops: Frob \(2 nodes\), Inverse"):
        runner.run(write(tmp_path / "m.xml", UNSUPPORTED), [X])


def test_a_query_leaves_out_what_cannot_run(ov, device, read):
    assert set(ov.Core().query_model(read(UNSUPPORTED), device)) == {"layer2"}
    odd_setting = chain("2,3", ("ReLU", ""), ("Round", 'mode="sideways"', 5), ("Abs", ""))
    assert set(ov.Core().query_model(read(odd_setting), device)) == {"layer1", "layer3"}


def test_reshape_batch_and_added_outputs_match_openvino(ov, device, tmp_path):
    x = opset.parameter([1, 2, 3], np.float32, name="x")
    hidden = opset.relu(x, name="hidden")
    flat = node("Reshape-1", hidden, [0, -1], special_zero=True)
    path = save(openvino.Model([node("Subtract-1", flat, 1.0)], [x]), tmp_path / "m.xml")
    model, reference = ov.Core().read_model(path), openvino.Core().read_model(path)
    model.reshape([1, 4, 5])
    ov.set_batch(model, 3)
    reference.reshape([3, 4, 5])
    for each in [model, reference]:
        each.add_outputs(("hidden", 0))
        assert [list(port.shape) for port in each.outputs] == [[3, 20], [3, 4, 5]]
    compiled = ov.compile_model(model, device, {"INFERENCE_PRECISION_HINT": "f32"})
    x = normal(3, 4, 5)
    assert_same(compiled(x).to_tuple(), compile_reference(reference)(x).to_tuple())


def test_a_shape_that_the_weights_forbid_names_the_layer(ov, read):
    model = read(with_weight(const(1, "2,3", 24)), WEIGHT)
    with pytest.raises(ov.errors.InvalidModel, match="Subtract node 'layer2'.*do not broadcast"):
        model.reshape([2, 4])
    assert list(model.input().shape) == [2, 3]


def running_total():
    x = opset.parameter([2, 3], np.float32)
    total = opset.read_value(opset.constant(WEIGHT), "total", np.float32, [2, 3]) + x
    return openvino.Model([opset.result(total * x)], [opset.assign(total, "total")], [x])


def growing_cache():
    x = opset.parameter([2, -1], np.float32)
    empty = opset.broadcast(np.float32(0), np.int64([2, 0]))
    past = opset.read_value(empty, "cache", np.float32, [2, -1])
    cache = opset.concat([past, x], 1)
    return openvino.Model([opset.result(opset.relu(cache))], [opset.assign(cache, "cache")], [x])


@pytest.mark.parametrize("build", [running_total, growing_cache])
def test_variables_last_between_inferences_until_reset(ov, device, tmp_path, build):
    path = save(build(), tmp_path / "m.xml")
    compiled = ov.compile_model(path, device, {"INFERENCE_PRECISION_HINT": "f32"})
    ours, theirs = compiled.create_infer_request(), compile_reference(path).create_infer_request()
    for step in range(5):
        x = normal(2, 3, seed=step)
        assert_same(ours.infer([x]).to_tuple(), theirs.infer([x]).to_tuple())
        if step == 2:
            assert_same(*([each.query_state()[0].state.data] for each in [ours, theirs]))
            ours.reset_state()
            theirs.reset_state()
    assert compiled.get_property("GPU_MEMORY_BREAKDOWN")["state"] >= X.nbytes


@pytest.mark.parametrize(("type_name", "bits"), [("i8", 8), ("u4", 4), ("nf4", 4)])
def test_narrow_weights_stay_narrow(cli, tmp_path, type_name, bits):
    layers = [parameter(0, "1,1024"), const(1, "1024,1024", bits << 17, 0, type_name)]
    layers += [layer(2, "Convert", 'destination_type="f32"', [0], [1])]
    layers += [layer(3, "MatMul", 'transpose_b="true"', [0, 1], [2]), result(4)]
    edges = [(1, 0, 2, 0), (0, 0, 3, 0), (2, 1, 3, 1), (3, 2, 4, 0)]
    path = write(tmp_path / "m.xml", net(layers, edges), np.zeros(bits << 17, np.uint8))
    # A kernel that reads them as stored may add a scale and a zero point for each column.
    assert cli.json("estimate", path)["device"]["breakdown"]["weights"] <= (bits << 17) + 8 * 1024


def test_a_large_model_is_estimated_without_reading_its_weights(cli, tmp_path):
    count, size = 40, 2 * 16384 * 16384
    layers, edges = [parameter(0, "1,16384", outputs=[2])], []
    for number in range(3, 3 * count + 1, 3):
        layers.append(const(number - 2, "16384,16384", size, (number // 3 - 1) * size, "f16"))
        layers.append(layer(number - 1, "Convert", 'destination_type="f32"', [0], [1]))
        layers.append(layer(number, "MatMul", 'transpose_b="true"', [0, 1], [2]))
        edges += [(number - 3, 2, number, 0), (number - 2, 0, number - 1, 0)]
        edges.append((number - 1, 1, number, 1))
    path = write(tmp_path / "m.xml", net([*layers, result(999)], [*edges, (3 * count, 2, 999, 0)]))
    with path.with_suffix(".bin").open("wb") as weights:
        weights.truncate(count * size)
    command = [cli.path, "estimate", path, "-d", cli.device, "--precision", "f16", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", PRINT_PEAK, *command], capture_output=True, check=True
    )
    report, peak_kib = json.loads(done.stdout), int(done.stderr.split()[-1])
    assert count * size <= report["device"]["breakdown"]["weights"] <= 1.01 * count * size
    # A page that is read counts as resident, and one weight alone has 512 MiB.
    assert peak_kib << 10 < size
