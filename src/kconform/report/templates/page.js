// Text from models reaches the page only through textContent.
"use strict";
const { columns, states, texts, lists, rows } = JSON.parse(byId("data").textContent);
const [COLUMN, FAMILY, CASE, VALUES, NAMES, OPS, SUSPECTS, DETAILS, CAUSES] = Array(9).keys();
const PAGE = 100;
const failing = states.map(([name]) => ["new", "known", "unsupported"].includes(name));
let listed = [];

function byId(id) {
  return document.getElementById(id);
}

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

function stateOf() {
  const field = byId("aspect").value === "values" ? VALUES : NAMES;
  return (row) => row[field];
}

function labelsOf(row, state, byOperator) {
  if (!byOperator) return [row[FAMILY]];
  const ops = lists[row[OPS]];
  return failing[state] && ops.length > 1 ? lists[row[SUSPECTS]] : ops;
}

function searcher() {
  const query = byId("search").value.trim().toLowerCase();
  if (!query) return () => true;
  const inText = texts.map((text) => text.toLowerCase().includes(query));
  const inList = lists.map((list) => list.some((index) => inText[index]));
  const byOperator = byId("rows").value === "op";
  return (row, label) =>
    inText[label] || inText[row[CASE]] || inList[row[DETAILS]] || (!byOperator && inList[row[OPS]]);
}

function gather() {
  const shown = [...document.getElementsByName("state")].map((box) => box.checked);
  const route = byId("route").value;
  const [state, matches, byOperator] = [stateOf(), searcher(), byId("rows").value === "op"];
  const [cells, places, totals] = [new Map(), new Set(), states.map(() => 0)];
  for (const row of rows) {
    if (route && columns[row[COLUMN]][0] !== route) continue;
    totals[state(row)]++;
    if (!shown[state(row)]) continue;
    const place = row[COLUMN];
    for (const label of labelsOf(row, state(row), byOperator)) {
      if (!matches(row, label)) continue;
      places.add(place);
      if (!cells.has(label)) cells.set(label, []);
      (cells.get(label)[place] ??= []).push(row);
    }
  }
  return { cells, totals, places: [...places].sort((a, b) => a - b) };
}

function draw() {
  const { cells, totals, places } = gather();
  const state = stateOf();
  totals.forEach((total, index) => (byId(`total-${index}`).textContent = total.toLocaleString("en")));
  const table = byId("matrix");
  table.replaceChildren();
  const head = add(add(table, "thead"), "tr");
  add(head, "th", cells.size ? "" : "No check matches the filters.");
  for (const place of places) {
    const [route, device] = columns[place];
    const heading = Object.assign(add(head, "th", route), { scope: "col" });
    add(heading, "small", device);
  }
  const body = add(table, "tbody");
  for (const label of [...cells.keys()].sort((a, b) => texts[a].localeCompare(texts[b]))) {
    const line = add(body, "tr");
    add(line, "th", texts[label]).scope = "row";
    for (const place of places) {
      const cell = add(line, "td");
      const checks = cells.get(label)[place];
      if (checks) fill(add(cell, "button"), `${texts[label]} on ${columns[place].join("/")}`, checks, state);
    }
  }
}

function fill(button, name, checks, state) {
  const counts = states.map(() => 0);
  for (const row of checks) counts[state(row)]++;
  const present = [...states.keys()].filter((index) => counts[index]);
  for (const index of present) add(button, "span", `${states[index][1]} ${counts[index]}`, states[index][0]);
  button.title = present.map((index) => `${counts[index]} ${states[index][0]}`).join(", ");
  button.ariaLabel = `${name}: ${button.title}`;
  button.onclick = () => {
    listed = [...checks].sort((a, b) => state(a) - state(b));
    byId("cell-title").textContent = name;
    byId("checks").replaceChildren();
    showMore();
    byId("cell").showModal();
  };
}

function showMore() {
  const [list, state] = [byId("checks"), stateOf()];
  for (const row of listed.slice(list.children.length, list.children.length + PAGE)) {
    const item = add(list, "li");
    const [name, mark] = states[state(row)];
    add(item, "span", `${mark} ${name} `, name);
    add(item, "code", texts[row[CASE]]);
    add(item, "span", " " + lists[row[OPS]].map((index) => texts[index]).join(", "), "quiet");
    for (const index of lists[row[DETAILS]]) add(item, "p", texts[index], "detail");
    for (const index of lists[row[CAUSES]]) {
      const link = add(add(item, "p"), "a", texts[index]);
      link.href = `#finding-${texts[index]}`;
      link.onclick = () => {
        byId("cell").close();
        byId(`finding-${texts[index]}`).open = true;
      };
    }
  }
  byId("more").hidden = list.children.length >= listed.length;
}

for (const route of new Set(columns.map(([name]) => name))) add(byId("route"), "option", route);
byId("filters").oninput = draw;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = showMore;
draw();
