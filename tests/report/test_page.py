"""index.html, in headless Chromium."""

import re
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from browsing import (
    HOSTILE,
    ROWS_THAT_DO_NOT_ADD_UP,
    assert_adds_up,
    assert_fits_a_phone,
    copied,
    counts,
    facts,
    texts,
)
from markupsafe import Markup
from playwright.sync_api import expect

from kconform.checking.explain.explanation import Blame, Explanation
from kconform.checking.known.files import load_known_issues
from kconform.cli import main
from kconform.core.finding import Part
from kconform.core.paths import CASES
from kconform.core.reason import Reason, Why
from kconform.core.result import Margin, Verdict
from kconform.core.stack import Stack
from kconform.processes.description import describe_run
from kconform.report.directory import ReportDirectory, redraw
from kconform.report.page import page
from kconform.report.reading import RunReport
from kconform.routes import ROUTES
from made_reports import (
    check,
    edit_run,
    misnamed,
    passed,
    raised,
    together,
    unsure,
    write_report,
    wrong,
)

pytestmark = pytest.mark.xdist_group("page")

SILENT, REFUSED, RENAMED = (
    "onnx-floor-divide-truncates",
    "onnx-exact-gelu",
    "export-numbers-outputs",
)
RELEASED = Path(__file__).parents[1] / "released"
NOT_TAKEN = Verdict(reason=Reason.of(Why.UNSUPPORTED, "the device lacks an op"))
SKIPPED_FOR_NOTHING = Verdict(reason=Reason(Why.OTHER, "no reason"))


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    several = ("ops.sin", "ops.cos")
    new = check(HOSTILE, wrong(detail=HOSTILE), ops=several, cause="z-new", family="loops")
    results = [
        replace(new, suspects=several[:1]),
        check("silent", wrong(known=SILENT), ops=("ops.floor_divide",)),
        check("refused", raised("InvalidGraph: No Op registered for Erfc", REFUSED), ops=several),
        check("renamed", misnamed("output_0", RENAMED), "litert", several),
        check("unsure", unsure(), ops=()),
        *(check(f"fine{n}", passed(), "litert", several[: n % 2 + 1], None, "z") for n in range(5)),
        *(
            replace(
                check("a", Verdict(reason=Reason.of(Why.DEVICE_ABSENT, "no card"))), device=device
            )
            for device in ("cuda", "tensorrt")
        ),
    ]
    folder = tmp_path_factory.mktemp("suite")
    run = describe_run(Stack("python", {"keras": "3"}), command="run", stack="latest")
    directory = ReportDirectory(folder, run, load_known_issues())
    layers = Margin("first", 1e-8, 1e-6), Margin(HOSTILE, 0.5, 1e-6)
    where = "z-new", "onnx", "cpu", new.verdict.findings[0], HOSTILE, (HOSTILE,), "", ""
    blame = Blame(Part.CONVERTER, "tf2onnx", "why")
    directory.explain(Explanation(*where, blame, layers=layers, script=HOSTILE))
    for result in results:
        directory.add(result)
    directory.finish(True, exit_code=1)
    return folder


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    folder, bad = tmp_path_factory.mktemp("stacks"), check("a", wrong(), cause="z-new")
    stacks = {
        "old": [check("a"), check("b", route="litert"), check("c", SKIPPED_FOR_NOTHING)],
        HOSTILE: [bad, check("b", route="litert"), check("c")],
        "next": [bad],
    }
    parts = [
        write_report(folder / str(n), results, {"keras": name}, stack=name, **stopped)
        for n, (name, results) in enumerate(stacks.items())
        for stopped in [{"stopped": "budget"} if name == HOSTILE else {}]
    ]
    assert main(["report", *map(str, parts), f"--report-dir={folder / 'all'}"]) == 0
    return folder / "all"


