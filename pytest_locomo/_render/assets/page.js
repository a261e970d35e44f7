"use strict";
// Text reaches the page only as text nodes, never as markup.
const { questions, memories, turns } = JSON.parse(document.getElementById("data").textContent);
const search = document.getElementById("search");
const selects = [...document.querySelectorAll("#filters select")];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const tag = (tone, text = tone) => element("span", `tag ${tone}`, text);

function memoryItem(question, index, place) {
  const [text, time, sources] = memories[index];
  const mark = question.relevant.includes(place) && tag("good", "evidence");
  const origin = element("span", "muted", [time, sources].filter(Boolean).join("  "));
  return element("li", "", mark, origin, element("div", "", text));
}

function evidenceItem(question, turn) {
  const mark = question.missed?.includes(turn) && tag("bad", "missed");
  return element("li", "", mark, `${turn} ${turns[question.conversation]?.[turn] ?? ""}`);
}

function detail(question) {
  const list = element("dl", "");
  const add = (term, ...value) => list.append(element("dt", "", term), element("dd", "", ...value));
  add("Gold", question.gold ?? "None: the premise is false, so decline or correct it.");
  for (const reply of question.replies) {
    add(reply.run ?? "Answer", reply.run && tag(reply.outcome), reply.answer);
    if (reply.why) add(reply.outcome === "error" ? "Error" : "Judge", reply.why);
  }
  if (question.cause) add("Cause", question.cause);
  if (question.evidence.length) {
    add("Evidence", element("ul", "", ...question.evidence.map((t) => evidenceItem(question, t))));
  }
  if (question.memories) {
    const items = question.memories.map((index, place) => memoryItem(question, index, place));
    add("Retrieved", items.length ? element("ol", "", ...items) : "Nothing.");
  }
  return list;
}

const rows = questions.map((question) => {
  const summary = element(
    "summary", "", tag(question.outcome), question.flip && tag(question.flip), question.question,
    element("span", "muted", [question.id, question.cause].filter(Boolean).join(" · ")),
  );
  const node = element("details", "", summary);
  node.addEventListener("toggle", () => node.append(detail(question)), { once: true });
  const said = question.replies.flatMap((reply) => [reply.answer, reply.why]);
  const text = [question.id, question.question, question.gold, ...said].join(" ").toLowerCase();
  return { question, node, text };
});

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { question, node, text } of rows) {
    const chosen = selects.every((select) => !select.value || question[select.id] === select.value);
    node.hidden = !(chosen && words.every((word) => text.includes(word)));
    shown += !node.hidden;
  }
  document.getElementById("shown").textContent = `${shown} of ${rows.length} questions`;
}

for (const select of selects) {
  const values = [...new Set(questions.map((question) => question[select.id]))].filter(Boolean);
  select.append(...values.sort().map((value) => new Option(value, value)));
  select.parentElement.hidden = !values.length;
}
document.getElementById("filters").addEventListener("input", filter);
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
const list = document.getElementById("questions");
for (const { node } of rows) list.append(node);
filter();
