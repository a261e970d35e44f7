// The questions of several runs, each with every run's reply.

function comparedReply(question, reply, run) {
  const heading = element("h3", "", tag(reply?.outcome ?? "ungraded", reply?.outcome ?? "not asked"), inline(run));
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

function comparedDetail(question) {
  const replies = question.replies.map((reply, place) => comparedReply(question, reply, data.runs[place]));
  return element("div", "", terms([goldTerm(question), evidenceTerm(question)]), element("div", "replies", ...replies));
}

function comparedRow(question) {
  const signs = { correct: "✓", wrong: "✗", error: "!" };
  const marks = question.replies.map((reply, place) => {
    const part = reply?.figures.score;
    const title = `${data.runs[place]}: ${part ?? reply?.outcome ?? "not asked"}`;
    const mark = element("span", `sign ${reply?.outcome ?? ""}`, part ? "◐" : (signs[reply?.outcome] ?? "–"));
    return Object.assign(mark, { title, role: "img", ariaLabel: title });
  });
  return questionRow(question, [element("span", "signs", ...marks)], "", () => comparedDetail(question));
}

// With one system chosen, it is set against each of the others.
function chosenPairs(question, { first, second }) {
  const replies = (name) => question.replies.filter((reply, place) => reply && (!name || data.runs[place] === name));
  return replies(first).flatMap((a) => replies(second).filter((b) => a !== b).map((b) => [a, b]));
}

const somePair = (test) => (pairs) => pairs.some(([a, b]) => test(a, b));
const allAre = (outcome) => (pairs) => pairs.length > 0 && pairs.flat().every((reply) => reply.outcome === outcome);
const differIn = (name) => somePair((a, b) => name in a.figures && name in b.figures && a.figures[name] !== b.figures[name]);
const markOf = (reply) => reply.figures.score ?? { correct: 1, wrong: 0 }[reply.outcome];
const comparisons = new Map([
  ["disagree", somePair((a, b) => Math.abs(markOf(a) - markOf(b)) > 0)],
  ["only the first is correct", somePair((a, b) => a.outcome === "correct" && b.outcome === "wrong")],
  ...data.metrics.map((name) => [`differ in ${name}`, differIn(name)]),
  ["all correct", allAre("correct")],
  ["all wrong", allAre("wrong")],
  ["an error", somePair((a, b) => a.outcome === "error" || b.outcome === "error")],
]);
const systems = data.runs.length > 1 ? data.runs.map((name) => [name, name]) : [];

showQuestions(comparedRow, [
  {
    id: "answers",
    label: "Answers",
    choices: [...comparisons.keys()].map((name) => [name, name]),
    test: (question, name, values) => comparisons.get(name)(chosenPairs(question, values)),
  },
  { id: "first", label: "Between", any: "any system", choices: systems },
  { id: "second", label: "And", any: "any other", choices: systems },
  byValue("category", "Category", (question) => question.category),
  byValue("conversation", "Conversation", (question) => question.conversation),
  byValue("cause", "Cause", (question) => question.replies.map((reply) => reply?.cause)),
]);
