// The ranking's table, and the questions of several runs, each with every run's reply.

// A cell without a figure comes last in either order.
function sortBy(header) {
  const ascending = header.ariaSort ? header.ariaSort === "descending" : header.dataset.best !== "max";
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = ascending ? "ascending" : "descending";
  const body = header.closest("table").tBodies[0];
  const key = (row) => row.cells[header.cellIndex].dataset.value;
  const order = (a, b) => (header.cellIndex === 1 ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const rows = [...body.rows].sort((a, b) => !key(a) - !key(b) || (ascending ? 1 : -1) * order(key(a), key(b)));
  body.append(...rows);
}

for (const button of document.querySelectorAll("#ranking thead button")) {
  button.addEventListener("click", () => sortBy(button.closest("th")));
}

// With two systems chosen, only they are in view, in that order. One alone is set against each of the others.
function placesInView({ first, second }) {
  const others = first && second ? [] : data.runs;
  const names = new Set([first, ...others.filter((name) => name !== second), second]);
  return [...names].filter(Boolean).map((name) => data.runs.indexOf(name));
}

const repliesInView = (question, values) => placesInView(values).map((place) => question.replies[place]);

function chosenPairs(question, { first, second }) {
  const replies = (name) => question.replies.filter((reply, place) => reply && (!name || data.runs[place] === name));
  return replies(first).flatMap((a) => replies(second).filter((b) => a !== b).map((b) => [a, b]));
}

// With any system chosen, the others' causes are of no interest.
function chosenCauses(question, { first, second }) {
  const isChosen = (place) => !(first || second) || [first, second].includes(data.runs[place]);
  return question.replies.map((reply, place) => isChosen(place) && reply?.cause);
}

function comparedReply(question, reply, run) {
  const heading = element("h3", "", outcomeTag(reply), inline(run));
  if (!reply) return element("article", "", heading);
  const missed = ["Evidence", reply.missed.map((turn) => turn.join(" ")).join(", ")];
  const article = element("article", "", heading, terms([...replyTerms(reply), missed]));
  if (reply.memories) {
    const memories = element("details", "", element("summary", "", `Memories retrieved: ${reply.memories.length}`));
    memories.addEventListener("toggle", () => memories.append(retrieved(question, reply)), { once: true });
    article.append(memories);
  }
  return article;
}

function comparedDetail(question, places) {
  const replies = places.map((place) => comparedReply(question, question.replies[place], data.runs[place]));
  return element("div", "", terms([...questionTerms(question), evidenceTerm(question)]), element("div", "replies", ...replies));
}

function sign(reply, run) {
  const title = `${run}: ${partMark(reply) || (reply?.outcome ?? "not asked")}`;
  const tone = partMark(reply) ? "warn" : (TONES[reply?.outcome] ?? "");
  const text = partMark(reply) ? "◐" : ({ good: "✓", bad: "✗", warn: "!" }[tone] ?? "–");
  return Object.assign(element("span", `sign ${tone}`, text), { title, role: "img", ariaLabel: title });
}

function comparedRow(question, values) {
  const places = placesInView(values);
  const signs = element("span", "signs", ...places.map((place) => sign(question.replies[place], data.runs[place])));
  return { summary: questionSummary(question, signs), detail: () => comparedDetail(question, places) };
}

const somePair = (test) => (pairs) => pairs.some(([a, b]) => test(a, b));
const leads = (a, b) => a.mark !== null && b.mark !== null && a.mark > b.mark;
const allHave = (mark) => (pairs) => pairs.length > 0 && pairs.flat().every((reply) => reply.mark === mark);
const differIn = (name) => somePair((a, b) => name in a.figures && name in b.figures && a.figures[name] !== b.figures[name]);
const comparisons = new Map([
  ["disagree", somePair((a, b) => leads(a, b) || leads(b, a))],
  ["the first is better", somePair(leads)],
  ["all have full marks", allHave(1)],
  ["all have none", allHave(0)],
  ...data.compared.map((name) => [`differ in ${data.metrics[name][0]}`, differIn(name)]),
  ["an error", somePair((a, b) => a.outcome === "error" || b.outcome === "error")],
]);
const systems = data.runs.length > 1 ? data.runs.map((name) => [name, name]) : [];

const filters = [
  { id: "first", label: "Between", any: "any system", choices: systems },
  { id: "second", label: "And", any: "any other", choices: systems },
  {
    id: "answers",
    label: `On ${data.headline}`,
    choices: [...comparisons.keys()].map((name) => [name, name]),
    test: (question, name, values) => comparisons.get(name)(chosenPairs(question, values)),
  },
  byCategory(),
  byValue("cause", "Cause", chosenCauses),
  byValue("conversation", "Conversation", (question) => question.conversation),
];
showQuestions(comparedRow, filters, repliesInView);

// The systems' names stand over their signs.
const signNames = Object.assign(element("div", ""), { id: "names" });
function nameSigns() {
  const places = placesInView({ first: byId("first")?.value, second: byId("second")?.value });
  signNames.replaceChildren(...places.map((place) => element("span", "sign", inline(data.runs[place]))));
  byId("list").classList.toggle("few", places.length <= 3);
}
byId("questions").before(signNames);
new MutationObserver(nameSigns).observe(byId("questions"), { childList: true });
nameSigns();