@pytest.mark.parametrize(
    ("results", "fields", "title"),
    [
        ([passed()], {}, "✓ no new finding"),
        ([misnamed("z")], {}, "✓ no new finding"),
        ([wrong()], {}, "✗ 1 new finding"),
        ([], {}, "? nothing was judged"),
        ([unsure()], {}, "? nothing was judged"),
        ([passed()], {"complete": False}, "? incomplete: no new finding"),
        ([passed()], {"selection": ["-k", "a b"]}, "? partial run: no new finding"),
        ([passed()], {"shard": [1, 2]}, "? partial run: no new finding"),
        ([passed()], {"exit_code": 1}, "✗ the run failed, though with no new finding"),
        ([passed(), misnamed("z")], {"command": "check"}, "✗ 1 of 2 checks failed"),
        ([passed(), unsure()], {"command": "check"}, "? 1 of 2 checks passed, the rest had no"),
        ([wrong(), NOT_TAKEN], {"command": "check"}, "✗ 1 of 2 checks failed, and a device refus"),
        ([passed()], {"command": "check"}, "✓ 1 of 1 check passed"),
        ([passed()], {"command": "export", "files": [{"name": "a", "size": None}]}, "✗ 1 of 1 f"),
    ],
)
def test_the_title_is_never_greener_than_the_exit_code(tmp_path, results, fields, title):
    checks = [check(f"case{n}", verdict) for n, verdict in enumerate(results)]
    source = (write_report(tmp_path, checks, **fields) / "index.html").read_text()
    for tag in ("title", "h1"):
        inside = re.search(rf"(?s)<{tag}\b.*?>(.*?)</{tag}>", source)[1]
        assert Markup(inside).striptags().startswith(title)
    assert ("The run kept to -k 'a b'." in Markup(source).striptags()) == ("selection" in fields)


def test_every_view_of_a_suite_adds_up_and_absent_devices_take_one_line(browse, suite):
    tab = browse(suite)
    assert texts(tab, "#matrix thead th")[1:] == ["litertcpu", "onnxcpu"]
    assert texts(tab, "#absent summary") == [
        "Not on this machine: 2 of the routes and devices, with 2 skipped checks"
    ]
    assert texts(tab, "#shown") == ["10 of 10 checks shown. 2 more could not run here."]
    assert counts(tab) == {"✗≠": 1, "≠": 1, "∅": 1, "⇄": 1, "?": 1, "✓": 5}
    assert_adds_up(tab, suite)
    assert_fits_a_phone(tab)


def test_silently_wrong_has_a_filter_and_a_list_for_each_route(browse, suite):
    tab = browse(suite)
    tab.get_by_label("only silently wrong").check()
    assert counts(tab) == {"✗≠": 1, "≠": 1}
    assert "The filters hide 8, of which 2 failed." in texts(tab, "#shown")[0]
    headings, lists = (texts(tab, f"#route-onnx-cpu {tag}") for tag in ("h3", "li"))
    lists = [each.split()[0] for each in lists]
    assert dict(zip(headings, lists, strict=True)) == {
        "✗≠ 1 new, silently wrong": "z-new",
        "≠ 1 silently wrong": SILENT,
        "∅ 1 refused": REFUSED,
        "? 1 inconclusive": "no",
    }


def test_the_url_holds_the_place_for_links_reload_and_back(browse, suite):
    tab = browse(suite)
    tab.select_option("[name=rows]", "op")
    tab.get_by_label("Search").press_sequentially("floor")
    tab.locator("#matrix button").click()
    for each in (browse(suite, "#" + tab.url.partition("#")[2]), tab):
        each.reload()
        assert texts(each, "#matrix tbody th") == ["ops.floor_divide"]
        expect(each.locator("#checks code")).to_have_text("silent")
    tab.get_by_role("link", name=f"known {SILENT}").click()
    expect(tab.locator(f"#known-{SILENT}")).to_be_in_viewport()
    expect(tab.locator("#cell")).to_be_hidden()
    tab.go_back()
    expect(tab.locator("#checks code")).to_be_visible()
    tab.go_back()
    expect(tab.locator("#cell")).to_be_hidden()
    tab.go_back()
    expect(tab.get_by_label("Search")).to_have_value("")
    assert "ops.sin" in texts(tab, "#matrix tbody th")
    expect(browse(suite, f"#known-{REFUSED}").locator(f"#known-{REFUSED}")).to_be_in_viewport()
    assert counts(browse(suite, "#rows=%&route=gone&cell=none&open=none")).total() == 10


