// Draws the matrix, and the checks of one cell. Text from models gets in only through textContent.
"use strict";
// matrix_data.py writes these. A row is one check, and holds numbers of texts and of lists of texts.
const { columns, backends, stacks, states, texts, lists, rows, summaries, aliases } = JSON.parse(byId("data").textContent);
const [COLUMN, FAMILY, OP, CASE, ALL, VALUES, NAMES, OPS, DETAILS, LINKS, STACK] = Array(11).keys();
// How many checks are listed, and how many cells are drawn, at a time.
const [PAGE, CELLS] = [100, 2000];
const SKIPPED = states.findIndex(([name]) => name === "skipped");
const FAILING = states.map(([name]) => !["passed", "inconclusive", "skipped"].includes(name));
const fields = byId("filters").elements;
// The checks in each cell that the filters leave, by the cell's name.
let cellsByName = new Map();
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

function spelled(number) {
  return number.toLocaleString("en");
}

// Returns a function that gives a check's state in the chosen aspect.
function stateOf() {
  const field = { all: ALL, values: VALUES, names: NAMES }[fields.aspect.value];
  return (row) => row[field];
}

// Returns a test for whether a check has this word anywhere. A plural finds its singular too.
function hasWord(word) {
  const stem = word.length > 3 ? word.replace(/([^s])s$/, "$1") : word;
  const has = (text) => text.toLowerCase().includes(stem);
  const inText = texts.map((text, index) => [text, aliases[index] ?? "", summaries[index] ?? ""].some(has));
  const inList = lists.map((list) => list.some((index) => inText[index]));
  const inColumn = columns.map((place) => has(place.join("/")));
  const inStack = stacks.map((name) => stacks.length > 1 && has(name));
  const inState = states.map(([, , words], index) => has(FAILING[index] ? `${words} failed failing` : words));
  return (row) =>
    inColumn[row[COLUMN]] ||
    inStack[row[STACK]] ||
    inState[row[ALL]] ||
    [FAMILY, OP, CASE].some((field) => inText[row[field]]) ||
    [OPS, DETAILS, LINKS].some((field) => inList[row[field]]);
}

