"""index.html, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess

import pytest

from kconform.checking.explain.explanation import Blame, Explanation
from kconform.core.finding import Finding, Kind, Part, Stage
from kconform.core.result import Margin, Result, Status, Verdict
from kconform.report.directory import describe_run
from kconform.report.page import page
from kconform.report.reading import RunReport

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")

HOSTILE = "</script><img src=x onerror='window.ran=1'>"
PASS = Verdict(aspects={Kind.VALUES: Status.PASS})


def failed(kind, detail, known=None):
    return Verdict((Finding(kind, Stage.COMPARE, detail, known),))


def report(passes):
    new = failed(Kind.VALUES, HOSTILE)
    verdicts = [
        failed(Kind.VALUES, "off", "an-issue"),
        failed(Kind.ERROR, "No Op registered for Erfc", "an-issue"),
        Verdict.inconclusive("no reference"),
        Verdict(reason="absent"),
    ]
    results = [
        Result(
            HOSTILE, "loops", ("ops.sin", "ops.cos"), "onnx", "cpu", new, ("z-new",), ("ops.sin",)
        ),
        *(
            Result(f"case{i}", "loops", ("ops.tan",), "onnx", "cpu", v)
            for i, v in enumerate(verdicts)
        ),
        *(
            Result(f"pass{i}", "slicing", (f"op{i % 200}",), "litert", "cpu", PASS)
            for i in range(passes)
        ),
    ]
    layers = (Margin("first", 1e-8, 1e-6), Margin(HOSTILE, 0.5, 1e-6))
    blame = Blame(Part.CONVERTER, "tf2onnx", "why")
    explanations = [
        Explanation("a-known", "onnx", "cpu", verdicts[0].findings[0], "case0", ("ops.tan",), ""),
        Explanation(
            "z-new",
            "onnx",
            "cpu",
            new.findings[0],
            HOSTILE,
            (HOSTILE,),
            "",
            "",
            blame,
            layers=layers,
            script=HOSTILE,
        ),
    ]
    run = describe_run({"keras": "3"}) | {"complete": True}
    return RunReport(run, results, {each.id: each for each in explanations})


@pytest.fixture
def browse(tmp_path):
    def browse(content, script, width=1280):
        """What the script returns, once it has run in the page."""
        probe = f"""<script>
            const all = (selector) => [...document.querySelectorAll(selector)];
            const set = (id, value) => {{ byId(id).value = value; byId("filters").oninput(); }};
            document.body.style.width = "{width}px";
            document.title = JSON.stringify((() => {{ {script} }})());
        </script>"""
        (tmp_path / "index.html").write_text(content.replace("</body>", probe + "</body>"))
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        command = [BROWSER, *options, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        dom = subprocess.run(
            [*command, (tmp_path / "index.html").as_uri()],
            capture_output=True,
            text=True,
            timeout=120,
        ).stdout
        return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))

    return browse


def test_findings_states_cells_and_filters(browse):
    seen = browse(
        page(report(3)),
        """
        const cell = all("#matrix button").find((b) => b.ariaLabel.startsWith("loops on onnx"));
        const seen = {marks: [...cell.children].map((span) => span.textContent)};
        cell.click();
        seen.listed = all("#checks code").map((code) => code.textContent);
        byId("cell").close();
        set("rows", "op");
        set("route", "onnx");
        seen.ops = all("#matrix tbody th").map((th) => th.textContent);
        set("search", "TAN");
        all("[name=state]").slice(1).forEach((box) => box.click());
        seen.filtered = all("#matrix button").length;
        return {
            ...seen, order: all(".finding").map((f) => f.id), over: all(".chart .over").length,
            images: all("img").length, ran: window.ran ?? 0, code: all("pre.code")[0].textContent,
            width: document.body.scrollWidth,
        };
        """,
        width=360,
    )
    assert seen["order"] == ["finding-z-new", "finding-a-known"]
    assert seen["marks"] == ["✗ 1", "▲ 1", "∅ 1", "? 1", "○ 1"]
    assert seen["listed"] == [HOSTILE, "case0", "case1", "case2", "case3"]
    assert (seen["ops"], seen["filtered"], seen["over"]) == (["ops.sin", "ops.tan"], 0, 1)
    assert (seen["images"], seen["ran"], seen["code"]) == (0, 0, HOSTILE)
    assert seen["width"] <= 360


def test_fifty_thousand_results_make_a_small_page_that_draws_few_elements(browse):
    content = page(report(50_000))
    assert len(content) < 3 * 2**20
    assert not re.search(r"(src|href)=\"(?!#)", content)
    listed, elements = browse(
        content,
        """
        all("#matrix button").find((b) => b.ariaLabel.includes("50000 passed")).click();
        byId("more").click();
        return [all("#checks li").length, all("*").length];
        """,
    )
    assert listed == 200
    assert elements < 2000


def stack(name, verdicts, **fields):
    results = [
        Result(f"case{i}", "loops", (f"op{i % 300}",), route, "cpu", verdict, causes)
        for i, (route, verdict) in enumerate(verdicts)
        for causes in [("z-new",) * bool(verdict.new)]
    ]
    explanations = {
        cause: Explanation(cause, r.route, "cpu", r.verdict.new[0], r.case, r.ops, "")
        for r in results
        for cause in r.causes
    }
    run = describe_run({"keras": name}, stack=name, **fields) | {"complete": True}
    return RunReport(run, results, explanations)


def test_stacks_side_by_side_and_filtered(browse):
    bad, absent = failed(Kind.VALUES, "off"), Verdict(reason="absent")
    content = page(
        stack("old", [("onnx", PASS), ("litert", PASS), ("onnx", absent)]),
        stack(HOSTILE, [("onnx", bad), ("litert", PASS), ("onnx", PASS)], stopped="budget"),
        stack("next", [("onnx", bad)]),
    )
    seen = browse(
        content,
        """
        const texts = (selector) => all(selector).map((each) => each.textContent.trim());
        const seen = {stacks: texts("#matrix thead th"), cells: texts("#matrix td")};
        set("columns", "both");
        seen.both = texts("#matrix thead small");
        set("rows", "case");
        byId("differing").click();
        seen.differing = [texts("#matrix tbody th"), texts("#matrix td")];
        set("stack", "next");
        all("#matrix button")[0].click();
        seen.listed = texts("#checks .stack");
        byId("cell").close();
        byId("stacks").open = true;
        return {
            ...seen, shown: texts(".finding .stack"), gaps: texts(".gap"),
            images: all("img").length,
            versions: texts("#stacks tbody tr:nth-child(2) td"), width: document.body.scrollWidth,
        };
        """,
        width=360,
    )
    assert seen["stacks"][1:] == seen["versions"] == ["old", HOSTILE, "next"]
    assert seen["cells"] == ["✓ 2○ 1", "✗ 1✓ 2", "✗ 1"]
    assert seen["both"] == ["old", HOSTILE, "old", HOSTILE, "next"]
    assert seen["differing"] == [["case0"], ["✓ 1", "✗ 1", "✗ 1"]]
    assert (seen["listed"], seen["shown"]) == (["next"], [f"{HOSTILE} 1", "next 1"])
    assert [gap.split(HOSTILE)[1] for gap in seen["gaps"]] == [" stopped at its time budget."]
    assert (seen["images"], seen["width"] <= 360) == (0, True)


def test_many_stacks_draw_their_rows_a_part_at_a_time(browse):
    verdicts = [(("onnx", "litert", "coreml")[i % 3], PASS) for i in range(6250)]
    content = page(*(stack(f"stack{i}", verdicts) for i in range(8)))
    assert len(content) < 3 * 2**20
    first, second = browse(
        content,
        """
        set("rows", "case");
        set("columns", "both");
        const first = all("#matrix td").length;
        byId("more-rows").click();
        return [first, all("#matrix td").length];
        """,
    )
    assert 0 < first < 2500
    assert second == 2 * first
