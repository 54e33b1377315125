"""From a fault on the page to the next step: search, link, remedy and issue text."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from browsing import HOSTILE, assert_adds_up, assert_fits_a_phone, copied, counts, facts, texts
from playwright.sync_api import expect

from kconform.checking.explain.explanation import Blame, Explanation
from kconform.checking.known.files import load_known_issues
from kconform.core.finding import Kind, Part
from kconform.core.fitness import Fitness, LayerLoss
from kconform.core.result import Margin, Remedied, Status
from kconform.core.route import Conditions
from kconform.core.stack import Origin, Stack
from kconform.own_model.commands import exportable
from kconform.own_model.request import Request
from kconform.processes.description import describe_run
from kconform.report.directory import ReportDirectory
from made_reports import VERSIONS, check, misnamed, passed, raised, together, wrong

pytestmark = pytest.mark.xdist_group("page")

LIST, DIVISION = "litert-tensor-list-dynamic-batch", "onnx-floor-divide-truncates"
FORGETS, NAMES = "openvino-stateful-rnn-forgets", "coreml-outputs-are-identity"
SEEDS, ON_GPU = "jax-litert-seed-state", "litert-gpu-output-not-computed"
LSTM = ("layers.LSTM",)
HOME = "/home/ann/work"
SLICING = 'def build():\n    x = keras.Input((4,), dtype="int8")\n    y = x[:, ::-1]\n'
ODD_ID = "finding-a+b&c=d%e f"
UNTIL_THE_PLACE_IS_RECORDED = """async () => {
  while (history.state?.scroll[0][1] !== scrollY) await new Promise(requestAnimationFrame);
}"""


@cache
def issues():
    return {issue.id: issue for issue in load_known_issues()}


def write(folder, results, explanations=(), command="run"):
    stack = Stack("python", VERSIONS, origins={"tf2onnx": Origin(f"{HOME}/my fork/tf2onnx", "abc")})
    directory = ReportDirectory(folder, describe_run(stack, command=command), issues().values())
    for explanation in explanations:
        directory.explain(explanation)
    for result in results:
        directory.add(result)
    fields = {}
    if command == "check":
        fields["exportable"] = exportable(Request("my net.py", Conditions(1)), results, issues())
    directory.finish(True, **fields)
    return folder


def explained(result, **fields):
    place, finding = (result.route, result.device), result.verdict.findings[0]
    bare = Explanation(result.causes[0], *place, finding, result.case, result.ops, SLICING)
    return replace(bare, **{"script": "print()\n" * 40, **fields})


def with_remedy(verdict, values=Status.PASS):
    return replace(verdict, remedied=Remedied(("no_tensor_lists",), {Kind.VALUES: values}))


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    [in_encoder] = raised(known=LIST).findings
    in_encoder = replace(in_encoder, layers=("encoder (layers.GRU)",))
    fitness = Fitness(rows=30, made_up=False, outputs=(), layers=(LayerLoss("dense", 3.0, 0.0),))
    known = [
        check("a", raised(known=LIST), "litert", LSTM, family="loops"),
        check("b", replace(raised(), findings=(in_encoder,)), "litert", ("Subclassed",)),
        check("c", passed(), "onnx", ("layers.SimpleRNN",)),
        check("d", wrong(known=DIVISION), ops=("ops.floor_divide",)),
        check("e", wrong(known=FORGETS), "openvino", ("Wrapper",)),
        check("f", misnamed("z", NAMES), "coreml"),
        check("g", raised(known=SEEDS), "jax/litert"),
        replace(check("h", wrong(known=ON_GPU), "litert"), device="gpu"),
        check("i", raised(known="litert-calibrated-loop"), "litert_int8"),
        check("j", raised(known="rnn-dropout-advances-seed"), "frozen"),
        check("fit", replace(passed(), fitness=fitness), "litert_int8"),
        check("unfit", replace(wrong("accuracy"), fitness=fitness), "litert_int8"),
    ]
    error = f"OSError: cannot read {HOME}/net.keras in /tmp/kconform-1/w{HOSTILE}"
    first = check("k", wrong(), ops=("getitem",), cause="a-first")
    fused = check("l", replace(wrong(), margins=(Margin("y", 0.5, 1e-6),)), cause="b-fused")
    broken = check("m", raised(error), ops=("getitem",), cause="c-error")
    odd = check("n", raised(), "onnx", LSTM, cause=ODD_ID.removeprefix("finding-"))
    log = (
        "Traceback (most recent call last):\n"
        f'  File "{HOME}/.venv/lib/python3.11/site-packages/keras/src/ops.py", line 1\n'
        f'  File "{HOME}/my fork/tf2onnx/rewriter/loop.py", line 2\n'
    )
    explanations = [
        explained(first),
        explained(fused, layers=(Margin("conv", 1e-8, 1e-6), Margin("norm", 0, 0))),
        explained(
            broken,
            blame=Blame(Part.CONVERTER, "coremltools", "the conversion itself fails"),
            log=log,
            output=error,
            script=f'path = "{HOME}/net.py"\n',
        ),
        explained(odd),
    ]
    results = [*known, first, fused, broken, odd]
    return write(tmp_path_factory.mktemp("suite"), results, explanations)


def opened(tab):
    return tab.eval_on_selector_all(".finding[open]", "(all) => all.map((each) => each.id)")


def place_of(tab):
    """Return what is open, how far the page is scrolled, and what has the focus."""
    focused = tab.evaluate(
        "[document.activeElement.closest('[id]').id, document.activeElement.tagName]"
    )
    return opened(tab), tab.evaluate("scrollY"), focused


def copied_link(tab, inside):
    button = tab.locator(f"{inside} .copy-link")
    button.click()
    expect(button).to_have_text("Copied")
    return "#" + tab.evaluate("navigator.clipboard.readText()").partition("#")[2]


def test_each_known_issue_of_a_suite_says_what_to_do(browse, suite):
    tab = browse(suite, f"#known-{LIST}")
    told = facts(tab, f"known-{LIST}")
    assert told["Remedy"].startswith("Run kconform export, which rewrites the model")
    assert told["Price"] == "A few more ops. No other cost is known."
    assert copied(tab.locator(f"#known-{LIST}"), "the export command") == told["Command"]
    assert told["Command"] == "kconform export MODEL model.tflite"
    assert "times as long in .onnx" in facts(tab, f"known-{DIVISION}")["Price"]
    assert facts(tab, f"known-{NAMES}")["Command"] == "kconform export MODEL model.mlpackage"
    assert facts(tab, f"known-{SEEDS}")["Command"].endswith("model.tflite --backend jax")
    assert "It showed only on gpu" in facts(tab, f"known-{ON_GPU}")["Remedy"]
    for issue, step, besides in [
        (FORGETS, "No remedy is known.", "Workaround"),
        ("litert-calibrated-loop", "No remedy is known.", "Other route"),
        ("rnn-dropout-advances-seed", "None for this route", "Remedy"),
    ]:
        told = facts(tab, f"known-{issue}")
        assert told["Remedy"].startswith(step) and besides in told and "Command" not in told
    assert_adds_up(tab, suite)
    assert_fits_a_phone(tab)


def test_a_model_gets_the_export_of_the_formats_that_pass_or_are_mended(browse, tmp_path):
    results = [
        check("net", with_remedy(raised(known=LIST)), "litert"),
        check("net", passed(), "onnx"),
        check("net", together(wrong(known=FORGETS), misnamed("z", NAMES)), "openvino"),
        check("net", with_remedy(raised(known="coreml-maximum-iterations"), Status.FAIL), "coreml"),
    ]
    tab = browse(write(tmp_path, results, command="check"), width=375)
    command = "kconform export 'my net.py' 'my net.tflite' 'my net.onnx'"
    expect(tab.locator(".offer")).to_be_in_viewport(ratio=1)
    assert copied(tab, "To get files") == facts(tab, f"finding-{LIST}")["Command"] == command
    assert "It leaves out .xml and .mlpackage" in texts(tab, ".offer p")[0]
    assert facts(tab, f"finding-{FORGETS}")["Remedy"] == "No remedy is known."
    for issue, obstacle in [(NAMES, FORGETS), ("coreml-maximum-iterations", "values do not pass")]:
        told = facts(tab, f"finding-{issue}")
        assert "not enough" in told["Remedy"] and obstacle in told["Remedy"]
        assert "Command" not in told


@pytest.mark.parametrize(("other", "offered"), [(passed(), 1), (wrong(), 0)])
def test_a_fault_without_a_remedy_leaves_the_other_formats(browse, tmp_path, other, offered):
    results = [check("net", wrong(known=FORGETS), "openvino"), check("net", other, "onnx")]
    tab = browse(write(tmp_path, results, command="check"))
    assert texts(tab, ".offer pre") == ["kconform export 'my net.py' 'my net.onnx'"][:offered]


def test_a_copied_link_opens_its_finding_and_no_other(browse, suite):
    tab = browse(suite)
    assert opened(tab)[0] == "finding-a-first"
    accuracy = "accuracy-unfit-litert_int8-cpu"
    tab.locator("#finding-litert_int8-accuracy > summary").click()
    tab.get_by_role("link", name="accuracy of unfit").click()
    assert opened(tab) == [accuracy]
    tab.locator(f"[id='{ODD_ID}'] > summary").click()
    for target in (ODD_ID, accuracy):
        linked = browse(suite, copied_link(tab, f"[id='{target}']"))
        assert opened(linked) == [target]
        expect(linked.locator(f"[id='{target}'] > summary")).to_be_focused()
        expect(linked.locator(":focus")).to_be_in_viewport()
    tab.get_by_label("Search").fill("unfit")
    tab.locator("#matrix button").click()
    linked = browse(suite, copied_link(tab, "#cell"))
    linked.locator("#checks").get_by_role("link", name="accuracy unfit").click()
    assert opened(linked) == [accuracy]


def test_a_link_to_a_finding_that_is_gone_says_so(browse, suite):
    tab = browse(suite, f"#open={HOSTILE}")
    assert opened(tab) == [] and tab.locator("img").count() == 0
    expect(tab.get_by_role("alert")).to_be_in_viewport()
    expect(tab.get_by_role("alert")).to_contain_text(f"{HOSTILE}, which this report does not have")


@pytest.mark.parametrize("start", ["", "#finding-b-fused"])
def test_reload_and_back_keep_what_is_open_the_scroll_and_the_focus(browse, suite, start):
    tab = browse(suite, start)
    for each in ("finding-a-first", "finding-c-error", "route-litert-cpu"):
        tab.locator(f"#{each} > summary").click()
    link = tab.locator("#route-litert-cpu a").first
    link.focus()
    tab.evaluate("scrollBy(0, 57)")
    before = place_of(tab)
    assert before[1] > 0 and before[2] == ["route-litert-cpu", "A"]
    tab.reload()
    assert place_of(tab) == before
    tab.keyboard.press("Enter")
    expect(tab.locator(f"#known-{LIST}")).to_be_focused()
    tab.evaluate(UNTIL_THE_PLACE_IS_RECORDED)
    after = place_of(tab)
    tab.go_back()
    assert place_of(tab) == before
    tab.go_forward()
    assert place_of(tab) == after


def test_a_search_finds_kinds_of_layer_and_says_what_it_hides(browse, suite):
    tab = browse(suite, "#rows=case")
    for words, cases in {
        "RNN": "a b c e j n",
        "rnns LiteRT": "a b",
        "recurrent, failed onnx": "n",
        "lower tensor list": "a b",
        "encoder": "b",
        "loops": "a i",
        "slicing": "k m",
        "jax": "g",
    }.items():
        tab.get_by_label("Search").fill(words)
        assert texts(tab, "#matrix tbody th") == cases.split(), words
    tab.get_by_label("Search").fill("SimpleRNN")
    assert counts(tab) == {"✓": 1}
    assert texts(tab, "#shown") == [
        "1 of 16 checks shown. The filters hide 15, of which 14 failed."
    ]
    tab.get_by_label("Search").fill("nothing of the kind")
    assert "no sign that it works" in texts(tab, "#matrix")[0]
    tab.get_by_role("button", name="Show all").click()
    assert len(texts(tab, "#matrix tbody th")) == 16


def test_the_issue_text_has_a_title_to_triage_and_no_local_path(browse, suite):
    tab = browse(suite, "#finding-c-error")
    text = copied(tab.locator("#finding-c-error"), "issue.md")
    assert text == Path(suite, "findings/c-error/issue.md").read_text()
    assert text.startswith(
        "# coremltools (onnx/cpu): Keras slice x[:, ::-1] on int8 fails at the convert stage: "
        "OSError: cannot read .../net.keras in ..."
    )
    assert not [word for word in ("ann/", "/home", "/tmp", "fork", "-packages") if word in text]
    assert '".../keras/src/ops.py"' in text and '".../tf2onnx/rewriter/loop.py"' in text
    assert tab.locator("img").count() == 0


def test_the_chart_of_a_fusion_shows_the_wrong_model_and_says_why_no_layer_is(browse, suite):
    figure = browse(suite, "#finding-b-fused").locator("#finding-b-fused figure")
    assert texts(figure, "h3") == ["Each layer is right by itself, but the whole model is wrong"]
    assert texts(figure, "tr:has(.over) :is(th, .new)") == ["the whole model", "✗ 0.5 of 1e-06"]
    legend, reason = texts(figure, "p")
    assert "A bar past the line is wrong" in legend and "which is called a fusion" in reason
