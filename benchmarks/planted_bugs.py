"""How many of 30 one-line bugs in team_memory.py turn the manual's CI recipe red.

Each bug is modelled on a report in a memory system's tracker, and was chosen without sight of the
rules of --locomo-explore. The commands are read from docs/examples/locomo.yml, less the judged run,
and their baselines are made from the sound memory.

    python benchmarks/planted_bugs.py [BUG...] [--minilm] [--only TEXT] [--write FOLDER]
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import HERE, LOCOMO

SOUND = (HERE / "team_memory.py").read_text("utf-8")
RECIPE = (HERE.parent / "docs/examples/locomo.yml").read_text("utf-8")
BACKEND = "memory:TeamMemory"
# Each bug's report on GitHub, a part of one sound line, and what replaces that part.
BUGS = {
    "keywords_of_all_users": ("rohitg00/agentmemory#821", "AND user = ?", "AND ? NOT NULL"),
    "vectors_of_all_users": (
        "CaviraOSS/LongMemory#97",
        "list(self.vectors.get(user, {}).values())",
        "[entry for own in self.vectors.values() for entry in own.values()]",
    ),
    "id_as_a_pattern": ("langchain-ai/langgraph#8300", "AND user = ?", "AND user LIKE ?"),
    "id_as_a_prefix": ("langchain-ai/langgraphjs#2721", "AND user = ?", "AND instr(user, ?) = 1"),
    "id_in_lower_case": (
        "akitaonrails/ai-memory#364",
        "return namespace",
        "return namespace.lower()",
    ),
    "id_sanitised": (
        "gke-labs/kube-agents#634",
        "return namespace",
        'return re.sub("[^A-Za-z0-9_-]+", "-", namespace)',
    ),
    "user_shared_by_threads": ("getzep/graphiti#1676", "threading.local()", "self"),
    "cache_without_user": (
        "matrixarkai/TemporalStore#682",
        "request = user, query, limit",
        "request = query, limit",
    ),
    "cache_without_limit": (
        "buildingjoshbetter/TrueMemory#645",
        "request = user, query, limit",
        "request = user, query",
    ),
    "cache_by_start_of_query": (
        "vllm-project/semantic-router#3366",
        "request = user, query, limit",
        "request = user, query[:64], limit",
    ),
    "cache_outlives_write": ("joshuaswarren/remnic#1535", "self.invalidate(user)\n", "pass\n"),
    "cache_outlives_erasure": (
        "mnemosyne-oss/mnemosyne#550",
        "self.invalidate(user)  #",
        "pass  #",
    ),
    "duplicates_across_users": (
        "CherryHQ/cherry-studio#15411",
        'f"{user} {memory.text}"',
        "memory.text",
    ),
    "similar_is_duplicate": (
        "cyzus/suzent#34",
        "if twin:",
        "if twin := twin or [k for k, (v, _) in entries.items() if v @ vector > 0.85]:",
    ),
    "repeat_deletes": (
        "mem0ai/mem0#1674",
        '"UPDATE chunks SET time = ?, sources = ? WHERE id = ?", [*row, key]',
        '"DELETE FROM chunks WHERE id = ?", [key]',
    ),
    "erasure_leaves_vectors": ("ruvnet/ruflo#2815", " if name != user}", "}"),
    "erasure_leaves_keywords": (
        "rohitg00/agentmemory#632",
        'self.db.executemany("DELETE FROM keywords WHERE rowid = ?", keys)',
        "pass",
    ),
    "erasure_of_everyone": ("mem0ai/mem0#3746", "chunks WHERE user = ?", "chunks WHERE ? NOT NULL"),
    "erasure_of_one_page": (
        "mem0ai/mem0#4957",
        "chunks WHERE user = ?",
        "chunks WHERE user = ? LIMIT 100",
    ),
    "long_message_cut": (
        "openchamber/openchamber#3604",
        "text = str(turn)",
        "text = str(turn)[:2000]",
    ),
    "dated_by_the_clock": ("getzep/graphiti#1490", "text, session.time,", "text, datetime.now(),"),
    "farthest_first": ("mem0ai/mem0#6883", "-float(entry[0] @ query)", "float(entry[0] @ query)"),
    "scan_is_capped": ("MemTensor/MemOS#2233", "{}).values())", "{}).values())[:80]"),
    "filter_after_limit": (
        "mem0ai/mem0#6998",
        "rowid FROM keywords WHERE terms MATCH ? AND",
        "id FROM (SELECT rowid AS id, user FROM keywords WHERE terms MATCH ? LIMIT 20) WHERE",
    ),
    "wiped_at_start": (
        "mem0ai/mem0#4473",
        "executescript(SCHEMA)",
        'executescript(f"{SCHEMA} DELETE FROM chunks; DELETE FROM keywords;")',
    ),
    "words_not_segmented": (
        "thedotmack/claude-mem#3801",
        r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+",
        r"\w+",
    ),
    "query_not_escaped": (
        "spences10/ccrecall#29",
        "dict.fromkeys(terms(query))",
        "query.lower().split()",
    ),
    "ascii_terms": (
        "use-agent-os/agent-os#2720",
        r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+",
        "[a-z0-9]+",
    ),
    "write_replaces_earlier": (
        "NousResearch/hermes-agent#55816",
        "self.request.owner = self.user(namespace)",
        "self.request.owner = self.forget(namespace) or self.user(namespace)",
    ),
    "vectors_misaligned": (
        "langgenius/dify#41988",
        "for _, text in pieces]",
        "for _, text in pieces if len(text) > 40]",
    ),
}


def planted(bug):
    _, sound, faulty = BUGS[bug]
    assert SOUND.count(sound) == 1, bug
    return SOUND.replace(sound, faulty)


def commands(only):
    """The recipe's pytest commands that need no key."""
    found = re.findall(r"pytest --locomo.*(?:\n +--.*)*", RECIPE)
    free = (text for text in found if "=locomo-baseline.json" not in text and only in text)
    return [shlex.split(text.replace("$BACKEND", BACKEND)) for text in free]


