"""What `kconform export` does when it must not, or cannot, write a file."""

import json
import shlex
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kconform
from kconform.core.paths import CASES
from kconform.own_model.files import outs

NAMED = CASES / "founding_named_outputs.py"
GELU = """
    def build():
        x = keras.Input((4,), name="x")
        return keras.Model(x, layers.Activation("gelu", name="y")(x))
"""


@pytest.fixture
def plant(monkeypatch, planted):
    def plant(extension, fault):
        export, route = outs.FORMATS[extension]
        faulty = replace(route, driver=planted(route.name, fault).driver)
        monkeypatch.setitem(outs.FORMATS, extension, (export, faulty))

    return plant


def test_a_remedy_that_changes_values_writes_no_file(command, real_checker, write_case):
    spoiled = """
    from kconform.remedies.rules import rule

    rule("erfc_by_erf").rewrites["Erfc"] = lambda node, x: 1 - tf.math.erf(x) * 1.001
    """
    Path("m.onnx").write_text("before")
    code, out, _ = command("export", write_case(spoiled + GELU), "m.onnx")
    real_checker.pool.workers.renew()
    assert (code, Path("m.onnx").read_text()) == (1, "before"), out
    assert "m.onnx: not written" in out


def test_only_the_remedies_that_a_format_needs_are_applied(command, write_case):
    code, out, _ = command("export", write_case(GELU), "m.onnx", "m.tflite", "--report-dir=report")
    first, second = out.split("\n\n")[:2]
    assert code == 0
    assert "remedy erfc_by_erf" in first and "avoids onnx-exact-gelu, in y" in first
    assert "remedy" not in second
    lines = Path("report/results.jsonl").read_text().splitlines()
    assert [(each["route"], each["status"]) for each in map(json.loads, lines)] == [
        ("kconform_onnx", "pass"),
        ("kconform_litert", "pass"),
    ]


def test_a_wrong_file_is_not_written_and_the_others_are(command, plant):
    plant(".onnx", "tenth_of_a_percent")
    code, out, _ = command("export", NAMED, "m.onnx", "m.tflite")
    assert (code, sorted(path.name for path in Path().iterdir())) == (1, ["m.tflite"])
    assert "values at compare: prediction[" in out
    assert "tried, and works: another format, .tflite" in out


def test_another_way_is_taken_round_an_unknown_fault(command, plant):
    plant(".onnx", "usual_way_refuses")
    code, out, _ = command("export", NAMED, "m.onnx")
    assert code == 0, out
    assert "converted as on the onnx_saved_model route, since the usual one gave" in out
    assert command("check", NAMED, "--against=m.onnx")[0] == 0