def test_the_keyboard_reaches_every_cell_and_comes_back_from_it(browse, suite):
    tab = browse(suite)
    tab.locator(".status .copy-link").focus()
    focused, names = tab.locator(":focus"), []
    tab.keyboard.press("Tab")
    for _ in range(tab.locator("#matrix button").count()):
        names.append(focused.get_attribute("data-cell"))
        tab.keyboard.press("ArrowRight")
    assert len(set(names)) == len(names) == 6
    tab.keyboard.press("ArrowUp")
    tab.keyboard.press("Enter")
    expect(tab.locator("#cell-title")).to_have_text("pinned on onnx/cpu")
    tab.keyboard.press("Escape")
    expect(focused).to_have_attribute("data-cell", "pinned on onnx/cpu")
    expect(tab).not_to_have_url(re.compile("cell="))


def test_text_from_a_model_stays_text(browse, suite):
    tab = browse(suite, "#rows=case")
    assert copied(tab, "repro.py") == HOSTILE
    tab.get_by_label(f"{HOSTILE} on onnx/cpu").click()
    assert texts(tab, "#checks code") == [HOSTILE]
    assert (tab.locator("img").count(), tab.evaluate("window.ran")) == (0, None)
    assert tab.locator(".chart .over").count() == 1


def test_a_check_shows_a_known_fault_in_full(browse, command):
    case, folder = CASES / "int_floordiv_negative.py", Path("r")
    code, out, _ = command("check", case, "--route=onnx", "--route=concrete", "--report-dir=r")
    tab, stored = browse(folder), folder / "findings" / SILENT
    assert (code, tab.title()) == (1, "✗ 1 of 2 checks failed · kconform")
    told = facts(tab, f"finding-{SILENT}")
    assert (told["Expected"], told["Actual"], told["Script"]) == ("-4", "-3", "verified")
    assert "floor_divide" in told["First diverges"]
    assert told["Remedy"].partition("to avoid this. ")[2] in out and "sign" in told["Remedy"]
    assert told["Command"] == out.splitlines()[-1].strip()
    assert (stored / "issue.md").read_text().splitlines()[0] == (
        "# tf2onnx (onnx/cpu): Keras ops.floor_divide on int32 silently gives wrong values: "
        "-3, where Keras gives -4"
    )
    assert copied(tab, "repro.py") == (stored / "repro.py").read_text()
    assert copied(tab, "issue.md") == (stored / "issue.md").read_text()
    assert copied(tab, "To get files") == out.splitlines()[-1].strip()
    assert_adds_up(tab, folder)
    assert_fits_a_phone(tab)


def test_an_export_shows_its_files_and_what_blocked_one(browse, command, write_case):
    model = write_case("""
        def build():
            x = keras.Input((3,), batch_size=2, dtype="int32", name="x")
            return keras.Model(x, {"y": ops.bitwise_xor(x, x + 3)})
    """)
    code, out, _ = command("export", model, "m.onnx", "m.tflite", "--report-dir=r")
    tab = browse(Path("r"))
    assert (code, tab.title()) == (1, "✗ 1 of 2 files not written · kconform"), out
    blocked, written = texts(tab, "#files li")
    assert blocked == "m.onnx ✗ not written" and written.startswith("m.tflite ✓ written, ")
    line = "InvalidGraph: no support for this use of BitwiseXor"
    assert texts(tab, ".finding h3 + .detail") == [line] and f"{line}\n" in out
    assert "No Op registered for BitwiseXor" in Path(re.search(r"log: (\S+)", out)[1]).read_text()
    assert_adds_up(tab, Path("r"))
    assert_fits_a_phone(tab)


