"""Chat logs of many owners, with a question after each session, on an incremental backend.

    python owners.py [OWNERS...] [-- FLAGS...]

The costs for each question should stay level as the logs grow. It needs psutil, and no data.
"""

import csv
import json
import os
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.setdefault("LOCOMO_TEST_DATA", "")
from common import measure, pytest_command

SIZES = (625, 1250, 2500, 5000)
SESSIONS = int(os.environ.get("SESSIONS", "4"))
TOPICS = ("locker", "parcel", "invoice", "booking", "ticket", "policy", "order", "account")


def write_files(folder, owners):
    """All owners use the same few sentences, which is the hard case for finding a leak."""
    codes = iter(random.Random(0).sample(range(10**6, 10**7), owners * SESSIONS))
    with (folder / "logs.jsonl").open("w") as logs, (folder / "asked.csv").open("w") as asked:
        sheet = csv.writer(asked)
        sheet.writerow(["user_id", "question", "answer", "evidence", "after", "forbidden"])
        for owner in (f"u{number}" for number in range(owners)):
            own = [next(codes) for _ in range(SESSIONS)]
            for number, code in enumerate(own):
                topic = f"{TOPICS[number % len(TOPICS)]} {number + 1}"
                day = datetime(2024, 1, 1, 9) + timedelta(days=7 * number)
                said = [
                    ("user", f"I would like some help with my {topic}, please."),
                    ("assistant", "Of course. What is its code?"),
                    ("user", fact := f"The code of my {topic} is {code}."),
                    ("assistant", "Thank you, I have noted it."),
                    ("user", "Thanks!"),
                ]
                messages = [{"role": role, "content": text} for role, text in said]
                row = {"user_id": owner, "timestamp": str(day), "messages": messages}
                logs.write(json.dumps(row) + "\n")
                question, next_code = f"What is the code of my {topic}?", own[number + 1 :][:1]
                sheet.writerow([owner, question, code, fact, day.date(), *next_code])


def main(sizes, flags):
    print("owners  questions    wall  memory     CPU  CPU a question  memory a further question")
    before = None
    for owners in sizes:
        with TemporaryDirectory() as name:
            write_files(folder := Path(name), owners)
            own = (
                "--locomo-questions=asked.csv",
                "--locomo-offline",
                "--locomo-fail-under=clean=1",
            )
            started = sum(os.times()[2:4])
            cost = measure(pytest_command(*own, *flags, dataset="logs.jsonl"), folder)
        cpu, questions = sum(os.times()[2:4]) - started, owners * SESSIONS
        line = f"{owners:6} {questions:9} {cost} {cpu:5.1f} s {1000 * cpu / questions:12.2f} ms"
        if before:
            line += f" {1000 * (cost.megabytes - before[1]) / (questions - before[0]):23.1f} kB"
        print(line, flush=True)
        before = questions, cost.megabytes


if __name__ == "__main__":
    numbers, _, rest = " ".join(sys.argv[1:]).partition("-- ")
    main(list(map(int, numbers.split())) or SIZES, rest.split())
