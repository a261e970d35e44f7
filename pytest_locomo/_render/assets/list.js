// The list of questions. The address holds its state, so that a reload or a link gives the same view.

const FIRST_ROWS = 20;
const MORE_ROWS = 200;
const byId = (id) => document.getElementById(id);

// Each filter has an id, a label, its choices as [value, text], and maybe a test of a question.
// `repliesOf` gives the replies that the filters' values leave in view. `remarkOn` adds to the count.
function showQuestions(makeRow, filters, repliesOf = (question) => question.replies, remarkOn = () => "") {
  const [search, list, more] = ["search", "questions", "more"].map(byId);
  const offered = filters.filter((filter) => filter.choices.length);
  const controls = [search, ...offered.map(addSelect)];
  const chosen = () => Object.fromEntries(controls.map((control) => [control.id, control.value]));
  let [open, found, pattern] = [new Set(), [], ""];

  function row(question) {
    const { summary, detail } = makeRow(question, chosen());
    markMatches(summary, pattern);
    if (pattern && !summary.querySelector("mark")) summary.append(snippet(question, pattern));
    const node = Object.assign(element("details", "", summary), { open: open.has(question.key) });
    const fill = () => {
      if (node.open && node.childElementCount === 1) node.append(detail());
      markMatches(node, pattern);
    };
    node.addEventListener("toggle", () => {
      if (!node.isConnected) return;
      open[node.open ? "add" : "delete"](question.key);
      fill();
      writeAddress();
    });
    fill();
    return node;
  }

  function addRows(end) {
    list.append(...found.slice(list.childElementCount, end).map(row));
    const left = found.length - list.childElementCount;
    byId("unprinted").textContent = left ? `${count(left)} more are not printed. Filter the list to print all of it.` : "";
    Object.assign(more, { hidden: !left, textContent: `Show ${count(Math.min(left, MORE_ROWS))} more` });
  }

  function applyFilters() {
    const values = chosen();
    const wanted = parseSearch(values.search, (question) => repliesOf(question, values).map((reply) => reply?.cause));
    const active = offered.filter((filter) => filter.test && values[filter.id]);
    const fits = (question) => active.every((filter) => filter.test(question, values[filter.id], values));
    [found, pattern] = [data.questions.filter((question) => fits(question) && wanted.test(question)), wanted.pattern];
    list.replaceChildren();
    addRows(Math.max(FIRST_ROWS, 1 + found.findLastIndex((question) => open.has(question.key))));
    byId("shown").textContent = `${count(found.length)} of ${count(data.questions.length)} questions${remarkOn(found)}`;
    byId("clear").hidden = !Object.values(values).some(Boolean);
  }

  function writeAddress() {
    const state = new URLSearchParams(Object.entries(chosen()).filter(([, value]) => value));
    for (const { key } of found) if (open.has(key)) state.append("open", key);
    history.replaceState(null, "", `${location.href.split("#")[0]}${`${state}` && "#"}${state}`);
  }

  function readAddress() {
    const state = new URLSearchParams(location.hash.slice(1));
    for (const control of controls) {
      control.value = state.get(control.id) ?? "";
      if (control.selectedIndex === -1) control.value = "";
    }
    open = new Set(state.getAll("open"));
    applyFilters();
    if (!location.hash) return;
    const target = list.querySelector("[open] > summary") ?? byId("list");
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  }

  const refilter = () => {
    applyFilters();
    writeAddress();
  };
  byId("filters").addEventListener("input", refilter);
  byId("clear").addEventListener("click", () => {
    for (const control of controls) control.value = "";
    refilter();
    search.focus();
  });
  more.addEventListener("click", () => {
    const first = list.childElementCount;
    addRows(first + MORE_ROWS);
    list.children[first].firstChild.focus({ preventScroll: true });
  });
  byId("skip").addEventListener("click", () => search.focus());
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  // A link to the view that is already in the address changes no hash.
  document.addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && readAddress());
  addEventListener("beforeprint", () => byId("clear").hidden || addRows(found.length));
  addEventListener("hashchange", readAddress);
  readAddress();
}

function addSelect({ id, label, choices, any = "all" }) {
  const options = [["", any], ...choices].map(([value, text]) => new Option(text, value));
  // Or the browser puts back what was chosen before a reload, whatever the address says.
  const select = Object.assign(element("select", "", ...options), { id, autocomplete: "off" });
  byId("filters").append(element("label", "", label, select));
  return select;
}

// A filter whose choices are the values that the questions have.
function byValue(id, label, valuesOf) {
  const values = [...new Set(data.questions.flatMap((question) => valuesOf(question, {})))].filter(Boolean);
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const test = (question, value, chosen) => [valuesOf(question, chosen)].flat().includes(value);
  return { id, label, choices: values.map((value) => [value, value]), test };
}

// A question is in each row of the table of scores that counts it.
const byCategory = () => byValue("category", "Category", (question) => question.rows);

// Paper has no way to open a fold.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details.printed:not([open])");
  const setOpen = (open) => closed.forEach((fold) => (fold.open = open));
  setOpen(true);
  addEventListener("afterprint", () => setOpen(false), { once: true });
});
