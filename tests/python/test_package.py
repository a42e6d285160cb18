import ast
import gc
import io
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
import small_models

F32 = {"INFERENCE_PRECISION_HINT": "f32"}
A, B = np.float32([10, 20, 30]), np.float32([1, 2, 3])


@pytest.fixture
def core(ov):
    gc.collect()
    return ov.Core()


@pytest.fixture
def pair(core, device, tmp_path):
    return core.compile_model(small_models.sum_and_difference(tmp_path, [3]), device, F32)


@pytest.fixture
def mlp(example_models):
    return example_models / "digits_mlp.onnx"


def held(core, device):
    return sum(core.get_property(device, "GPU_MEMORY_STATISTICS").values())


def test_inputs_and_results_go_by_place_name_or_port(pair):
    strided = np.repeat(A, 2)[::2]
    for inputs in ([A, B], (strided, B.astype(">f8")), {"b": [1, 2, 3], pair.input("a"): A}):
        for result in (pair(inputs), pair.create_infer_request().infer(inputs)):
            assert result[0].tolist() == result[pair.output("sum")].tolist() == [11, 22, 33]
            assert result["difference"].tolist() == result[-1].tolist() == [9, 18, 27]
            assert list(result) == pair.outputs


@pytest.mark.parametrize("repeats", [1, 10_000], ids=["small", "large enough to share"])
def test_results_are_copies_and_inputs_are_never_written(core, device, tmp_path, repeats):
    a, b = np.tile(A, repeats), np.tile(B, repeats)
    model = small_models.sum_and_difference(tmp_path, [len(a)])
    request, mine = core.compile_model(model, device, F32).create_infer_request(), a.copy()
    first = request.infer([mine, b], share_inputs=True)
    shared = request.infer([b, b], share_outputs=True)
    request.infer([2 * a, a])
    np.testing.assert_array_equal([first["sum"], mine, shared["sum"]], [a + b, a, 3 * a])


def test_tensors_are_used_in_place(ov, pair):
    request, source, target = pair.create_infer_request(), A.copy(), np.zeros(3, np.float32)
    request.infer([B, B])
    request.set_tensor("a", ov.Tensor(source, shared_memory=True))
    request.set_output_tensor(0, ov.Tensor(target, True))
    request.get_tensor("b").data[:] = B
    source += 100
    assert request.infer()[0].tolist() == target.tolist() == [111, 122, 133]


def test_device_tensors_belong_to_the_application(ov, core, device, pair):
    before = held(core, device)
    tensor = core.create_device_tensor(device, np.float32, [3])
    assert held(core, device) > before
    tensor.copy_from(A)
    assert pair([tensor, B])["sum"].tolist() == [11, 22, 33]
    back = ov.Tensor(ov.Type.f32, ov.Shape([3]))
    tensor.copy_to(back)
    assert back.data.tolist() == A.tolist()


def test_memory_goes_back_with_the_model_but_a_view_stays_valid(core, device, tmp_path):
    before = held(core, device)
    compiled = core.compile_model(small_models.dense(tmp_path / "m.onnx", 256), device, F32)
    view = compiled(np.ones((1, 256)), share_outputs=True)[0]
    assert held(core, device) - before == compiled.get_memory().current_bytes > 256 * 256 * 4
    del compiled
    assert held(core, device) - before <= view.nbytes and view.sum() == 256
    del view
    assert held(core, device) == before


def test_the_estimate_is_the_smallest_budget(ov, core, device, mlp):
    estimate = core.estimate_memory(mlp, device)
    assert estimate.exact and estimate.fits and "device_bytes=" in repr(estimate)
    compiled = core.compile_model(mlp, device, {ov.properties.memory.budget: estimate.device_bytes})
    compiled(np.zeros((1, 1, 8, 8)))
    assert compiled.get_property("GPU_MEMORY_BREAKDOWN") == estimate.breakdown
    assert compiled.get_property(ov.properties.memory.peak) == estimate.peak_bytes
    with pytest.raises(ov.OverBudget):
        core.compile_model(mlp, device, {"MEMORY_BUDGET": estimate.device_bytes - 1})
    assert (
        core.estimate_memory([mlp, mlp], device).device.current_bytes == 2 * estimate.current_bytes
    )


def test_max_batch_size_takes_a_model(core, device, tmp_path):
    model = core.read_model(small_models.dense(tmp_path / "m.onnx", 64, rows="n"))
    options = {"MODEL_PTR": model, "AVAILABLE_DEVICE_MEM_SIZE": 1 << 20}
    most = core.get_property(device, "MAX_BATCH_SIZE", options)
    for batch, fits in ((most, True), (most + 1, False)):
        model.reshape([batch, 64])
        assert (core.estimate_memory(model, device).device_bytes <= 1 << 20) == fits


