"""Reads a report's page in a browser's tab, and asserts what holds for every page."""

from collections import Counter

from playwright.sync_api import expect

from kconform.core.reason import Why
from made_reports import read_lines

HOSTILE = "</script><img src=x onerror='window.ran=1'>"
PHONE = 360
MARKS = {"✗≠", "✗", "≠", "▲", "⇄", "∅", "?", "✓", "○"}
#: Gives the routes' states that are not the sum of their lists, and the groups that are not the sum
#: of their routes.
ROWS_THAT_DO_NOT_ADD_UP = r"""() => {
  const number = (element) => Number(element.textContent.match(/\d+/)?.[0] ?? 1);
  const sum = (root, selector) =>
    [...root.querySelectorAll(selector)].reduce((total, each) => total + number(each), 0);
  const states = [...document.querySelectorAll(".route > h3")].filter(
    (heading) => number(heading) !== sum(heading.nextElementSibling, ".quiet"),
  );
  const groups = [...document.querySelectorAll(".group")].filter(
    (group) => sum(group, ":scope > summary .mark") !== sum(group, ":scope > * > summary .mark"),
  );
  return [...states, ...groups].map((each) => each.closest("[id]").id);
}"""
#: Chooses each kind of rows with each aspect, and gives the labels of the matrix's body and foot.
EVERY_VIEW = """() => {
  const choose = (name, value) => {
    const control = document.querySelector(`[name=${name}]`);
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const labels = (part) =>
    [...document.querySelectorAll(`#matrix ${part} span`)].map((each) => each.textContent);
  return ["family", "op", "case"].flatMap((rows) =>
    ["values", "names", "all"].map((aspect) => {
      choose("rows", rows);
      choose("aspect", aspect);
      return [aspect, labels("tbody"), labels("tfoot")];
    }),
  );
}"""
BROKEN_LINKS = """() => [...document.querySelectorAll("a[href^='#']")]
  .map((link) => wanted(link.hash).get("open"))
  .filter((id) => !document.getElementById(id))"""


def texts(tab, selector):
    return [" ".join(each.split()) for each in tab.locator(selector).all_text_contents()]


def counts(tab, selector="#matrix tbody span"):
    """Return how many checks these elements count, by the mark of their state."""
    return _by_mark(texts(tab, selector))


def _by_mark(labels):
    found = Counter()
    for mark, number, *_ in map(str.split, labels):
        # The route of a single check has no number.
        found[mark] += int(number) if number.isdigit() else 1
    assert set(found) <= MARKS
    return found


def copied(tab, heading):
    button = tab.get_by_label(f"Copy: {heading}").first
    button.click()
    expect(button).to_have_text("Copied")
    return button.evaluate("() => navigator.clipboard.readText()")


def assert_adds_up(tab, folder):
    """In every view, each line of results.jsonl is in one cell, or is said to be absent."""
    lines = [each for each in read_lines(folder) if each.get("reason_code") != Why.DEVICE_ABSENT]
    statuses = Counter(each["status"] for each in lines)
    not_taken = sum(each.get("reason_code") == Why.UNSUPPORTED for each in lines)
    assert texts(tab, "#tally")[0].startswith(f"{len(lines):,} check")
    at_the_top = counts(tab, "#tally .mark:not(:first-child)")
    assert counts(tab, "#routes > .route > summary .mark") == at_the_top
    assert at_the_top["✓"] == statuses["pass"]
    assert sum(at_the_top[mark] for mark in MARKS - set("?✓○")) == statuses["fail"] + not_taken
    assert tab.evaluate(ROWS_THAT_DO_NOT_ADD_UP) == []
    assert tab.evaluate(BROKEN_LINKS) == []
    for aspect, body, foot in tab.evaluate(EVERY_VIEW):
        seen = _by_mark(body)
        assert seen.total() == len(lines) and _by_mark(foot) in (seen, Counter())
        assert aspect != "all" or seen == at_the_top


def assert_fits_a_phone(tab):
    tab.set_viewport_size({"width": PHONE, "height": 700})
    tab.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE
    tab.locator("#legend").evaluate("(legend) => legend.scrollIntoView()")
    expect(tab.locator("#legend")).to_be_in_viewport(ratio=0.9)
    expect(tab.locator(".scroll:has(#matrix)")).to_be_in_viewport(ratio=0.99)


def facts(tab, element):
    """Return the list of facts of a finding or a known issue."""
    found = tab.locator(f"[id='{element}']")
    return dict(
        zip(texts(found, "dt"), texts(found, "dd:not(.command), .command pre"), strict=True)
    )
