// Keeps the filters, the open cell and the open element in the URL, after its "#".
const controls = [...fields].filter((each) => each.name);
const valueOf = (control) => (control.type === "checkbox" ? String(Number(control.checked)) : control.value);
// A browser puts typed values back on reload, so the defaults come from the markup.
byId("filters").reset();
const defaults = new Map(controls.map((control) => [control, valueOf(control)]));
let drawn = null;

function filters() {
  const changed = controls.filter((control) => valueOf(control) !== defaults.get(control));
  return new URLSearchParams(changed.map((control) => [control.name, valueOf(control)]));
}

function go(more = {}, replace = false) {
  const hash = `#${new URLSearchParams([...filters(), ...Object.entries(more)])}`;
  if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", hash);
  follow();
}

// A hash without "=" is the id of an element.
function wanted(hash) {
  return new URLSearchParams(hash.includes("=") || hash.length < 2 ? hash.slice(1) : `open=${hash.slice(1)}`);
}

function follow() {
  const asked = wanted(location.hash);
  for (const control of controls) {
    const value = asked.get(control.name) ?? defaults.get(control);
    if (control.type === "checkbox") control.checked = value === "1";
    else if (control.value !== value) control.value = value;
    if (control.selectedIndex < 0) control.value = defaults.get(control);
  }
  if (drawn !== String(filters())) draw();
  drawn = String(filters());
  showCell(asked.get("cell"));
  reveal(byId(asked.get("open")));
}

function reveal(element) {
  for (let each = element; each; each = each.parentElement.closest("details")) {
    if (each.matches("details")) each.open = true;
    if (!each.parentElement) break;
  }
  if (!element) return;
  element.scrollIntoView();
  (element.matches("details") ? element.querySelector("summary") : element).focus({ preventScroll: true });
}

async function copy(button) {
  const text = button.nextElementSibling;
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP may not write to the clipboard.
    getSelection().selectAllChildren(text);
    button.textContent = "Selected";
  }
  button.onblur = () => (button.textContent = "Copy");
}

document.onclick = (event) => {
  const target = event.target.closest("a[href^='#'], .copy, [data-cell], details[id] > summary");
  if (!target || event.ctrlKey || event.metaKey) return;
  if (target.matches(".copy")) return void copy(target);
  if (target.dataset.cell) return go({ cell: target.dataset.cell });
  if (target.matches("a")) {
    event.preventDefault();
    return go({ open: wanted(target.hash).get("open") });
  }
  const opening = target.parentElement.open ? [] : [["open", target.parentElement.id]];
  history.replaceState(null, "", `#${new URLSearchParams([...filters(), ...opening])}`);
};
// Each letter that is typed makes no step in the history.
byId("filters").oninput = (event) => go({}, event.target === fields.search && wanted(location.hash).has("search"));
byId("filters").onsubmit = (event) => event.preventDefault();
byId("cell").onclose = () => !byId("cell").open && wanted(location.hash).has("cell") && go();
window.onpopstate = follow;
follow();
if (location.hash.includes("=") && !wanted(location.hash).has("open")) byId("results").scrollIntoView();
