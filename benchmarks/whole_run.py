"""pytest --locomo-backend=mem0 -n 8 on all of LoCoMo, with no other setting.

The provider has retired gpt-4o-mini, and allows 200,000 tokens in each of its minutes.
Usage: python whole_run.py [SPEED OF ITS CLOCK, by default 30] [PYTEST FLAG...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import pytest_command
from estimate import compare, estimated
from provider import Provider, report

speed = float(sys.argv[1]) if sys.argv[1:] else 30
command = pytest_command("-n8", *sys.argv[2:], backend="mem0")
with Provider(speed) as provider, TemporaryDirectory() as folder:
    phases = estimated(provider, command, folder)
    print(f"pytest writes to {folder}/output.txt", flush=True)
    cost, done = provider.run(command, folder), report(folder)
    lines = Path(folder, "output.txt").read_text("utf-8").splitlines()
print(*(line for line in lines if line.startswith("locomo: ")), sep="\n")
print(f"{cost}, {done['graded']:,} of {done['selected']:,} graded, {done['errors']} errors")
print(provider.describe_limit())
print(f"On a true clock the limit allows {provider.bucket.least_seconds * speed / 3600:.2f} hours.")
compare(phases, done["usage"])
