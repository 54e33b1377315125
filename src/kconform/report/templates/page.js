// Text from models reaches the page only through textContent.
"use strict";
const { columns, stacks, states, texts, lists, rows } = JSON.parse(byId("data").textContent);
const [COLUMN, FAMILY, CASE, VALUES, NAMES, OPS, SUSPECTS, DETAILS, CAUSES, STACK] = Array(10).keys();
// How many checks are listed, and how many cells are drawn, at a time.
const [PAGE, CELLS] = [100, 2000];
const SKIPPED = states.findIndex(([name]) => name === "skipped");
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

function labelsOf(row, state, by) {
  if (by !== "op") return [row[by === "case" ? CASE : FAMILY]];
  const ops = lists[row[OPS]];
  const blamed = lists[row[SUSPECTS]];
  // A device refuses a model as a whole.
  const refused = states[state][0] === "unsupported" && !blamed.length;
  return failing[state] && ops.length > 1 && !refused ? blamed : ops;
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

// How a row's column is numbered, and what that column is called.
const AXES = {
  route: { of: (row) => row[COLUMN], words: (place) => columns[place] },
  stack: { of: (row) => row[STACK], words: (place) => [stacks[place]] },
  both: {
    of: (row) => row[COLUMN] * stacks.length + row[STACK],
    words: (place) => [columns[Math.floor(place / stacks.length)].join("/"), stacks[place % stacks.length]],
  },
};

function differing(state) {
  if (!byId("differing").checked) return () => true;
  const check = (row) => row[CASE] * columns.length + row[COLUMN];
  const outcomes = new Map();
  for (const row of rows) {
    if (state(row) !== SKIPPED) outcomes.set(check(row), outcomes.get(check(row)) | (1 << state(row)));
  }
  // More than one bit is set.
  return (row) => outcomes.get(check(row)) & (outcomes.get(check(row)) - 1);
}

function gather(axis) {
  const shown = [...document.getElementsByName("state")].map((box) => box.checked);
  const [route, stack, by] = [byId("route").value, byId("stack").selectedIndex - 1, byId("rows").value];
  const [state, matches] = [stateOf(), searcher()];
  const differs = differing(state);
  const [cells, places, totals] = [new Map(), new Set(), states.map(() => 0)];
  for (const row of rows) {
    if (route && columns[row[COLUMN]][0] !== route) continue;
    if ((stack >= 0 && row[STACK] !== stack) || !differs(row)) continue;
    totals[state(row)]++;
    if (!shown[state(row)]) continue;
    const place = axis.of(row);
    for (const label of labelsOf(row, state(row), by)) {
      if (!matches(row, label)) continue;
      places.add(place);
      if (!cells.has(label)) cells.set(label, []);
      (cells.get(label)[place] ??= []).push(row);
    }
  }
  return { cells, totals, places: [...places].sort((a, b) => a - b) };
}

function draw() {
  const axis = AXES[byId("columns").value];
  const { cells, totals, places } = gather(axis);
  const state = stateOf();
  totals.forEach((total, index) => (byId(`total-${index}`).textContent = total.toLocaleString("en")));
  const table = byId("matrix");
  table.replaceChildren();
  const head = add(add(table, "thead"), "tr");
  add(head, "th", cells.size ? "" : "No check matches the filters.");
  const words = places.map(axis.words);
  const edges = words.map(([first], i) => (axis === AXES.both && first !== words[i - 1]?.[0] ? "edge" : ""));
  words.forEach(([first, second], index) => {
    const heading = Object.assign(add(head, "th", first, edges[index]), { scope: "col" });
    if (second) add(heading, "small", second);
  });
  const body = add(table, "tbody");
  const { compare } = new Intl.Collator();
  const labels = [...cells.keys()].sort((a, b) => compare(texts[a], texts[b]));
  const more = byId("more-rows");
  more.onclick = () => {
    for (const label of labels.splice(0, Math.ceil(CELLS / places.length))) {
      const line = add(body, "tr");
      add(line, "th", texts[label]).scope = "row";
      places.forEach((place, index) => {
        const cell = add(line, "td", "", edges[index]);
        const checks = cells.get(label)[place];
        const name = `${texts[label]} on ${words[index].join(axis === AXES.both ? ", " : "/")}`;
        if (checks) fill(add(cell, "button"), name, checks, state);
      });
    }
    more.textContent = `Show more rows (${labels.length.toLocaleString("en")} left)`;
    more.hidden = !labels.length;
  };
  more.onclick();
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
    if (stacks.length > 1) {
      add(item, "span", ` ${columns[row[COLUMN]].join("/")} `);
      add(item, "span", stacks[row[STACK]], "stack");
    }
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
for (const stack of stacks) add(byId("stack"), "option", stack);
byId("filters").oninput = draw;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = showMore;
draw();
