// One question: its row in the list, and what opening it shows.

const KEPT_OF_SOURCES = 30;
const data = JSON.parse(document.getElementById("data").textContent);

function terms(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return element("dl", "", ...shown.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]));
}

function evidenceItem(turn, missed) {
  const origin = element("p", "muted", missed && tag("bad", missed), inline(turn.id), " ", turn.date);
  return element("li", "", origin, passage(turn.speaker + turn.said + turn.image));
}

function memoryItem(question, reply, index, place) {
  const [text, time, sources] = data.memories[index];
  const cited = question.evidence.flatMap((turn) => spansOf(`(?<=^|, )${loosely(turn.id)}(?=, |$)`, sources));
  const origin = element("div", "muted origin", reply.relevant.includes(place) && tag("good", "evidence"));
  origin.append(inline(time), passage(sources, cited, KEPT_OF_SOURCES));
  return element("li", "", origin, passage(text, question.evidence.flatMap((turn) => quotations(text, turn))));
}

function retrieved(question, reply) {
  if (!reply.memories) return null;
  const items = reply.memories.map((index, place) => memoryItem(question, reply, index, place));
  return items.length ? element("ol", "", ...items) : "Nothing.";
}

function replyTerms(reply) {
  const figures = Object.entries(reply.figures).map(([name, value]) => `${name} ${value}`);
  return [
    ["Answer", reply.answer && passage(reply.answer)],
    [reply.outcome === "error" ? "Error" : "Judge", reply.why && passage(reply.why)],
    ["Cause", reply.cause],
    ["Scores", figures.join(" · ")],
  ];
}

function goldTerm(question) {
  return ["Gold", passage(question.gold ?? "None: the right reply is to decline, or to correct the premise.")];
}

function evidenceTerm(question, missed = []) {
  const items = question.evidence.map((turn) => evidenceItem(turn, new Map(missed).get(turn.id)));
  return ["Evidence", items.length && element("ul", "", ...items)];
}

function questionRow(question, tags, remark, detail) {
  const about = element("span", "muted", inline(question.id), remark && ` · ${remark}`);
  const summary = element("summary", "", ...tags, inline(question.question, "asked"), about);
  const node = element("details", "", summary);
  node.addEventListener("toggle", () => node.append(detail()), { once: true });
  return node;
}
