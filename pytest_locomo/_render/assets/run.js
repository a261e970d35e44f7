// The questions of one run.

function baselineTerm({ baseline }) {
  if (!baseline) return ["Baseline", null];
  const answer = baseline.answer === null ? element("span", "muted", "Its file holds no answers.") : passage(baseline.answer);
  return ["Baseline", element("div", "", tag(baseline.outcome), answer)];
}

function runDetail(question, reply) {
  const [answer, ...verdict] = replyTerms(reply);
  return terms([
    goldTerm(question),
    answer,
    baselineTerm(question),
    ...verdict,
    evidenceTerm(question, reply.missed),
    ["Retrieved", retrieved(question, reply)],
  ]);
}

function runRow(question) {
  const [reply] = question.replies;
  const tags = [tag(reply.outcome), ...question.flips.map((flip) => tag(flip.split(" ")[0], flip))];
  const remark = [reply.figures.score && `mark ${reply.figures.score}`, reply.cause].filter(Boolean).join(" · ");
  return questionRow(question, tags, remark, () => runDetail(question, reply));
}

showQuestions(runRow, [
  byValue("category", "Category", (question) => question.category),
  byValue("conversation", "Conversation", (question) => question.conversation),
  byValue("outcome", "Outcome", (question) => question.replies[0].outcome),
  byValue("cause", "Cause", (question) => question.replies[0].cause),
  byValue("flip", "Since the baseline", (question) => question.flips),
]);
