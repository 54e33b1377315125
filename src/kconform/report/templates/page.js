// Keeps the reader's place. The URL, after its "#", has what a link should show: the filters, the
// open cell and the element that was asked for. The history entry has the rest, for reload and Back.
const controls = [...fields].filter((each) => each.name);
const valueOf = (control) => (control.type === "checkbox" ? String(Number(control.checked)) : control.value);
// A browser puts typed values back on reload, so the defaults come from the markup.
byId("filters").reset();
const defaults = new Map(controls.map((control) => [control, valueOf(control)]));
// These arrange the matrix, and hide no check.
const LAYOUT = ["rows", "columns", "aspect"];
const SCROLLING = [document.scrollingElement, byId("matrix-frame"), byId("cell")];
// In milliseconds. Browsers limit how often a page may write to its history.
const PAUSE = 100;
// The filters that the matrix was last drawn with, and the timer that records the place.
let drawn = null;
let pending = null;

function filters() {
  const changed = controls.filter((control) => valueOf(control) !== defaults.get(control));
  return changed.map((control) => [control.name, valueOf(control)]);
}

function hashOf(pairs) {
  return `#${new URLSearchParams(pairs)}`;
}

// Returns the parameters in a URL's hash. A hash without "=" is the id of an element.
function wanted(hash) {
  return new URLSearchParams(hash.includes("=") || hash.length < 2 ? hash.slice(1) : `open=${hash.slice(1)}`);
}

// Names an element in a way that outlasts a reload: by the nearest id, and its position below that.
function addressOf(element) {
  if (element.dataset.cell) return { cell: element.dataset.cell };
  const root = element.closest("[id]");
  return { id: root.id, position: [...root.querySelectorAll("*")].indexOf(element) };
}

function elementAt({ cell, id, position }) {
  if (cell) return cellButton(cell);
  return position < 0 ? byId(id) : byId(id)?.querySelectorAll("*")[position];
}

function remember() {
  clearTimeout(pending);
  const place = {
    open: [...document.querySelectorAll("details[open]")].map(addressOf),
    focus: addressOf(document.activeElement ?? document.body),
    scroll: SCROLLING.map((each) => [each.scrollLeft, each.scrollTop]),
    rows: byId("matrix").rows.length,
    checks: byId("checks").children.length,
  };
  history.replaceState(place, "");
}

function rememberSoon() {
  clearTimeout(pending);
  pending = setTimeout(remember, PAUSE);
}

function restore(place) {
  const open = place.open.map(elementAt);
  for (const each of document.querySelectorAll("details")) each.open = open.includes(each);
  while (byId("matrix").rows.length < place.rows && !byId("more-rows").hidden) byId("more-rows").onclick();
  while (byId("cell").open && byId("checks").children.length < place.checks && !byId("more").hidden) showMore();
  elementAt(place.focus)?.focus({ preventScroll: true });
  SCROLLING.forEach((each, index) => each.scrollTo(...place.scroll[index]));
}

// Opens an element and goes to it. The other findings close, so that none is taken for this one.
function reveal(id) {
  const element = byId(id);
  if (!element || element.matches(".finding")) {
    for (const each of document.querySelectorAll(".finding")) each.open = false;
  }
  if (!element) return byId("missing").scrollIntoView({ block: "nearest" });
  for (let each = element.closest("details"); each; each = each.parentElement.closest("details")) each.open = true;
  element.scrollIntoView();
  (element.matches("details") ? element.querySelector("summary") : element).focus({ preventScroll: true });
}

// Makes the page show what its URL says, and goes back to the place if the reader was there before.
function follow(place) {
  const asked = wanted(location.hash);
  for (const control of controls) {
    const value = asked.get(control.name) ?? defaults.get(control);
    if (control.type === "checkbox") control.checked = value === "1";
    else if (control.value !== value) control.value = value;
    if (control.selectedIndex < 0) control.value = defaults.get(control);
  }
  if (drawn !== hashOf(filters())) draw();
  drawn = hashOf(filters());
  showCell(asked.get("cell"));
  const target = asked.get("open");
  const isMissing = Boolean(target) && !byId(target);
  byId("missing").hidden = !isMissing;
  byId("missing").textContent = isMissing ? `The link is to ${target}, which this report does not have.` : "";
  if (place) restore(place);
  else if (target) reveal(target);
  rememberSoon();
}

// Goes to the URL with these parameters, as a new step in the history unless it replaces this one.
function go(pairs, replace = false) {
  const hash = hashOf(pairs);
  if (replace) history.replaceState(history.state, "", hash);
  else if (hash !== (location.hash || "#")) {
    remember();
    history.pushState(null, "", hash);
  }
  follow();
}

// Copies the text, and says so on the button. `fallback` returns the words to say instead.
async function copy(button, text, fallback) {
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP may not write to the clipboard.
    button.textContent = fallback();
  }
  button.onblur = () => (button.textContent = label);
}

function copyText(button) {
  const source = button.nextElementSibling;
  copy(button, source.textContent, () => {
    getSelection().selectAllChildren(source);
    return "Selected";
  });
}

function copyLink(button) {
  const view = byId("cell").open ? ["cell", wanted(location.hash).get("cell")] : ["open", "results"];
  const hash = hashOf(button.dataset.target ? [["open", button.dataset.target]] : [...filters(), view]);
  copy(button, new URL(hash, location.href).href, () => {
    history.replaceState(history.state, "", hash);
    return "See the address bar";
  });
}

document.onclick = (event) => {
  const target = event.target.closest("a[href^='#'], .copy, .copy-link, [data-cell], details[id] > summary");
  if (!target || event.ctrlKey || event.metaKey) return;
  if (target.matches(".copy")) copyText(target);
  else if (target.matches(".copy-link")) copyLink(target);
  else if (target.dataset.cell) go([...filters(), ["cell", target.dataset.cell]]);
  else if (target.matches("a")) {
    event.preventDefault();
    go([...filters(), ["open", wanted(target.hash).get("open")]]);
  } else {
    const opening = target.parentElement.open ? [] : [["open", target.parentElement.id]];
    history.replaceState(history.state, "", hashOf([...filters(), ...opening]));
  }
};
// A search makes one step in the history, and not one for each letter.
byId("filters").oninput = (event) => go(filters(), event.target === fields.search && wanted(location.hash).has("search"));
byId("filters").onsubmit = (event) => event.preventDefault();
byId("show-all").onclick = () => {
  go(filters().filter(([name]) => LAYOUT.includes(name)));
  fields.search.focus({ preventScroll: true });
};
byId("cell").onclose = () => {
  if (!byId("cell").open && wanted(location.hash).has("cell")) go(filters());
};
for (const name of ["scroll", "toggle", "focusin"]) document.addEventListener(name, rememberSoon, true);
window.addEventListener("beforeunload", remember);
window.onpopstate = () => follow(history.state);
// The browser would scroll before the findings are open again, and so to another place.
history.scrollRestoration = "manual";
follow(history.state);
const isLinkToTheMatrix = location.hash.includes("=") && !wanted(location.hash).has("open");
if (isLinkToTheMatrix && !history.state) byId("results").scrollIntoView();
