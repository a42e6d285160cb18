"""Forks, Ctrl-C and exits. Each script runs in a process of its own, with a model and a device."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx.parser
import pytest
import small_models
from onnx import helper

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import tonnage as ov

signal.alarm(120)
signal.signal(signal.SIGINT, signal.default_int_handler)
path, device = sys.argv[1:3]
F32 = {"INFERENCE_PRECISION_HINT": "f32"}

def held():
    return ov.Core().get_memory_snapshot(device).device.current_bytes

def is_interrupted(call):
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
    except KeyboardInterrupt:
        return True
"""


@pytest.fixture(scope="module")
def run(ov, build_dir, device):
    def run(model, script, *arguments, status=0):
        source = PRELUDE + textwrap.dedent(script)
        done = subprocess.run(
            [sys.executable, "-W", "ignore", "-c", source, model, device, *arguments],
            env=os.environ | {"PYTHONPATH": str(build_dir / "python")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return small_models.dense(tmp_path_factory.mktemp("small") / "m.onnx", 256, rows="n")


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """y = x + 1, `count` times over: an inference that takes as long as it is told to."""
    flag, count = small_models.port("go", [], np.bool_), small_models.port("i", [], np.int64)
    body = helper.make_graph(
        [
            helper.make_node("Identity", ["go"], ["on"]),
            helper.make_node("Add", ["a", "one"], ["b"]),
        ],
        "body",
        [count, flag, small_models.port("a", [4])],
        [small_models.port("on", [], np.bool_), small_models.port("b", [4])],
    )
    return small_models.save(
        tmp_path_factory.mktemp("endless") / "m.onnx",
        [helper.make_node("Loop", ["count", "", "zero"], ["y"], body=body)],
        [small_models.port("count", [], np.int64), small_models.port("zero", [4])],
        [small_models.port("y", [4])],
        {"one": np.ones(4, "f")},
    )


def test_a_forked_child_is_told_to_spawn_and_exits(run, small):
    script = """
    core, x = ov.Core(), np.ones((1, 256), "f")
    compiled = core.compile_model(path, device, F32)
    request, queue = compiled.create_infer_request(), ov.AsyncInferQueue(compiled, 1)
    tensor = core.create_device_tensor(device, np.float32, [4])
    request.set_callback(lambda _: time.sleep(0.01))
    running = True

    def keep_busy():
        while running:
            request.start_async(x), queue.start_async(x), compiled(x), held(), request.wait()

    calls = [
        lambda: compiled(x), compiled.create_infer_request, compiled.get_memory,
        compiled.query_state, lambda: request.infer(x), request.start_async, request.wait,
        lambda: request.results,
        queue.start_async, queue.wait_all, lambda: tensor.copy_from(x[0, :4]), held,
        lambda: core.compile_model(path, device), lambda: ov.compile_model(path, device),
    ]
    compiled(x)
    (busy := threading.Thread(target=keep_busy, daemon=True)).start()
    for _ in range(8):
        if not (child := os.fork()):
            signal.alarm(10)
            for call in calls:
                try:
                    call()
                    sys.exit(f"{call} did not raise")
                except ov.DeviceError as error:
                    assert "spawn" in str(error)
            assert core.read_model(path).inputs and ov.Tensor(x).data.sum() == 256
            del compiled, request, queue, tensor, calls, call
            sys.exit(5)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status == 5, status
    running = False
    busy.join()
    assert compiled(x)[0].sum() == 256
    """
    assert run(small, script).stderr == ""


def test_a_fork_before_the_devices_are_opened_is_free_to_use_them(run, small):
    script = """
    core = ov.Core()
    model = core.read_model(path)
    child = os.fork()
    assert core.compile_model(model, device, F32)(np.ones((1, 256), "f"))[0].sum() == 256
    assert not child or os.waitpid(child, 0)[1] == 0
    """
    run(small, script)


def test_ctrl_c_ends_every_kind_of_inference_and_the_next_is_right(run, endless):
    script = """
    compiled = ov.compile_model(path, device, F32)
    long, short = ([np.array(count), np.zeros(4, "f")] for count in (1 << 40, 3))
    request, queue = compiled.create_infer_request(), ov.AsyncInferQueue(compiled, 2)
    compiled(short)
    assert is_interrupted(lambda: compiled(long)) and compiled(short)[0][0] == 3

    for callback in (None, lambda _: None):
        request.set_callback(callback)
        request.start_async(long)
        assert is_interrupted(lambda: [compiled(short) for _ in iter(int, 1)]), "no free stream"
        assert is_interrupted(request.wait)
        request.start_async(short)
        request.wait()
        assert request.results[0][0] == 3

    request.set_callback(lambda _: request.start_async(short))
    request.start_async(short)
    assert is_interrupted(request.wait)

    queue.start_async(long), queue.start_async(long)
    assert is_interrupted(queue.wait_all)
    queue.start_async(short)
    queue.wait_all()
    """
    run(endless, script)


def test_a_handler_that_raises_nothing_ends_nothing(run, endless):
    script = """
    request, signals = ov.compile_model(path, device, F32).create_infer_request(), []

    def on_signal(*_):
        signals.append(held())
        if len(signals) == 3:
            raise TimeoutError
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()

    signal.signal(signal.SIGINT, on_signal)
    try:
        is_interrupted(lambda: request.infer([np.array(1 << 40), np.zeros(4, "f")]))
    except TimeoutError:
        print(len(signals))
    """
    assert run(endless, script).stdout == "3\n"


def test_a_handler_may_close_the_model_whose_inference_it_interrupts(run, endless):
    script = """
    compiled = ov.compile_model(path, device, F32)
    request = compiled.create_infer_request()

    def shut_down(*_):
        compiled.close()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, shut_down)
    assert is_interrupted(lambda: request.infer([np.array(1 << 40), np.zeros(4, "f")]))
    assert held() == 0
    """
    assert run(endless, script).stderr == ""


def test_ctrl_c_ends_a_load_and_leaves_nothing(run, tmp_path):
    """The loop's count is known, so planning it takes long."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[n, 64] x) => (float[n, 64] y) <int64 count = {4000}> {
          y = Loop (count, , x) <body =
            b (int64 i, bool go, float[n, 64] a) => (bool on, float[n, 64] c) {
            on = Identity (go)
            c = Softmax (a)
          }>
        }""")
    onnx.save(model, tmp_path / "m.onnx")
    script = """
    core = ov.Core()
    model = core.read_model(path)
    model.reshape([1, 64])
    assert is_interrupted(lambda: core.estimate_memory([model] * 100_000, device))

    def load_for_ever():
        while True:
            core.compile_model(model, device)

    assert is_interrupted(load_for_ever) and held() == 0
    """
    run(tmp_path / "m.onnx", script)


@pytest.mark.parametrize(
    "work",
    [
        "compiled(short)",
        "compiled(long)",
        "compiled([short[0], ov.Tensor(short[1])])",
        "ov.compile_model(path, device, F32)",
        "request.start_async(long), request.wait()",
        "queue.start_async(long)",
    ],
)
def test_exit_is_clean_with_a_daemon_thread_at_work(run, endless, work):
    script = f"""
    compiled = ov.compile_model(path, device, F32)
    long, short = ([np.array(count), np.zeros(4, "f")] for count in (1 << 40, 3))
    request, queue = compiled.create_infer_request(), ov.AsyncInferQueue(compiled, 2)
    compiled(short)

    def serve():
        while True:
            {work}

    threading.Thread(target=serve, daemon=True).start()
    time.sleep(0.1)
    signal.alarm(8)
    sys.exit(4)
    """
    assert run(endless, script, status=4).stderr == ""


def test_exit_waits_for_neither_an_endless_callback_nor_an_unwanted_result(run, endless):
    script = """
    compiled = ov.compile_model(path, device, F32 | {"NUM_STREAMS": 2})
    long, short = ([np.array(count), np.zeros(4, "f")] for count in (1 << 40, 3))
    chained, forgotten = compiled.create_infer_request(), compiled.create_infer_request()
    compiled(short)
    chained.set_callback(lambda _: chained.start_async(short))
    chained.start_async(short)
    forgotten.start_async(long)
    signal.alarm(8)
    """
    assert run(endless, script).stderr == ""


def test_an_uncaught_ctrl_c_exits_without_the_queues_work(run, endless):
    script = """
    queue = ov.AsyncInferQueue(ov.compile_model(path, device, F32), 1)
    queue.start_async([np.array(1 << 40), np.zeros(4, "f")])
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)
    """
    assert run(endless, script, status=-2).stderr.endswith("KeyboardInterrupt\n")
