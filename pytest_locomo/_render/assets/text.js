// Other people's text reaches the page only as text nodes, never as markup.

const KEPT_BESIDE_A_FOLD = 200;
const SHORTEST_PASSAGE = 16; // A shorter one, such as "Thanks!", turns up by chance.
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

function element(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const tag = (tone, text = tone) => element("bdi", `tag ${tone}`, text);
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${+(100 * share).toFixed(1)}%`;

// The direction of most words. Those with a capital are left out, since any language holds Latin names.
// dir="auto" goes by the first letter, which in a memory is often that of a speaker's name.
function direction(text) {
  if (!RIGHT_TO_LEFT.test(text)) return "auto";
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word));
  const own = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  const others = words.filter((word) => !RIGHT_TO_LEFT.test(word) && !/[\p{Lu}\d@/]/u.test(word)).length;
  return own > others ? "rtl" : own < others ? "ltr" : "auto";
}

function inline(text, className = "") {
  return Object.assign(element("bdi", className, text), { dir: direction(text) });
}

// A pattern for these words, whatever white space stands between them.
const loosely = (text) => text.trim().replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");

function spansOf(pattern, text) {
  return [...text.matchAll(new RegExp(pattern, "giu"))].map((m) => [m.index, m.index + m[0].length]);
}

// Where a memory quotes a turn: whole if it does, else sentence by sentence if that is allowed.
function quotations(text, turn, bySentence) {
  const sentences = bySentence ? turn.said.split(/(?<=[.!?؟])\s+|(?<=[。！？])|\n/) : [];
  const attempts = [[turn.speaker + turn.said], [turn.said], sentences];
  for (const [place, passages] of attempts.entries()) {
    const shortest = place === 0 && turn.speaker ? 1 : SHORTEST_PASSAGE;
    const usable = passages.filter((passage) => passage.trim().length >= shortest);
    const spans = usable.flatMap((passage) => spansOf(loosely(passage), text));
    if (spans.length) return spans;
  }
  return [];
}

// About `kept` characters stay at each end. It cuts between words, since part of an id would read as another id.
function folded(text, kept) {
  const letters = [...text];
  if (letters.length <= 4 * kept) return [{ text }];
  const head = letters.slice(0, kept).join("").replace(/(?<=\s)\S{0,40}$/u, "");
  const tail = letters.slice(-kept).join("").replace(/^\S{0,40}\s/u, "");
  return [{ text: head }, { hidden: text.length - head.length - tail.length }, { text: tail }];
}

// The text in order, as pieces that are plain, marked or folded away.
function pieces(text, spans, kept) {
  const found = [];
  let done = 0;
  const addPlain = (end) => found.push(...folded(text.slice(done, end), kept));
  for (const [start, end] of [...spans].sort((a, b) => a[0] - b[0])) {
    if (end <= done) continue;
    addPlain(start);
    found.push({ text: text.slice(Math.max(start, done), end), marked: true });
    done = end;
  }
  addPlain(text.length);
  return found;
}

// Text as written, each line in its own direction. Long stretches without a mark start folded.
function passage(text, spans = [], kept = KEPT_BESIDE_A_FOLD) {
  const lines = [element("span", "line")];
  const node = element("div", "passage");
  for (const piece of pieces(text, spans, kept)) {
    if (piece.hidden) {
      const button = element("button", "fold", `show ${count(piece.hidden)} more characters`);
      button.addEventListener("click", () => {
        const whole = Object.assign(passage(text, spans, Infinity), { tabIndex: -1 });
        node.replaceWith(whole);
        whole.focus({ preventScroll: true });
      });
      lines.at(-1).append(button);
      continue;
    }
    for (const part of piece.text.split(/(?<=\n)/)) {
      lines.at(-1).append(piece.marked ? element("mark", "", part) : part);
      if (part.endsWith("\n")) lines.push(element("span", "line"));
    }
  }
  for (const line of lines) node.append(Object.assign(line, { dir: direction(line.textContent) }));
  return node;
}
