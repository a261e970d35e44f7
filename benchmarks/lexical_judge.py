"""Measure the lexical judge against LLM verdicts, and against answers that are wrong on purpose.

Its rules were tuned on the conversations at even places, so the odd ones are shown apart.
"""

import random
import re

from common import DATA

from pytest_locomo._analysis.statistics import Agreement
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._grading.language import keywords
from pytest_locomo._grading.lexical import judge_fact
from pytest_locomo._results.answers import read_answers
from pytest_locomo._results.fields import FieldNames

REAL = [
    "memobase_eval_0710_3000",
    "memobase_eval_0503_3000",
    "zep_locomo_grades",
    "full_context_gpt4omini",
]
DATASET = read_dataset(DATA / "locomo10.json")
QUESTIONS = [q for q in DATASET.questions.values() if q.category != "adversarial"]


def from_file(name, wrong=False):
    answers = read_answers(DATA / f"{name}.json", DATASET, FieldNames()).answers
    return [(DATASET.questions[id_], a.text, a.correct and not wrong) for id_, a in answers.items()]


def wrong_days():
    """Each gold date, moved within its month."""
    day = re.compile(r"\b([12]?\d|3[01])(?=(?:st|nd|rd|th)?\b)")
    return [
        (q, day.sub(lambda m: str((int(m[1]) + 13) % 28 + 1), q.gold), False)
        for q in QUESTIONS
        if q.category == "temporal" and day.search(q.gold) and re.search(r"20\d\d", q.gold)
    ]


def wrong_objects():
    """Each gold answer, with one in three of its own key words swapped for another answer's."""
    rng = random.Random(0)
    plain = [q for q in QUESTIONS if q.category != "temporal"]
    vocabulary = sorted({w for q in plain for w in q.gold.split() if w.isalpha() and keywords(w)})
    cases = []
    for question in plain:
        words = question.gold.split()
        own = [i for i, word in enumerate(words) if keywords(word) - keywords(question.text)]
        for place in rng.sample(own, -(-len(own) // 3)):
            words[place] = rng.choice(vocabulary)
        if own:
            cases.append((question, " ".join(words), False))
    return cases


def main():
    sets = {name: from_file(name) for name in REAL}
    sets["vague_wrong_answers"] = from_file("vague_wrong_answers", wrong=True)
    sets |= {"wrong day": wrong_days(), "wrong object": wrong_objects()}
    for name, cases in sets.items():
        held_out = [case for case in cases if DATASET.conversations[case[0].conversation].index % 2]
        for label, part in (("all", cases), ("held out", held_out)):
            found = Agreement.of([(truth, judge_fact(q, text)[0]) for q, text, truth in part])
            print(
                f"{name:24} {label:8} n={found.count:4}  agreement {found.agreement:.3f}  "
                f"kappa {found.kappa or 0:.2f}  wrong accepted {found.wrong_accepted:.3f}"
            )


if __name__ == "__main__":
    main()
