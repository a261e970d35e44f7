// What the search box finds, and the marks that show why.

const SNIPPET = 50; // Characters on each side of a match.
// Scripts that put no space between words, or join small words to the next.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Arabic}\p{sc=Hebrew}]/u;
const LETTER = "[\\p{L}\\p{M}\\p{N}]";

const comparable = (text) => text.normalize("NFKC").toLowerCase().replace(/[‘’]/g, "'");
const sourcesOf = (index) => comparable(data.memories[index][2]).split(", ");

// Each field that a search looks in, as [its name, its text].
function searchedFields(question) {
  const replies = question.replies.filter(Boolean);
  return [
    ...[question.question, question.id, question.category].map((text) => ["", text]),
    ["Gold", question.gold],
    ...question.options.map((text) => ["Option", text]),
    ...replies.flatMap((reply) => reply.leaks.flatMap(([, , text, quote]) => [["Leaked", quote], ["Leaked", text]])),
    ...replies.map((reply) => ["Answer", reply.answer]),
    ...question.evidence.map((turn) => ["Evidence", turn.said + turn.image]),
    ...replies.map((reply) => ["What happened", reply.story]),
    ...replies.map((reply) => ["Cause", reply.named || reply.cause]),
    ...replies.flatMap((reply) => [reply.why, ...reply.items.flatMap((item) => [item.said, item.why])].map((text) => ["Judge", text])),
    ["Baseline", question.baseline?.answer],
    ["Its own id", question.source],
  ].filter(([, text]) => text);
}

// A phrase cannot run from one field into the next.
const searchedText = (question) => (question.searched ??= comparable(searchedFields(question).map(([, text]) => text).join("\0")));

function wordPattern(words, end = `(?!${LETTER})`) {
  const pattern = loosely(words).replaceAll("'", "['‘’]");
  return UNSPACED.test(words) ? pattern : `(?<!${LETTER})${pattern}${end}`;
}

// Whole words or, if no question has them, the start of a word that is still being typed.
// A turn's id finds the questions that it is evidence for.
// What no question has, be it a word or an id, finds those that retrieved a memory with it.
function termSearch(term, isQuoted) {
  const mentioning = (pattern) => {
    const expression = new RegExp(pattern, "u");
    return { pattern, test: (question) => expression.test(searchedText(question)) };
  };
  const whole = mentioning(wordPattern(term));
  const cites = (question) => question.evidence.some((turn) => comparable(turn.id) === term);
  if (data.questions.some(cites)) {
    const plain = /^(\p{L}+|\d+)$/u.test(term); // An id such as "12" may be meant as a word.
    return { ...whole, test: (question) => cites(question) || (plain && whole.test(question)) };
  }
  const found = [whole, ...(isQuoted ? [] : [mentioning(wordPattern(term, ""))])].find(({ test }) => data.questions.some(test));
  if (found) return found;
  const expression = new RegExp(whole.pattern, "u");
  const holds = (index) => sourcesOf(index).includes(term) || expression.test(comparable(data.memories[index][0]));
  const holders = new Set([...data.memories.keys()].filter(holds));
  return { ...whole, test: (question) => question.replies.some((reply) => reply?.memories?.some((index) => holders.has(index))) };
}

// A test of a question, and a pattern for what to mark in it. `causesOf` gives a question's causes.
function parseSearch(typed, causesOf) {
  const query = comparable(typed).replace(/[“”„«»]/g, '"').trim();
  // pytest prints a question's id in brackets, often with more words around it.
  const pasted = (question) => ["]", "-"].some((end) => query.includes(comparable(question.id) + end));
  if (query.includes("[") && data.questions.some(pasted)) return { test: pasted };
  const phrase = new RegExp(wordPattern(query), "u");
  const isMeant = (cause) => cause && phrase.test(cause);
  if (query.includes(" ") && data.questions.some((question) => question.replies.some((reply) => isMeant(reply?.cause)))) {
    return { pattern: phrase.source, test: (question) => causesOf(question).some(isMeant) };
  }
  const terms = [...query.matchAll(/"([^"]*)("|$)|[^\s"]+/g)].filter(([all, quoted]) => (quoted ?? all).trim());
  const searches = terms.map(([all, quoted, closed]) => termSearch(quoted ?? all, Boolean(closed)));
  return {
    pattern: searches.map(({ pattern }) => pattern).join("|"),
    test: (question) => searches.every(({ test }) => test(question)),
  };
}

function markMatches(node, pattern) {
  for (const old of node.querySelectorAll("mark.match")) old.replaceWith(...old.childNodes);
  node.normalize();
  if (!pattern) return;
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts.filter((text) => !text.parentElement.closest("dt, button, .tag"))) {
    for (const [start, end] of spansOf(pattern, text.data).reverse()) {
      const range = new Range();
      range.setStart(text, start);
      range.setEnd(text, end);
      range.surroundContents(element("mark", "match"));
    }
  }
}

// For a row whose own text does not show why it was found.
function snippet(question, pattern) {
  for (const [name, text] of searchedFields(question)) {
    const [span] = spansOf(pattern, text);
    if (!span || !name) continue;
    const [start, end] = [Math.max(span[0] - SNIPPET, 0), span[1] + SNIPPET];
    let part = text.slice(start, end).toWellFormed();
    if (start) part = part.replace(/^(\S{0,20}\s)?/, "… ");
    if (end < text.length) part = part.replace(/(\s\S{0,20})?$/, " …");
    return element("span", "snippet muted", `${name}: `, inline(part));
  }
  return "";
}
