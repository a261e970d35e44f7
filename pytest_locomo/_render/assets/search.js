// What the search box finds.

const comparable = (text) => text.normalize("NFKC").toLowerCase();
const sourcesOf = (index) => comparable(data.memories[index][2]).split(", ");

function searchedText(question) {
  const said = question.replies.flatMap((reply) => (reply ? [reply.answer, reply.why, reply.cause] : []));
  const evidence = question.evidence.map((turn) => turn.said);
  const fields = [question.id, question.source, question.category, question.question, question.gold, question.baseline?.answer];
  return (question.searched ??= comparable([...fields, ...said, ...evidence].join(" ")));
}

// A turn's id finds the questions that it is evidence for or, if there are none, those that retrieved it.
function wordTest(word) {
  const cites = (question) => question.evidence.some((turn) => comparable(turn.id) === word);
  const mentions = (question) => searchedText(question).includes(word);
  if (data.questions.some(cites)) {
    const plain = /^(\p{L}+|\d+)$/u.test(word); // An id such as "12" may be meant as a word.
    return (question) => cites(question) || (plain && mentions(question));
  }
  if (data.questions.some(mentions)) return mentions;
  const holders = new Set([...data.memories.keys()].filter((index) => sourcesOf(index).includes(word)));
  return (question) => question.replies.some((reply) => reply?.memories?.some((index) => holders.has(index)));
}

function searchTest(typed) {
  const query = comparable(typed).trim();
  // pytest prints a question's id in brackets, often with more words around it.
  const pasted = (question) => ["]", "-"].some((end) => query.includes(comparable(question.id) + end));
  if (query.includes("[") && data.questions.some(pasted)) return pasted;
  const caused = (question) => question.replies.some((reply) => reply?.cause === query);
  if (query.includes(" ") && data.questions.some(caused)) return caused;
  const tests = query.split(/\s+/).filter(Boolean).map(wordTest);
  return (question) => tests.every((test) => test(question));
}