def test_an_unfit_file_shows_the_layers_that_lose_most(browse, command, write_case):
    model = write_case("""
        def build():
            x = keras.Input((40,), name="x")
            both = layers.Concatenate(name="both")([x, x * 1e4])
            return keras.Model(x, {"y": layers.Dense(3)(ops.tanh(both)[:, :40])})

        def inputs():
            return {"x": np.random.default_rng(0).normal(size=(60, 40)).astype("float32")}
    """)
    command("export", model, "m.tflite", "--quantize=int8", "--integer-only", "--report-dir=r")
    tab = browse(Path("r"))
    [file] = texts(tab, "#files > ul > li")
    assert file.startswith("m.tflite ✗ not written") and "against the float file" in file
    assert "int8, integers only; unfit by the default limit of 10% lost rows, on 30 unseen" in file
    assert texts(tab, "#findings summary strong") == [
        "too far from Keras on kconform_litert/xnnpack"
    ]
    assert "both" in texts(tab, "#files .chart tr:has(.over) th")
    assert "arith.constant" not in file
    assert_fits_a_phone(tab)
    ticks = [each.bounding_box() for each in tab.locator(".chart .track span").all()]
    assert len(ticks) == 3
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(ticks))


def test_stacks_side_by_side_and_filtered(browse, merged):
    tab = browse(merged)
    names = ["old", HOSTILE, "next"]
    assert tab.title().startswith("✗ partial run: 1 new finding")
    assert texts(tab, "#matrix thead th")[1:] == names
    assert texts(tab, "#stacks tbody tr:nth-child(2) td") == names
    assert texts(tab, "#matrix td") == ["✓ 2○ 1", "✗≠ 1✓ 2", "✗≠ 1"]
    assert texts(tab, ".gap") == [f"{HOSTILE} stopped at its time budget."]
    assert texts(tab, ".finding .stack") == [f"{HOSTILE} 1", "next 1"]
    assert_adds_up(tab, merged)
    tab.select_option("[name=columns]", "both")
    assert texts(tab, "#matrix thead small") == [*names[:2], *names]
    tab.get_by_label("only where stacks differ").check()
    assert texts(tab, "#matrix tbody :is(th, td)") == ["a", "✓ 1", "✗≠ 1", "✗≠ 1"]
    assert_fits_a_phone(tab)
    tab.select_option("[name=stack]", label="next")
    tab.locator("#matrix button").click()
    assert texts(tab, "#checks .stack") == ["next"]
    assert tab.locator("img").count() == 0


def test_a_model_merged_with_a_suite_has_a_verdict_for_each_and_adds_up(browse, tmp_path):
    lost, fine = misnamed("z", RENAMED), passed()
    gone = Verdict(reason=Reason.of(Why.DEVICE_ABSENT, "no card"))
    two_faults = together(wrong(known=SILENT), lost)

    reasons = [Verdict(reason=Reason(Why.OTHER, f"reason {n}")) for n in range(7)]
    verdicts = [two_faults, lost, fine, NOT_TAKEN, *reasons]
    runs = {
        "suite": [check(f"case{n}", each, "litert") for n, each in enumerate(verdicts)],
        "model": [check("mine", lost, "litert"), check("mine", gone, "onnx")],
        "killed": [check("a", fine), check("b", lost, "litert")],
    }
    write_report(tmp_path / "suite", runs["suite"])
    write_report(tmp_path / "model", runs["model"], stack="mine", command="check")
    write_report(tmp_path / "killed", runs["killed"], {"keras": "2"}, False, stack="old")
    folders = [str(tmp_path / name) for name in runs]
    assert main(["report", *folders, f"--report-dir={tmp_path / 'all'}"]) == 0
    tab = browse(tmp_path / "all")
    assert texts(tab, "h1") == [
        "✗ incomplete: model: 1 of 1 check failed; suite (13 checks): no new finding"
    ]
    assert texts(tab, "#stacks tbody tr:first-child td") == ["11", "1", "2"]
    assert texts(tab, ".finding summary .quiet") == ["in 4 checks: latest 2 mine 1 old 1"]
    assert texts(tab, "#route-litert-cpu .further li") == [f"⇄ names lost{RENAMED} in 1 check"]
    assert_adds_up(tab, tmp_path / "all")


