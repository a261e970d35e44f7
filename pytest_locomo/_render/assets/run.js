// The questions of one run.

function baselineTerm({ baseline }) {
  if (!baseline) return ["Baseline", null];
  const answer = baseline.answer === null ? element("p", "muted", "Its file holds no answers.") : passage(baseline.answer);
  return ["Baseline", element("div", "verdict", tag("", baseline.outcome), answer)];
}

function runDetail(question, reply) {
  const [answer, ...verdict] = replyTerms(reply);
  const answered = [answer, baselineTerm(question), ...verdict];
  const searched = [evidenceTerm(question, reply.missed), ["Retrieved", retrieved(question, reply)]];
  // What the headline scores comes first.
  const isOfAnswer = reply.outcome === "error" || reply.outcome === reply.verdict;
  return terms([...questionTerms(question), ...(isOfAnswer ? [...answered, ...searched] : [...searched, ...answered])]);
}

function runRow(question) {
  const [reply] = question.replies;
  const flip = question.flip && tag(question.flip === "lost" ? "bad" : "good", question.flip);
  return {
    summary: questionSummary(question, outcomeTag(reply), flip, partMark(reply), reply.cause),
    detail: () => runDetail(question, reply),
  };
}

showQuestions(runRow, [
  byCategory(),
  byValue("outcome", "Outcome", ({ replies: [reply] }) => [reply.outcome, reply.cause && "fell short"]),
  byValue("cause", "Cause", (question) => question.replies[0].cause),
  byValue("conversation", "Conversation", (question) => question.conversation),
  byValue("flip", "Since the baseline", (question) => question.flip),
]);
