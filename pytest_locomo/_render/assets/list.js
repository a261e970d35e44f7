// The list of questions. The address holds its state, so that a reload or a link gives the same view.

// Each filter has an id, a label, its choices as [value, text], and maybe a test of a question.
function showQuestions(makeRow, filters) {
  const search = document.getElementById("search");
  const rows = data.questions.map((question) => ({ question, node: makeRow(question) }));
  const offered = filters.filter((filter) => filter.choices.length);
  const controls = [search, ...offered.map(addSelect)];
  const chosen = () => Object.fromEntries(controls.map((control) => [control.id, control.value]));

  function applyFilters() {
    const values = chosen();
    const found = searchTest(values.search);
    const active = offered.filter((filter) => filter.test && values[filter.id]);
    for (const { question, node } of rows) {
      node.hidden = !(active.every((filter) => filter.test(question, values[filter.id], values)) && found(question));
    }
    const shown = rows.filter(({ node }) => !node.hidden).length;
    document.getElementById("shown").textContent = `${shown} of ${rows.length} questions`;
  }

  function writeAddress() {
    const state = new URLSearchParams(Object.entries(chosen()).filter(([, value]) => value));
    for (const { question, node } of rows) if (node.open && !node.hidden) state.append("open", question.key);
    history.replaceState(null, "", `${location.href.split("#")[0]}${`${state}` && "#"}${state}`);
  }

  function readAddress() {
    const state = new URLSearchParams(location.hash.slice(1));
    for (const control of controls) {
      control.value = state.get(control.id) ?? "";
      if (control.selectedIndex === -1) control.value = "";
    }
    const open = new Set(state.getAll("open"));
    for (const { question, node } of rows) node.open = open.has(question.key);
    applyFilters();
    const first = rows.find(({ node }) => node.open && !node.hidden);
    // The browser sends this event later, and until then the page may be too short to scroll.
    first?.node.dispatchEvent(new Event("toggle"));
    if (location.hash) scrollToTop(first?.node ?? document.getElementById("list"));
  }

  const list = document.getElementById("questions");
  for (const { node } of rows) list.append(node);
  list.addEventListener("toggle", writeAddress, { capture: true });
  document.getElementById("filters").addEventListener("input", () => {
    applyFilters();
    writeAddress();
  });
  document.getElementById("skip").addEventListener("click", () => search.focus());
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
  addEventListener("hashchange", readAddress);
  readAddress();
}

// Twice, since rows get their true heights only once they have been in view.
function scrollToTop(node) {
  node.scrollIntoView();
  requestAnimationFrame(() => requestAnimationFrame(() => node.scrollIntoView()));
}

function addSelect({ id, label, choices, any = "all" }) {
  const options = [["", any], ...choices].map(([value, text]) => new Option(text, value));
  // Or the browser puts back what was chosen before a reload, whatever the address says.
  const select = Object.assign(element("select", "", ...options), { id, autocomplete: "off" });
  document.getElementById("filters").append(element("label", "", label, select));
  return select;
}

// A filter whose choices are the values that the questions have.
function byValue(id, label, valuesOf) {
  const values = [...new Set(data.questions.flatMap(valuesOf))].filter(Boolean);
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  const test = (question, value) => [valuesOf(question)].flat().includes(value);
  return { id, label, choices: values.map((value) => [value, value]), test };
}