def test_properties_take_and_give_python_values(ov, core, device, mlp):
    names = ov.properties
    core.set_property(device, {names.num_streams: 2, names.enable_profiling: True})
    core.set_property(names.hint.inference_precision(ov.Type.f32))
    compiled = core.compile_model(mlp, device)
    assert compiled.get_property(names.num_streams) == 2
    assert compiled.get_property(names.enable_profiling) is True
    assert compiled.get_property(names.hint.inference_precision) == ov.Type.f32
    for key in compiled.get_property(names.supported_properties):
        assert compiled.get_property(key) is not None
    request = compiled.create_infer_request()
    request.infer(np.zeros((1, 1, 8, 8)))
    assert any(layer.real_time.total_seconds() > 0 for layer in request.profiling_info)


def test_every_named_property_is_known_to_the_runtime(ov, core, device, mlp):
    known = {"MODEL_PTR", *core.get_property(device, "SUPPORTED_PROPERTIES")}
    known |= set(core.compile_model(mlp, device).get_property("SUPPORTED_PROPERTIES"))
    modules = [ov.properties, *(getattr(ov.properties, name) for name in ov.properties.__all__)]
    keys = {v for m in modules for v in vars(m).values() if isinstance(v, ov.properties.Property)}
    assert keys and keys <= known


def test_errors_are_typed(ov, core, device, pair, tmp_path):
    with pytest.raises(ov.InvalidModel, match="gone.onnx") as caught:
        core.read_model(tmp_path / "gone.onnx")
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), RuntimeError)
    with pytest.raises(ov.InvalidArgument, match="NUM_STREAMS"):
        core.set_property(device, {"STREAMS": 2})
    for inputs, cause in ((A, "which input"), ({"c": A}, "'a', 'b'"), ([A[:2], B], r"\[2\]")):
        with pytest.raises(ov.InvalidArgument, match=cause):
            pair(inputs)
    assert pair([A, B])[0].tolist() == [11, 22, 33]


def test_a_name_that_only_openvino_has_says_what_to_do(ov):
    with pytest.raises(AttributeError, match="export the model to ONNX"):
        ov.convert_model(None)


def test_states_build_up_until_they_are_reset(core, device):
    layers = [
        ("Parameter", 'shape="3" element_type="f32"', 0),
        ("ReadValue", 'variable_id="total" variable_type="f32" variable_shape="3"', 0),
        ("Add", "", 2),
        ("Assign", 'variable_id="total"', 1),
        ("Result", "", 1),
    ]
    text = '<net name="running_sum" version="11"><layers>'
    for index, (kind, data, inputs) in enumerate(layers):
        ports = "".join(f'<port id="{n}"><dim>3</dim></port>' for n in range(inputs))
        output = '<output><port id="9" precision="FP32"><dim>3</dim></port></output>'
        text += f'<layer id="{index}" name="{kind}" type="{kind}" version="opset6"><data {data}/>'
        text += f"<input>{ports}</input>{'' if kind == 'Result' else output}</layer>"
    text += "</layers><edges>"
    for source, target, port in [(0, 2, 0), (1, 2, 1), (2, 3, 0), (2, 4, 0)]:
        text += f'<edge from-layer="{source}" from-port="9" to-layer="{target}" to-port="{port}"/>'
    compiled = core.compile_model(f"{text}</edges></net>".encode(), device, F32)

    compiled(A)
    assert compiled(B)[0].tolist() == [11, 22, 33]
    (state,) = compiled.query_state()
    assert (state.name, state.state.data.tolist()) == ("total", [11, 22, 33])
    compiled.reset_state()
    assert compiled(B)[0].tolist() == [1, 2, 3]


def test_a_model_is_changed_apart_from_its_clones(ov, core, device, tmp_path):
    model = core.read_model(small_models.embedder(tmp_path).read_bytes())
    clone = model.clone()
    model.reshape("1,2..9")
    ov.set_batch(model, 3)
    (tokens,) = model.add_outputs("tokens")
    assert model.input().partial_shape == [3, (2, 9)] and ov.get_batch(model) == 3
    assert clone.input().partial_shape == ov.PartialShape.dynamic(2) and len(clone.outputs) == 2
    assert core.compile_model(model, device)(np.zeros((3, 4), int))[tokens].shape == (3, 4, 32)


def test_ir_is_read_from_memory(core, device, example_models):
    text, weights = ((example_models / f"digits_cnn.{end}").read_bytes() for end in ("xml", "bin"))
    compiled = core.compile_model(core.read_model(text, weights), device)
    assert compiled(np.load(example_models / "seven.npy"))[0].argmax() == 7


