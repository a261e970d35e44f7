// One question: its row in the list, and what opening it shows.

const KEPT_OF_SOURCES = 30;
const data = JSON.parse(document.getElementById("data").textContent);

// A reply's mark is its score on the page's headline metric.
const toneOfMark = (mark) => (mark === 1 ? "good" : mark === 0 ? "bad" : "warn");
const TONES = { correct: "good", found: "good", wrong: "bad", missed: "bad", partly: "warn", "part marks": "warn", error: "warn" };

const outcomeTag = (reply) => tag(`outcome ${TONES[reply?.outcome] ?? ""}`, reply?.outcome ?? "not asked");
const partMark = (reply) => reply?.mark > 0 && reply.mark < 1 && `${data.headline} ${percent(reply.mark)}`;

function terms(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return element("dl", "", ...shown.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]));
}

function evidenceItem(turn, missed, isLost) {
  const tags = [missed && tag("bad", missed), isLost && tag("bad", "lost since the baseline")];
  const origin = element("p", "muted", ...tags, inline(turn.id), " ", turn.date);
  return element("li", "", origin, passage(turn.speaker + turn.said + turn.image));
}

// Only a memory that was credited with evidence has any marked, since a greeting may stand in many turns.
function memoryItem(question, reply, index, place) {
  const [text, time, sources] = data.memories[index];
  const isRelevant = reply.relevant.includes(place);
  const missed = new Map(reply.missed);
  const held = question.evidence.filter((turn) => isRelevant && (missed.get(turn.id) ?? "fact lost") === "fact lost");
  const citing = (turn) => spansOf(`(?<=^|, )${loosely(turn.id)}(?=, |$)`, sources);
  const citesTurns = held.some((turn) => citing(turn).length);
  const quoted = held.filter((turn) => !missed.has(turn.id)).flatMap((turn) => quotations(text, turn, !citesTurns || citing(turn).length));
  const origin = element("div", "muted origin", isRelevant && tag("good", "evidence"));
  const leak = reply.leaks.find(([memory]) => memory === place);
  if (leak) origin.append(leakTag(leak));
  origin.append(inline(time), passage(sources, held.flatMap(citing), KEPT_OF_SOURCES));
  return element("li", "", origin, passage(text, leak ? spansOf(loosely(leak[2]), text) : quoted));
}

const leakTag = ([, whose]) => tag("bad", `leak from ${whose}`);

// A leak in the answer, or in a memory beyond the number that was asked for.
function unlistedLeaks(reply) {
  const unlisted = reply.leaks.filter(([memory]) => memory === null || memory >= reply.memories.length);
  return unlisted.length && element("ul", "", ...unlisted.map((leak) => element("li", "", leakTag(leak), passage(leak[3]))));
}

function retrieved(question, reply) {
  if (!reply.memories) return null;
  const items = reply.memories.map((index, place) => memoryItem(question, reply, index, place));
  return items.length ? element("ol", "", ...items) : "Nothing.";
}

function rubricItem(item) {
  const why = item.why && element("div", "muted", passage(item.why));
  return element("li", "", tag(toneOfMark(item.mark), `${item.mark}`), passage(item.said), why);
}

function figure([name, value]) {
  const [label, meaning] = data.metrics[name];
  return element("span", "figure", Object.assign(element("abbr", "", label), { title: meaning }), ` ${percent(value)}`);
}

function replyTerms(reply) {
  const figures = Object.entries(reply.figures).map(figure);
  const verdict = element("div", "verdict", reply.verdict && tag("", reply.verdict), reply.why && passage(reply.why));
  return [
    ["What happened", reply.story && passage(reply.story, [], Infinity)],
    ["Leaked", unlistedLeaks(reply)],
    ["Answer", reply.answer && passage(reply.answer)],
    reply.items.length
      ? ["Rubric", element("ul", "rubric", ...reply.items.map(rubricItem))]
      : [reply.outcome === "error" ? "Error" : "Judge", verdict.hasChildNodes() && verdict],
    ["Cause", reply.named || reply.cause],
    ["Scores", figures.length && element("div", "", ...figures)],
  ];
}

function questionTerms(question) {
  const gold = passage(question.gold ?? "None: the right reply is to decline, or to correct the premise.");
  const options = question.options.map((text) => element("li", "", text === question.gold && tag("good", "gold answer"), passage(text)));
  return [["Asked on", question.day], options.length ? ["Options", element("ul", "", ...options)] : ["Gold answer", gold]];
}

function evidenceTerm(question, missed = []) {
  const items = question.evidence.map((turn) => evidenceItem(turn, new Map(missed).get(turn.id), question.baseline?.lost.includes(turn.id)));
  return ["Evidence", items.length && element("ul", "", ...items)];
}

function questionSummary(question, lead, ...remarks) {
  const about = element("span", "about muted", ...remarks.filter(Boolean).map((remark) => element("span", "", remark)), inline(question.id));
  return element("summary", "", lead, inline(question.question, "asked"), about);
}