def test_every_blocker_is_named_with_its_layer(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((4,), name="x")
            first = layers.Lambda(tf.math.lgamma, output_shape=(4,), name="first")(x * x + 1)
            second = layers.Lambda(tf.math.digamma, output_shape=(4,), name="second")(x * x + 1)
            return keras.Model(x, {"y": first + second})
    """)
    code, out, _ = command("export", case, "m.onnx")
    assert (code, Path("m.onnx").exists()) == (1, False)
    assert "Lgamma" in out and "in first (layers.Lambda)" in out, out
    assert "Digamma" in out and "in second (layers.Lambda)" in out, out


def test_a_model_that_cannot_be_judged_gets_no_file(command):
    case = Path(__file__).parents[1] / "cases" / "lookup_vocab.py"
    np.savez("low.npz", product=[[1], [2]], price=[[0.5], [1.5]])
    code, out, _ = command("export", case, "m.onnx", "--inputs=low.npz")
    assert "vocabulary" in out
    assert (code, Path("m.onnx").exists()) == (2, False), out


@pytest.mark.parametrize("source", ["from keras.layers import *", "if False:\n    inputs = 1"])
def test_int8_needs_inputs_that_the_loaded_module_has(command, write_case, source):
    case = write_case(f"{source}\n{textwrap.dedent(GELU)}")
    code, _, err = command("export", case, "m.tflite", "--quantize=int8")
    assert (code, Path("m.tflite").exists()) == (2, False) and "give --inputs" in err


def test_inputs_may_come_from_a_star_import(command, write_case):
    write_case("def inputs():\n    return {'x': np.sin(range(240)).reshape(60, 4)}", "rows")
    case = write_case(f"from rows import *\n{textwrap.dedent(GELU)}")
    assert command("export", case, "m.tflite", "--quantize=int8")[0] == 0


def test_a_model_too_large_to_keep_gets_two_remedies(command, real_checker, write_case):
    """Its weights differ each time that it is built, so it must not be built again either."""
    case = write_case("""
        import kconform.worker.cache

        kconform.worker.cache.KEPT_PARAMETERS = 1

        def build():
            x = keras.Input((4,), name="x")
            dense = layers.Dense(5, "gelu")
            y = dense(x)
            dense.kernel.assign(np.random.default_rng().normal(size=(4, 5)))
            return keras.Model(x, {"y": y, "label": ops.argmax(y, axis=-1)})
    """)
    code, out, err = command("export", case, "m.onnx")
    real_checker.pool.workers.renew()
    assert code == 0 and out.count("  remedy ") == 2, out + err


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("m.pb", "cannot tell the format of m.pb; end it with one of .tflite"),
        ("folder.onnx", "is a folder"),
        ("notes.mlpackage", "holds no Core ML package"),
        ("source.bin/m.onnx", "which is read"),
        ("source.xml", "which is read"),
        ("link.onnx", "which is read"),
        ("notes.mlpackage/mine.txt/m.onnx", "is not a folder"),
    ],
)
def test_a_bad_out_is_refused_before_any_work(fresh_command, out, message):
    Path("source.bin").write_text("a model")
    Path("link.onnx").symlink_to("source.bin")
    Path("folder.onnx").mkdir()
    Path("notes.mlpackage").mkdir()
    Path("notes.mlpackage/mine.txt").write_text("mine")
    code, _, err = fresh_command("export", "source.bin", "fine.tflite", out)
    assert code == 2 and message in err, err
    assert (Path("source.bin").read_text(), Path("fine.tflite").exists()) == ("a model", False)


def test_check_ends_with_the_export_that_mends_it(command, write_case):
    case = write_case(GELU, "my net")
    code, out, _ = command("check", case, "--route=onnx", "--no-repro", "--shape=2,4")
    program, *args = shlex.split(out.strip().splitlines()[-1])
    assert (code, program, args[2]) == (1, "kconform", "my net.onnx"), out
    code, out, _ = command(*args)
    assert code == 0 and "inputs:  x float32[2,4]" in out


def test_check_offers_no_export_for_a_fault_without_a_remedy(command):
    code, out, _ = command("check", CASES / "int64_add_large.py", "--route=coreml", "--no-repro")
    assert code == 1 and "known issue" in out and "kconform export" not in out


def test_the_python_api_tells_what_it_wrote(command, plant, onnx):
    plant(".tflite", "tenth_of_a_percent")
    report = kconform.export(NAMED, "new/m.onnx", "m.tflite", opset=13)
    assert (bool(report), report.written) == (False, (Path("new/m.onnx"),))
    assert [(f.route, f.kind) for f in report.findings] == [("kconform_litert", "values")]
    assert onnx.load("new/m.onnx").opset_import[0].version == 13
    with pytest.raises(kconform.InputError, match="a path of its own"):
        kconform.export(NAMED, ["m.onnx"])


def test_the_suite_fails_on_a_written_file_that_is_wrong(run_suite):
    run = run_suite(
        *("-p", "plant", "suites/test_export.py", "--route=kconform_onnx", "--no-repro"),
        env={"PLANT": "kconform_onnx:file_renamed_afterwards"},
    )
    assert run.code == 1, run.output
    assert "kconform_onnx/cpu: names at compare" in run.output


def test_a_fault_is_listed_once_and_a_file_that_never_ran_has_no_wrong_values(command, write_case):
    source = """
    def build():
        x = keras.Input((4,), dtype="int32", name="x")
        y = layers.Activation("gelu")(ops.cast(ops.bitwise_and(x, 6), "float32"))
        return keras.Model(x, {"y": y, "z": ops.bitwise_and(x, 3)})
    """
    code, out, _ = command("export", write_case(source), "m.onnx")
    assert code == 1 and out.count("known issue onnx-bitwiseand") == 1, out
    assert "values do not pass" not in out


def test_a_cut_that_takes_one_size_still_proves_a_known_issue(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((3, 2), dtype="float64", name="x")

            def scan(rows):
                rows = ops.transpose(rows, (1, 0, 2))
                return ops.scan(lambda h, row: [ops.tanh(h) + row] * 2, rows[0], rows)[1]

            return keras.Model(x, {"y": layers.Lambda(scan, dtype="float64")(x)})
    """)
    code, out, _ = command("export", case, "m.xml")
    assert code == 1 and "known issue openvino-float64-in-float32" in out, out