def test_a_cause_whose_result_a_kill_cut_off_counts_as_a_new_finding(browse, tmp_path):
    folder = write_report(tmp_path, [check("a"), check("b", wrong(), cause="z")], complete=False)
    lines = (folder / "results.jsonl").read_text().splitlines(keepends=True)
    (folder / "results.jsonl").write_text(lines[0])
    edit_run(folder, lines={})
    redraw(folder)
    tab = browse(folder)
    assert texts(tab, "h1") == ["✗ incomplete: 1 new finding"]
    assert texts(tab, ".finding summary .quiet") == ["in no check that this report kept"]
    assert_adds_up(tab, folder)


def test_released_reports_open_whole_and_merge_with_todays(browse, suite, tmp_path):
    released = [shutil.copytree(RELEASED / name, tmp_path / name) for name in ("check", "suite")]
    assert main(["report", *map(str, (*released, suite)), f"--report-dir={tmp_path / 'all'}"]) == 0
    for folder in released:
        redraw(folder)
        tab, [stored] = browse(folder), (folder / "findings").iterdir()
        assert copied(tab, "repro.py") == (stored / "repro.py").read_text()
        assert_adds_up(tab, folder)
    told = facts(browse(released[0]), f"finding-{SILENT}")
    assert told["Remedy"].startswith("This report does not record whether a remedy is known")
    tab = browse(tmp_path / "all")
    assert "sign correction" in facts(tab, f"finding-{SILENT}")["Remedy"]
    assert_adds_up(tab, tmp_path / "all")


def test_every_back_end_and_device_fits_on_the_first_screen_of_a_phone(browse, tmp_path):
    places = [(route.name, device) for route in ROUTES.values() for device in route.devices]
    verdicts = passed(), raised(known="k"), wrong(known="w")
    results = [
        replace(check("a", verdicts[n % 3], route), device=device)
        for n, (route, device) in enumerate(places)
    ]
    folder = write_report(tmp_path, results, selection=["suites/test_operators.py"] * 20)
    tab = browse(folder, width=375)
    groups = tab.locator("#routes > .route > summary")
    assert texts(groups, "strong") == ["Keras on TensorFlow", "Keras on JAX", "Keras on torch"]
    expect(groups.last).to_be_in_viewport(ratio=1)
    assert counts(tab, "#routes > .route > summary .mark").total() == len(places)
    assert tab.evaluate(ROWS_THAT_DO_NOT_ADD_UP) == []
    tab.select_option("[name=backend]", label="JAX")
    tab.select_option("[name=device]", "webgpu")
    assert texts(tab, "#matrix thead th")[1:] == ["jax/onnxwebgpu"]
    tab.get_by_role("button", name="Show all").click()
    assert_fits_a_phone(tab)
    linked = browse(folder, "#open=route-torch/litert-micro", width=375)
    expect(linked.locator(":focus")).to_contain_text("torch/litert/micro")
    expect(linked.locator(":focus")).to_be_in_viewport()


def test_fifty_thousand_results_make_a_small_page_that_draws_a_part_at_a_time(browse, tmp_path):
    routes, verdict = ("onnx", "litert", "coreml"), passed()
    results = [check(f"case{n}", verdict, routes[n % 3], (f"op{n % 300}",)) for n in range(6250)]
    runs = (
        describe_run(Stack("python", {}), stack=f"stack{n}") | {"complete": True} for n in range(8)
    )
    content = page(*(RunReport(run, results, {}) for run in runs))
    (tmp_path / "index.html").write_text(content)
    assert len(content) < 3 * 2**20
    tab = browse(tmp_path)
    tab.locator("#matrix button").first.click()
    tab.locator("#more").click()
    assert tab.locator("#checks li").count() == 200 and tab.locator("*").count() < 2000
    tab = browse(tmp_path, "#rows=case&columns=both")
    first = tab.locator("#matrix tbody td").count()
    tab.locator("#more-rows").click()
    assert 0 < first < 2500 and tab.locator("#matrix tbody td").count() == 2 * first
