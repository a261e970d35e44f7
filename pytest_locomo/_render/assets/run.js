// The questions of one run.

function baselineTerm({ baseline }) {
  if (!baseline) return ["Baseline", null];
  const answer = baseline.answer && element("div", "muted", "It answered:", passage(baseline.answer));
  return ["Baseline", element("div", "", element("div", "", baseline.outcome), answer)];
}

function runDetail(question, reply) {
  const answered = replyTerms(reply);
  const searched = [evidenceTerm(question, reply.missed), ["Retrieved", retrieved(question, reply)]];
  // What the headline scores comes first.
  const isOfAnswer = reply.outcome === "error" || reply.outcome === reply.verdict;
  return terms([...questionTerms(question), baselineTerm(question), ...(isOfAnswer ? [...answered, ...searched] : [...searched, ...answered])]);
}

function runRow(question) {
  const [reply] = question.replies;
  const flip = question.flip && tag(question.flip === "lost" ? "bad" : "good", question.flip);
  return {
    summary: questionSummary(question, outcomeTag(reply), flip, partMark(reply), reply.cause),
    detail: () => runDetail(question, reply),
  };
}

// The table of scores counts only the questions that have the headline metric.
function unscoredRemark(found) {
  const unscored = found.filter((question) => question.replies[0].mark === null).length;
  const why = "for want of evidence or a verdict";
  return unscored ? `, including ${count(unscored)} that the scores leave out, ${why}` : "";
}

const filters = [
  byCategory(),
  byValue("outcome", "Outcome", ({ replies: [reply] }) => [reply.outcome, (reply.cause || reply.outcome === "part marks") && "fell short"]),
  byValue("cause", "Cause", (question) => question.replies[0].cause),
  byValue("conversation", "Conversation", (question) => question.conversation),
  byValue("flip", "Since the baseline", (question) => question.flip),
];
showQuestions(runRow, filters, undefined, unscoredRemark);