def test_export_and_import(core, device, pair, tmp_path):
    stream = io.BytesIO()
    pair.export_model(stream)
    pair.export_model(tmp_path / "pair.blob")
    for source in (stream, pair.export_model().getvalue(), tmp_path / "pair.blob"):
        assert core.import_model(source, device)([A, B])["sum"].tolist() == [11, 22, 33]


def test_wait_covers_the_callback_and_raises_its_error(pair):
    request, seen = pair.create_infer_request(), []
    request.set_callback(lambda data: seen.append((data, request.results[0].tolist())), "note")
    request.start_async([A, B])
    request.wait()
    assert seen == [("note", [11, 22, 33])]
    request.set_callback(lambda data: 1 / 0)
    request.start_async()
    with pytest.raises(ZeroDivisionError):
        request.wait()


def test_a_queue_outlives_bad_inputs_and_a_failing_callback(ov, pair):
    queue, sums = ov.AsyncInferQueue(pair, 1), []
    with pytest.raises(ov.InvalidArgument):
        queue.start_async([A[:2], B])
    queue.set_callback(lambda request, divisor: sums.append(int(request.results[0][0]) // divisor))
    queue.start_async([A, B], 0)
    with pytest.raises(ZeroDivisionError):
        queue.wait_all()
    queue.start_async([A, B], 1)
    queue.wait_all()
    assert sums == [11]


def test_threads_may_call_one_model(pair):
    sums = {}

    def work(n):
        sums[n] = {pair([A * n, B])["sum"][0] for _ in range(50)}

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {n: {10 * n + 1} for n in range(4)}


def test_the_gil_is_released_during_inference(python, device, tmp_path):
    """Threads are never preempted here, so the second runs only if the first lets go."""
    script = """
import sys, threading, time, tonnage
request = tonnage.compile_model(*sys.argv[1:]).create_infer_request()
sys.setswitchinterval(1000)
go, ran = threading.Event(), []
thread = threading.Thread(target=lambda: go.wait() and ran.append(True))
thread.start()
go.set()
deadline = time.monotonic() + 30
while not ran and time.monotonic() < deadline:
    request._request.infer()
print(ran)
"""
    assert python("-c", script, small_models.dense(tmp_path / "m.onnx", 256), device) == "[True]\n"


def test_python_exits_cleanly_with_work_in_flight(python, device, mlp):
    script = """
import sys, numpy, tonnage
compiled = tonnage.compile_model(*sys.argv[1:])
image = numpy.zeros((1, 1, 8, 8), "f")
compiled.create_infer_request().start_async(image, share_inputs=True)
queue = tonnage.AsyncInferQueue(compiled, 2)
queue.set_callback(lambda request, userdata: print("done"))
queue.start_async(image)
request = compiled.create_infer_request()
request.start_async(image, share_inputs=True)
"""
    assert python("-c", script, mlp, device) == "done\n"


def test_the_prometheus_collector_follows_the_ledger(core, device, mlp):
    prometheus = pytest.importorskip("prometheus_client")
    from tonnage.prometheus import MemoryCollector

    registry = prometheus.CollectorRegistry()
    registry.register(MemoryCollector())
    model = core.read_model(mlp)
    model.name = 'a "quoted" \\ name'

    def weights():
        samples = (sample for family in registry.collect() for sample in family.samples)
        wanted = {"network": model.name, "purpose": "weights"}.items()
        return sum(sample.value for sample in samples if wanted <= sample.labels.items())

    compiled = core.compile_model(model, device)
    assert weights() == compiled.get_memory().breakdown["weights"] > 0
    del compiled
    assert weights() == 0


def test_the_onnx_backend(ov, device, tmp_path):
    import onnx
    from tonnage import backend

    model = onnx.load(small_models.sum_and_difference(tmp_path, [3]))
    assert backend.supports_device(device) and not backend.supports_device("CUDA:99")
    assert backend.is_compatible(model, device)
    assert backend.run_model(model, [A, B], device)["difference"].tolist() == [9, 18, 27]
    (product,) = backend.run_node(onnx.helper.make_node("Mul", ["a", "b"], ["c"]), [A, B], device)
    assert product.tolist() == [10, 40, 90]
    model.graph.node[0].op_type = "StringConcat"
    assert not backend.is_compatible(model, device)


def test_the_stub_lists_what_the_extension_has(ov):
    path = Path(ov.__file__).with_name("_native.pyi")

    def declared(body):
        targets = (getattr(node, "targets", [getattr(node, "target", node)])[0] for node in body)
        names = (getattr(node, "name", getattr(node, "id", "_")) for node in targets)
        return {name for name in names if not name.startswith("_")}

    def present(thing):
        return {name for name in vars(thing) if not name.startswith("_")}

    stub = ast.parse(path.read_text()).body
    assert declared(stub) == present(ov._native)
    for node in stub:
        if isinstance(node, ast.ClassDef):
            assert declared(node.body) == present(getattr(ov._native, node.name))
