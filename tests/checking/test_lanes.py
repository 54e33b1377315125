"""Lanes work at the same time, give what one lane gives, and stop together."""

import json
import os
import threading
from contextlib import closing

import pytest

from kconform.checking.checker import Checked
from kconform.checking.lanes import Lanes, Task
from kconform.core.backend import Framework
from kconform.core.errors import InputError
from kconform.core.paths import CASES
from kconform.core.result import Verdict

pytestmark = pytest.mark.xdist_group("lanes")


def result(answer, **more):
    return Checked(str(answer), "pinned", (), "route", "cpu", Verdict(), **more)


@pytest.fixture
def lanes(new_workers):
    with closing(Lanes(new_workers(), 2)) as made:
        yield made


def answers_of(lanes, tasks):
    return [each.case for _, each in sorted(lanes.run(tasks, Framework()))]


def pid(checker):
    return result(checker.pool.ask("os:getpid", {}))


def meeting(barrier):
    def work(checker):
        barrier.wait(60)
        return pid(checker)

    return work


def test_groups_run_at_once_each_on_one_worker_and_later_work_follows_them(lanes):
    met = meeting(threading.Barrier(2))
    a, b, a_again = answers_of(lanes, [Task("a", met), Task("b", met), Task("a", pid)])
    assert a == a_again != b
    assert answers_of(lanes, [Task(1, pid, "b"), Task(2, pid, "a"), Task(3, pid, "b")]) == [b, a, b]


def test_what_runs_out_of_memory_is_done_again_alone(lanes):
    answers = iter([result("too large", lacked_memory=True), result("it fits")])
    threads = []

    def hungry(checker):
        threads.append(threading.current_thread())
        return next(answers)

    assert answers_of(lanes, [Task("a", hungry), Task("b", pid)])[0] == "it fits"
    assert [each is threading.main_thread() for each in threads] == [False, True]


def test_an_error_in_one_lane_ends_the_worker_of_another(lanes):
    barrier, workers = threading.Barrier(2), []

    def hang(checker):
        workers.append(checker.pool.ask("os:getpid", {}))
        barrier.wait(60)
        checker.pool.ask("signal:pause", {})

    def refuse(checker):
        barrier.wait(60)
        raise InputError("bad model")

    with pytest.raises(InputError, match="bad model"):
        answers_of(lanes, [Task("a", hang), Task("b", refuse)])
    with pytest.raises(ProcessLookupError):
        os.kill(workers[0], 0)


@pytest.fixture
def in_lanes(command, monkeypatch):
    def run(count, *args):
        monkeypatch.setattr("kconform.own_model.request.capacity", lambda each: count)
        return command(*args)

    return run


def test_check_gives_the_same_report_in_two_lanes_as_in_one(in_lanes, tmp_path):
    routes = ["--route=concrete", "--route=saved_model", "--route=onnx", "--no-repro"]
    seen = []
    for count in (1, 2):
        code, out, err = in_lanes(count, "check", CASES / "named_list_outputs.py", *routes)
        lines = (tmp_path / "reports" / "latest" / "results.jsonl").read_text().splitlines()
        verdicts = sorted(line[6:] for line in err.splitlines() if line.startswith("["))
        seen.append((code, out, verdicts, list(map(json.loads, lines))))
    assert seen[0] == seen[1]
    assert len(seen[0][2]) == len(seen[0][3]) == 3


def test_the_table_is_printed_before_findings_are_looked_into(in_lanes, monkeypatch, capfd):
    printed = []

    def explained(self, result, *_):
        printed.append(capfd.readouterr().out)
        return result

    monkeypatch.setattr("kconform.checking.explain.explainer.Explainer.explained", explained)
    in_lanes(1, "check", CASES / "int_floordiv_negative.py", "--route=onnx")
    assert "fail: values" in printed[0]


SCRIPT = """
import os, time
def build():
    os.mkdir({busy!r})
    time.sleep(1)
    os.rmdir({busy!r})
    x = keras.Input((3,), name="x")
    dense = layers.Dense(2)
    model = keras.Model(x, {{"y": dense(x)}})
    dense.kernel.assign(np.random.default_rng().normal(size=(3, 2)))
    return model
"""


def test_a_script_never_runs_twice_at_once(in_lanes, write_case, tmp_path):
    path = write_case(SCRIPT.format(busy=str(tmp_path / "busy")))
    code, _, err = in_lanes(2, "check", path, "--route=concrete", "--route=keras_file")
    assert code == 0, err


def test_the_files_of_one_export_hold_the_same_weights(in_lanes, write_case, tmp_path):
    tally = tmp_path / "tally"
    source = SCRIPT.format(busy=str(tmp_path / "busy")) + f"open({str(tally)!r}, 'a').write('x')\n"
    code, _, err = in_lanes(2, "export", write_case(source), "m.onnx", "m.tflite")
    assert (code, tally.read_text()) == (0, "x"), err


def test_a_saved_model_is_exported_side_by_side(in_lanes, samples, tmp_path):
    code, out, _ = in_lanes(2, "export", samples / "dense.keras", "b.onnx", "a.tflite")
    assert code == 0
    assert out.index("b.onnx: written") < out.index("a.tflite: written")
    assert (tmp_path / "a.tflite").stat().st_size and (tmp_path / "b.onnx").stat().st_size
