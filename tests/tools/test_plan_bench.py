import csv
import itertools
import subprocess

import pytest


@pytest.fixture
def plan_bench(build_dir):
    def run(*arguments):
        command = [build_dir / "bin" / "plan_bench", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def packed_size(output):
    """The arena's size, once no two buffers are found to collide."""
    rows = [
        [int(row[key]) for key in ("lower", "upper", "offset", "size")]
        for row in csv.DictReader(output.splitlines())
    ]
    for (lower, upper, offset, size), other in itertools.combinations(rows, 2):
        live_together = lower < other[1] and other[0] < upper
        assert not (live_together and offset < other[2] + other[3] and other[2] < offset + size)
    return max(offset + size for _, _, offset, size in rows)


def test_rows_come_back_in_order_with_an_offset(plan_bench, tmp_path):
    path = tmp_path / "problem.csv"
    path.write_bytes(b"\xef\xbb\xbfid,lower,upper,size\r\nb,0,2,4\r\na, 1, 3, 8\r\n\r\nc,2,4,4")
    output = plan_bench(path).stdout
    rows = [line.rsplit(",", 1)[0] for line in output.splitlines()]
    assert rows == ["id,lower,upper,size", "b,0,2,4", "a,1,3,8", "c,2,4,4"]
    assert packed_size(output) == 12


@pytest.mark.parametrize("row", ["a,0,1", "a,0,1,-4", "a,2,1,4", "a,0,1,1e3", f"a,0,1,{2**63}"])
def test_a_bad_row_is_refused_by_line(plan_bench, tmp_path, row):
    path = tmp_path / "problem.csv"
    path.write_text(f"id,lower,upper,size\n{row}\n")
    done = plan_bench(path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "line 2" in done.stderr


def test_hard_problems_pack_close_to_their_known_capacity(plan_bench, corpus):
    problems = sorted((corpus / "planner").glob("*.csv"))
    assert problems
    for path in problems:
        capacity = int(path.name.split(".")[1])
        output = plan_bench(path).stdout
        assert output.count("\n") == len(path.read_text().splitlines())
        assert packed_size(output) <= 1.10 * capacity, path.name
