"""Generated benchmarks: facts with invented values are planted in chats, and marked by rule."""

from dataclasses import replace
from itertools import islice

from ..._errors import SetupError
from ..._grading.answerers import Answering
from ..._inputs.dataset_file import DatasetFile
from ..._notes import Note
from ..._text import counted
from .. import chats
from ..base import Benchmark, Dataset
from ..chat_logs import Logs
from . import generator, rules

_COUNTED = ("stated", "several", "updated", "kept", "crowded", "dated", "isolated")
_POLICIES = ("forgotten", "secret")
"""Not every system promises these, so the overall score leaves them out."""


def _read(file: DatasetFile) -> Dataset | None:
    named = file.questions
    wanted = named is not None and named.name.lower() == "scenarios" and not named.is_file()
    if not (wanted and chats.holds_logs(file)):
        return None
    logs = Logs(file, None)
    histories = ((owner, logs.history(owner).sessions) for owner in logs.owners)
    chosen = dict(islice((pair for pair in histories if pair[1]), len(generator.USERS)))
    if not chosen:
        raise SetupError(f"{file.path} holds no messages. Use --locomo-dataset=scenarios instead.")
    dataset = generator.among_logs(SCENARIOS, file.seed, file.name, chosen)
    owners = f"{len(chosen)} of {counted(len(logs.owners), 'owner')}"
    note = Note.remark(f"The scenarios were planted among the sessions of {owners}.")
    return replace(dataset, notes=(*logs.notes, note))


SCENARIOS: Benchmark = Benchmark(
    name="scenarios",
    title="Scenarios",
    licence="MIT",
    sources={"scenarios": lambda seed: generator.scenarios(SCENARIOS, seed)},
    read=_read,
    takes_questions=True,
    categories=_COUNTED + _POLICIES,
    uncounted=_POLICIES,
    answerer=Answering(None),
    judge=rules.JUDGE,
    cause=rules.cause,
    max_context=4000,  # Returning a whole history would pass nearly every rule.
)

GROWTH: Benchmark = replace(
    SCENARIOS,
    name="growth",
    title="Growth",
    sources={"growth": lambda seed: generator.growth(GROWTH, seed)},
    read=None,
    categories=[f"sessions_{size}" for size in generator.SIZES],
    uncounted=(),
)
