"""Real processes that share a budget, and `tonnage top`, which shows them."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios

import pytest
import small_models

KEY = "ALL_PROCESSES_MEMORY_BUDGET"
SERVER = """
import json, os, sys, time
import numpy as np
import tonnage as ov

core, device, networks = ov.Core(), sys.argv[1], []

def load(path, **config):
    networks.append(core.compile_model(path, device, {"INFERENCE_PRECISION_HINT": "f32", **config}))
    return networks[-1].get_memory().name

def run(index):
    return float(networks[index](np.ones((1, 256), "f"))[0].sum())

def estimate(path, **config):
    found = core.estimate_memory(path, device, {"INFERENCE_PRECISION_HINT": "f32", **config})
    return found.fits, found.available_bytes

def budget(size):
    core.set_property(device, {"ALL_PROCESSES_MEMORY_BUDGET": size})

def fork():
    return os.fork() or time.sleep(60) or os._exit(0)

for line in sys.stdin:
    try:
        answer = eval(line)
    except ov.OverBudget as error:
        answer = {"key": error.budget_key, "holders": error.holders, "text": str(error)}
    except ov.InvalidArgument as error:
        answer = {"text": str(error)}
    print(json.dumps(answer), flush=True)
"""


class Server(subprocess.Popen):
    """A process that evaluates the lines that it is sent."""

    def send(self, line):
        print(line, file=self.stdin, flush=True)

    def answer(self):
        return json.loads(self.stdout.readline())

    def __call__(self, line):
        self.send(line)
        return self.answer()


@pytest.fixture
def folder(tmp_path):
    return {"TONNAGE_RUNTIME_DIR": str(tmp_path / "run")}


@pytest.fixture
def start(ov, build_dir, device, folder):
    servers = []

    def start(**variables):
        environment = os.environ | folder | variables | {"PYTHONPATH": str(build_dir / "python")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        servers.append(
            Server([sys.executable, "-W", "ignore", "-c", SERVER, device], env=environment, **pipes)
        )
        return servers[-1]

    yield start
    for server in servers:
        with server:
            server.kill()


@pytest.fixture
def path(tmp_path):
    return str(small_models.dense(tmp_path / "faces.onnx", 256, name="main_graph"))


@pytest.fixture
def size(cli, path):
    return cli.json("estimate", path, "--precision", "f32")["device"]["device_bytes"]


@pytest.fixture
def top(cli, folder, path):
    name = cli.json("estimate", path)["device"]["name"]
    return lambda: json.loads(cli("top", "-d", name, "--json", env=folder).stdout)["devices"][0]


def test_as_many_racers_succeed_as_fit_and_a_kill_frees_a_claim(start, path, size, top):
    racers = [start() for _ in range(5)]
    for racer in racers:
        racer(f"budget({3 * size})")
    for _ in range(3):
        for racer in racers:
            racer("networks.clear()")
        for racer in racers:
            racer.send(f"load({path!r})")
        answers = [racer.answer() for racer in racers]
        winners = [
            racer for racer, said in zip(racers, answers, strict=True) if said == "main_graph"
        ]
        assert len(winners) == 3
        assert [said["key"] for said in answers if said != "main_graph"] == [KEY] * 2
    assert [winner("run(0)") for winner in winners] == [256] * 3
    assert top()["claimed_bytes"] == top()["budget_bytes"] == 3 * size

    loser = next(racer for racer in racers if racer not in winners)
    refusal = loser(f"load({path!r})")
    assert refusal["holders"] == {f"main_graph (pid {winner.pid})": size for winner in winners}
    assert refusal["text"].count(path) == 4
    orphan = winners[0]("fork()")
    winners[0].kill()
    winners[0].wait()
    assert loser(f"load({path!r})") == "main_graph"
    os.kill(orphan, signal.SIGKILL)
    assert {process["pid"] for process in top()["processes"]} == {r.pid for r in racers} - {
        winners[0].pid
    }


def test_estimates_adapt_and_eviction_see_a_budget_that_another_process_set(
    start, path, size, tmp_path
):
    other, own = start(), start()
    assert own(f"estimate({path!r}, {KEY}={size - 1})") == [False, size - 1]
    other(f"load({path!r}, {KEY}={2 * size - 1})")
    assert own(f"estimate({path!r})") == [False, size - 1]
    assert own(f"load({path!r}, {KEY}={size})")["key"] == KEY
    assert own(f"core.get_property(device, '{KEY}')") == "NONE"

    other(f"budget({2 * size + size // 2})")
    assert own(f"estimate({path!r})") == [True, size + size // 2]
    for _ in range(3):
        assert isinstance(own(f"load({path!r}, RESIDENCY='ON_DEMAND')"), str)
    assert [own(f"run({index})") for index in (0, 1, 2, 0)] == [256] * 4
    resident = "[network.get_property('GPU_RESIDENCY')['resident'] for network in networks]"
    assert own(resident) == [1, 0, 0]
    too_large = own(f"core.create_device_tensor(device, 'u8', [{2 * size}]) and None")
    assert too_large["key"] == KEY and own(resident) == [1, 0, 0]

    own("networks.clear()")
    rows = small_models.dense(tmp_path / "rows.onnx", 256, rows=256)
    assert own(f"load({str(rows)!r})")["key"] == KEY
    assert own(f"load({str(rows)!r}, OVER_BUDGET='ADAPT')") == "rows"


def test_an_estimate_names_the_file_and_the_budget(start, cli, folder, path, size):
    start()(f"load({path!r}, {KEY}={2 * size - 1})")
    (network,) = cli.json("estimate", path, "--precision", "f32", env=folder)["networks"]
    assert (network["file"], network["fits"], network["limit"]) == (path, False, KEY)
    assert KEY in cli("estimate", path, "-d", cli.device, "--precision", "f32", env=folder).stdout


def test_an_unusable_folder_breaks_only_a_budget(start, cli, path):
    unusable = {"TONNAGE_RUNTIME_DIR": path + "/below a file"}
    server = start(**unusable)
    assert server(f"load({path!r})") == "main_graph" and server("run(0)") == 256
    assert server(f"estimate({path!r})")[0]
    assert "below a file" in server("budget('1GiB')")["text"]
    assert "TONNAGE_RUNTIME_DIR" in cli("top", env=unusable, status=2).stderr


def test_an_export_does_not_carry_the_budget(start, path, tmp_path):
    server, exported = start(), str(tmp_path / "exported")
    server(f"load({path!r}, {KEY}='1GiB'), networks[0].export_model({exported!r}), budget(None)")
    assert server(f"core.import_model({exported!r}, device).get_property('{KEY}')") == "NONE"
    assert server(f"core.import_model({exported!r}, device).get_memory().file") == exported


def test_top_shows_each_network_with_its_file(start, cli, folder, path, top, tmp_path):
    assert top()["processes"] == []
    server = start()
    hostile = small_models.dense(tmp_path / "other.onnx", 256, name="\x1b[2Jwipe")
    server(f"load({path!r}), load({path!r}, MEMORY_BUDGET='1MiB'), load({str(hostile)!r}), run(1)")
    server("networks.append(core.create_device_tensor(device, 'u8', [1024]))")
    expected = server(
        "[(o.name, o.file, o.current_bytes, o.breakdown)"
        " for o in core.get_memory_snapshot(device).owners if o.file]"
    )
    (process,) = top()["processes"]
    fields = ("name", "file", "current_bytes", "breakdown")
    assert [[network[field] for field in fields] for network in process["networks"]] == expected
    assert expected[1][:2] == ["main_graph#2", path] and process["pid"] == server.pid
    assert [owner["current_bytes"] for owner in process["other_owners"]] == [1024]
    assert server("core.get_all_processes_snapshot(device).processes[0].pid") == server.pid
    assert f'network="main_graph#2",file="{path}"}} 1' in server("core.get_prometheus_text()")

    text = cli("top", env=folder).stdout
    assert re.search(rf"main_graph#2 .* KiB #+.* 1\.0 MiB {path}\n", text)
    assert "\x1b" not in text and r"\x1b[2Jwipe" in text


@pytest.mark.parametrize("ending", ["key", "signal"])
def test_top_follows_changes_and_gives_the_terminal_back(start, cli, folder, path, ending):
    server, (keyboard, terminal) = start(), pty.openpty()
    before = termios.tcgetattr(terminal)
    command, environment = [cli.path, "top", "-n", "0.05"], os.environ | folder | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=environment) as view:

        def wait_for(text):
            seen = b""
            while text not in seen:
                if not select.select([keyboard], [], [], 30)[0] or len(seen) > 1 << 20:
                    view.kill()
                    pytest.fail(f"no {text} in {seen[-2000:]}")
                seen += os.read(keyboard, 4096)

        wait_for(b"No Tonnage process")
        server(f"load({path!r})")
        wait_for(b"faces.onnx")
        os.write(keyboard, b"q") if ending == "key" else view.terminate()
        wait_for(b"\x1b[?1049l")
    assert view.returncode == 0 and termios.tcgetattr(terminal) == before
    os.close(keyboard), os.close(terminal)


def test_a_cache_that_pocl_cannot_write_is_named(cli, path):
    command = [cli.path, "run", path, "-d", "CPU", "--random"]
    environment = os.environ | {"POCL_CACHE_DIR": path + "/cache"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode == 0:
        pytest.skip("the CPU's driver is not PoCL")
    assert done.returncode == 1 and f"'{path}/cache'. Set POCL_CACHE_DIR" in done.stderr