// Returns a test for whether a check has every word of the search.
function searcher() {
  const tests = fields.search.value.toLowerCase().split(/[\s,"]+/).filter(Boolean).map(hasWord);
  return (row) => tests.every((test) => test(row));
}

// Returns a test for whether a check is on the chosen back end, route, device and stack.
function inChosenPlace() {
  const allows = (name, value) => ["", value].includes(fields[name].value);
  const inColumn = columns.map(
    ([route, device], index) => allows("backend", backends[index]) && allows("route", route) && allows("device", device),
  );
  const inStack = stacks.map((_, index) => allows("stack", String(index)));
  return (row) => inColumn[row[COLUMN]] && inStack[row[STACK]];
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

// Returns a test for whether the stacks disagree about a check, if the user asked for only those.
function differing(state) {
  if (!fields.differing.checked) return () => true;
  const check = (row) => row[CASE] * columns.length + row[COLUMN];
  const outcomes = new Map();
  for (const row of rows) {
    if (state(row) !== SKIPPED) outcomes.set(check(row), outcomes.get(check(row)) | (1 << state(row)));
  }
  // More than one bit is set.
  return (row) => outcomes.get(check(row)) & (outcomes.get(check(row)) - 1);
}

// Sorts the checks that the filters leave into their cells, and counts the others.
function gather(axis) {
  const shown = states.map(([name]) => fields[name].checked && (!fields.silent.checked || name.endsWith("wrong")));

  const by = { family: FAMILY, op: OP, case: CASE }[fields.rows.value];
  const state = stateOf();
  const tests = [inChosenPlace(), differing(state), searcher()];
  const [cells, whole, totals] = [new Map(), [], states.map(() => 0)];
  const hidden = { all: 0, failing: 0 };
  for (const row of rows) {
    const matches = tests.every((test) => test(row));
    if (matches) totals[state(row)]++;
    if (!matches || !shown[state(row)]) {
      hidden.all++;
      if (FAILING[row[ALL]]) hidden.failing++;
      continue;
    }
    if (!cells.has(row[by])) cells.set(row[by], []);
    (cells.get(row[by])[axis.of(row)] ??= []).push(row);
    (whole[axis.of(row)] ??= []).push(row);
  }
  return { cells, whole, totals, hidden };
}

function draw() {
  const axis = AXES[fields.columns.value];
  const { cells, whole, totals, hidden } = gather(axis);
  drawTotals(totals);
  sayWhatIsHidden(hidden);
  const table = byId("matrix");
  table.replaceChildren();
  const head = add(table, "thead");
  const headings = add(head, "tr");
  add(headings, "th", cells.size ? "" : "No check matches. That is no sign that it works.");
  const places = Object.keys(whole);
  const words = places.map(axis.words);
  const edges = words.map(([first], i) => (axis === AXES.both && first !== words[i - 1]?.[0] ? "edge" : ""));
  words.forEach(([first, second], index) => {
    const heading = Object.assign(add(headings, "th", first, edges[index]), { scope: "col" });
    if (second) add(heading, "small", second);
  });
  const nameOf = (label, index) => `${label} on ${words[index].join(axis === AXES.both ? ", " : "/")}`;
  const { compare } = new Intl.Collator();
  const lines = [...cells].map(([label, line]) => [texts[label], line]).sort((a, b) => compare(a[0], b[0]));
  const sum = ["All rows", whole];
  cellsByName = new Map();
  for (const [label, line] of [...lines, sum]) {
    places.forEach((place, index) => line[place] && cellsByName.set(nameOf(label, index), line[place]));
  }
  const drawLine = (section, [label, line]) => {
    const element = add(section, "tr");
    add(element, "th", label).scope = "row";
    places.forEach((place, index) => {
      const cell = add(element, "td", "", edges[index]);
      if (line[place]) fill(add(cell, "button"), nameOf(label, index), line[place]);
    });
  };
  const [body, more] = [add(table, "tbody"), byId("more-rows")];
  if (lines.length > 1) drawLine(add(table, "tfoot"), sum);
  more.onclick = () => {
    for (const line of lines.splice(0, Math.ceil(CELLS / places.length))) drawLine(body, line);
    more.textContent = `Show more rows (${spelled(lines.length)} left)`;
    more.hidden = !lines.length;
  };
  more.onclick();
  table.querySelector("button")?.setAttribute("tabindex", 0);
}

function drawTotals(totals) {
  const met = new Set(rows.map(stateOf()));
  states.forEach(([name], index) => {
    byId(`total-${name}`).textContent = spelled(totals[index]);
    fields[name].parentElement.hidden = !met.has(index);
  });
}

function sayWhatIsHidden(hidden) {
  const line = byId("shown");
  const absent = Number(line.dataset.absent);
  line.textContent = `${spelled(rows.length - hidden.all)} of ${spelled(rows.length)} checks shown.`;
  if (hidden.all) {
    const failing = hidden.failing ? spelled(hidden.failing) : "none";
    add(line, "span", ` The filters hide ${spelled(hidden.all)}, of which ${failing} failed.`, hidden.failing ? "gap" : "");
  }
  if (absent) add(line, "span", ` ${spelled(absent)} more could not run here.`, "quiet");
  byId("show-all").hidden = !hidden.all;
}

function cellButton(name) {
  return [...byId("matrix").querySelectorAll("button")].find((button) => button.dataset.cell === name);
}

function fill(button, name, checks) {
  const [counts, state] = [states.map(() => 0), stateOf()];
  for (const row of checks) counts[state(row)]++;
  const present = [...states.keys()].filter((index) => counts[index]);
  for (const index of present) add(button, "span", `${states[index][1]} ${counts[index]}`, states[index][0]);
  button.title = present.map((index) => `${counts[index]} ${states[index][2]}`).join(", ");
  button.ariaLabel = `${name}: ${button.title}`;
  button.dataset.cell = name;
  // The matrix is one stop for the Tab key.
  button.tabIndex = -1;
}

function showCell(name) {
  const [dialog, checks, state] = [byId("cell"), cellsByName.get(name), stateOf()];
  if (!checks) return dialog.close();
  listed = [...checks].sort((a, b) => state(a) - state(b));
  byId("cell-title").textContent = name;
  byId("checks").replaceChildren();
  showMore();
  if (dialog.open) return;
  // Closing the dialog gives the focus back to where it was.
  cellButton(name)?.focus({ preventScroll: true });
  dialog.showModal();
}

function showMore() {
  const [list, state] = [byId("checks"), stateOf()];
  for (const row of listed.slice(list.children.length, list.children.length + PAGE)) {
    const item = add(list, "li");
    const [name, mark, words] = states[state(row)];
    add(item, "span", `${mark} ${words} `, name);
    add(item, "code", texts[row[CASE]]);
    if (stacks.length > 1) {
      add(item, "span", ` ${columns[row[COLUMN]].join("/")} `);
      add(item, "span", stacks[row[STACK]], "stack");
    }
    add(item, "span", " " + lists[row[OPS]].map((index) => texts[index]).join(", "), "quiet");
    for (const index of lists[row[DETAILS]]) add(item, "p", texts[index], "detail");
    for (const index of lists[row[LINKS]]) {
      const line = add(item, "p");
      add(line, "a", texts[index].replace("-", " ")).href = `#${new URLSearchParams({ open: texts[index] })}`;
      if (summaries[index]) line.append(` ${summaries[index]}`);
    }
  }
  byId("more").hidden = list.children.length >= listed.length;
}

// Moves the focus to the nearest cell with checks in the direction of an arrow key.
function move(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from || event.altKey) return;
  event.preventDefault();
  const line = from.parentElement;
  const later = step[0] + step[1] > 0;
  const others = [...byId("matrix").querySelectorAll("td:has(button)")].filter(
    (cell) => from.compareDocumentPosition(cell) & (later ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING),
  );
  if (!later) others.reverse();
  // Left and right go on into the next row, so that every cell can be reached.
  const to = others.find((cell) => step[1] || (cell.parentElement !== line && cell.cellIndex === from.cellIndex));
  if (!to) return;
  [event.target.tabIndex, to.firstChild.tabIndex] = [-1, 0];
  to.firstChild.focus();
}

byId("matrix").onkeydown = move;
byId("more").onclick = showMore;