def run(command, folder):
    environment = os.environ | {"LOCOMO_DATASET": str(LOCOMO), "PYTHONDONTWRITEBYTECODE": "1"}
    program = Path(sys.executable).with_name(command[0])
    if "--locomo-explore" in command:
        command = [*command, "-x"]  # One broken rule is enough, and shrinking the rest takes time.
    done = subprocess.run([program, *command[1:]], cwd=folder, env=environment, capture_output=True)
    if done.returncode not in (0, 1):
        sys.exit(f"{shlex.join(command)} broke:\n{(done.stdout + done.stderr).decode()[-2000:]}")
    return done.returncode == 0


def make_baseline(command, folder):
    for flag in (flag for flag in command if flag.startswith("--locomo-baseline=")):
        file = flag.partition("=")[2]
        ungated = [word for word in command if word != flag]
        run([*ungated, f"--locomo-run={Path(file).stem}", "--locomo-fail-under=0"], folder)
        run(["locomo", "export", Path(file).stem, "--format=baseline", "-o", file], folder)


def first_red(source, recipe, folder):
    """The first command that fails, by its first flag after the backend."""
    (folder / "memory.py").write_text(source, "utf-8")
    return next((command[2] for command in recipe if not run(command, folder)), None)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("bugs", nargs="*", default=list(BUGS))
    parser.add_argument("--minilm", action="store_true", help="Embed with MiniLM, by fastembed.")
    parser.add_argument("--only", default="", help="Run only the commands that have this text.")
    parser.add_argument("--write", type=Path, help="Only save each faulty memory in this folder.")
    given = parser.parse_args()
    if given.write:
        given.write.mkdir(exist_ok=True)
        for bug in given.bugs:
            (given.write / f"{bug}.py").write_text(planted(bug), "utf-8")
        return
    option = ["--locomo-option=embedder=minilm"] if given.minilm else []
    # The recipe's last commands are its quickest.
    recipe = [[*command, *option] for command in reversed(commands(given.only))]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "memory.py").write_text(SOUND, "utf-8")
        for command in recipe:
            make_baseline(command, folder)
        if red := first_red(SOUND, recipe, folder):
            sys.exit(f"The sound memory fails {red}.")
        caught = 0
        for bug in given.bugs:
            red = first_red(planted(bug), recipe, folder)
            caught += bool(red)
            print(f"{bug:26}{red or 'MISSED':30}{BUGS[bug][0]}", flush=True)
    print(f"The sound memory is green, and {caught} of {len(given.bugs)} bugs are red.")


if __name__ == "__main__":
    main()
