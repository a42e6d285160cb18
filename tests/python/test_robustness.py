"""Callbacks that race with waits, errors that are kept, config in every call, and any name."""

import gc
import os
import threading
from datetime import timedelta

import numpy as np
import pytest
import small_models

F32 = {"INFERENCE_PRECISION_HINT": "f32"}
X = np.ones((1, 256), "f")


@pytest.fixture
def path(tmp_path):
    return small_models.dense(tmp_path / "m.onnx", 256, rows="n")


@pytest.fixture
def held(ov, device):
    """The bytes taken since the test began. No collection of cycles helps meanwhile."""
    core = ov.Core()
    gc.collect()
    gc.disable()
    before = core.get_memory_snapshot(device).device.current_bytes
    yield lambda: core.get_memory_snapshot(device).device.current_bytes - before
    gc.enable()


def test_every_wait_covers_a_whole_run_of_restarts(ov, device, path):
    request = ov.compile_model(path, device, F32).create_infer_request()
    calls, inside, seen = [], threading.Lock(), []

    def again(_):
        assert inside.acquire(blocking=False)
        calls.append(request.results[0].sum())
        if len(calls) % 20:
            request.start_async(X)
            if len(calls) % 2:
                request.wait()
        inside.release()

    def wait():
        request.wait()
        seen.append(len(calls))

    request.set_callback(again)
    for _ in range(10):
        request.start_async(X)
        others = [threading.Thread(target=wait) for _ in range(2)]
        for thread in others:
            thread.start()
        wait()
        for thread in others:
            thread.join()
    assert seen == [20 * (1 + n // 3) for n in range(30)] and set(calls) == {256}


def test_wait_for_times_out_on_a_callback(ov, device, path):
    request, go = ov.compile_model(path, device, F32).create_infer_request(), threading.Event()
    request.set_callback(lambda _: go.wait())
    request.start_async(X)
    assert not request.wait_for(0) and not request.wait_for(20)
    go.set()
    assert request.wait_for(1 << 62)


def fail(*_):
    raise ZeroDivisionError


def with_callback(compiled, callback, inputs):
    request = compiled.create_infer_request()
    request.set_callback(callback)
    request.start_async(inputs)
    return request.wait


def in_queue(ov, compiled, callback, inputs):
    queue = ov.AsyncInferQueue(compiled, 1)
    queue.set_callback(callback)
    queue.start_async(inputs)
    return queue.wait_all


TOO_LARGE = np.ones((4096, 256), "f")
# Each gives a method of the package and its arguments, so that no frame of the test holds memory.
FAILURES = {
    "a shape": lambda ov, model: (model, X[:, 1:]),
    "a name": lambda ov, model: (model.create_infer_request().infer, {"z": X}),
    "numpy": lambda ov, model: (model.infer_new_request, {"x": [[1], [1, 2]]}),
    "a port": lambda ov, model: (model.input, "z"),
    "a property": lambda ov, model: (model.get_property, "Z"),
    "the budget": lambda ov, model: (model.infer_new_request, TOO_LARGE),
    "a queue's size": lambda ov, model: (ov.AsyncInferQueue, model, -1),
    "a queue's input": lambda ov, model: (ov.AsyncInferQueue(model).start_async, "text"),
    "a queue's inference": lambda ov, model: (in_queue(ov, model, None, TOO_LARGE),),
    "a queue's callback": lambda ov, model: (in_queue(ov, model, fail, X),),
    "an inference": lambda ov, model: (with_callback(model, print, TOO_LARGE),),
    "a callback": lambda ov, model: (with_callback(model, fail, X),),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_kept_error_holds_no_memory(ov, device, path, held, failure):
    call = FAILURES[failure](ov, ov.compile_model(path, device, F32 | {"MEMORY_BUDGET": "1MiB"}))
    with pytest.raises((ov.TonnageError, ValueError, ZeroDivisionError)) as caught:
        call[0](*call[1:])
    assert held() > 0
    del call
    assert held() == 0
    if "callback" in failure:
        assert caught.traceback[-1].name == "fail"


def test_every_call_takes_the_same_config(ov, device, path, tmp_path):
    core, names = ov.Core(), ov.properties
    model = core.read_model(path)
    model.reshape([1, 256])
    config = {
        names.hint.inference_precision: ov.Type.f32,
        names.hint.performance_mode: names.hint.PerformanceMode.THROUGHPUT,
        names.num_streams: np.int64(3),
        names.enable_profiling: np.True_,
        names.memory.share_weights: False,
        names.memory.budget: 2e6,
        names.memory.device_budget: None,
        "PERFORMANCE_HINT_NUM_REQUESTS": 4,
        "TUNING_FILE": None,
        "DUMP_DIR": tmp_path / "dump",
        "FORCE_KERNELS": [],
        "IDLE_TIMEOUT": timedelta(minutes=1),
        "RESIDENCY": "ON_DEMAND",
    }
    words = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": "3", "NUM_REQUESTS": "4"}
    words |= {"MEMORY_BUDGET": "2000000", "RESIDENCY": "ON_DEMAND"}
    exported = core.compile_model(model, device, F32).export_model()
    with_defaults = ov.Core()
    with_defaults.set_property(device, config)
    for compiled in (
        core.compile_model(model, device, config),
        ov.compile_model(model, config),
        core.import_model(exported, config),
        with_defaults.compile_model(model, device),
    ):
        assert (
            compiled.get_property("NUM_REQUESTS") == 4
            and compiled.get_property("PERF_COUNT") is True
        )
        assert compiled.get_memory().budget == 2_000_000
    assert core.query_model(model, config)
    assert core.estimate_memory(model, config).plan.streams == 3
    largest = [
        core.get_property(device, "MAX_BATCH_SIZE", {names.hint.model: model, **options})
        for options in (config, words)
    ]
    assert largest[0] == largest[1] > 1


NAMES = [
    b"caf\xe9",
    b"\xed\xa0\x80.",
    b"a\x00b.",
    b'"}\\\n',
    b"\r\x1b[m",
    b"\xe2\x80\xa8,",
    b"=\\\\n",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_leaves_everything_readable(ov, device, tmp_path, name):
    source = small_models.dense(tmp_path / "m.onnx", 256, "n", layer_name="AAAA", name="AAAA")
    ports = small_models.identity(tmp_path, ["n"], input_name="AAAA")
    path = tmp_path / os.fsdecode(name.replace(b"\0", b"") + b".onnx")
    path.write_bytes(source.read_bytes().replace(b"AAAA", name))
    shown = name.decode(errors="backslashreplace")
    core = ov.Core()
    model = core.read_model(path)
    model.reshape([1, 256])
    compiled = core.compile_model(model, device, F32 | {"PERF_COUNT": True})
    request = compiled.create_infer_request()
    request.infer(X)

    assert compiled.get_property("NETWORK_NAME") == compiled.get_memory().name == shown
    assert shown in core.get_property(device, "GPU_MEMORY_BY_NETWORK")
    assert repr(shown) in repr(core.get_memory_snapshot(device).owners[-1])
    assert any(shown in layer.name for layer in compiled.get_memory_plan().layers)
    assert any(shown in layer.node_name for layer in request.profiling_info)
    assert any(shown in layer for layer in core.query_model(model, device))

    model = core.read_model(ports.read_bytes().replace(b"AAAA", name))
    model.reshape({shown: [3]})
    assert core.compile_model(model, device)({shown: [1, 2, 3]})[0].tolist() == [1, 2, 3]

    pytest.importorskip("prometheus_client")
    from tonnage.prometheus import MemoryCollector

    samples = (sample for family in MemoryCollector().collect() for sample in family.samples)
    assert shown in {sample.labels.get("network") for sample in samples}
