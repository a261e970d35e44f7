"""pytest --locomo-backend=mem0 -n 8 on all of LoCoMo, with no other setting.

The provider allows 200,000 tokens in each of its minutes. It is
reached over HTTPS through a proxy, which needs trustme.
Usage: python whole_run.py [SPEED OF ITS CLOCK, by default 30] [PYTEST FLAG...]
"""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from common import pytest_command
from estimate import compare, estimated
from provider import KEY, Provider, report

from fakes.proxy import Proxy

speed = float(sys.argv[1]) if sys.argv[1:] else 30
command = pytest_command("-n8", *sys.argv[2:], backend="mem0")
provider = Provider(speed)
with TemporaryDirectory() as folder, Proxy() as proxy:
    route = {"SSL_CERT_FILE": provider.encrypt(folder), "no_proxy": "", "NO_PROXY": ""}
    route |= dict.fromkeys(("https_proxy", "HTTPS_PROXY"), f"http://{proxy.address}")
    with provider:
        phases = estimated(provider, command, folder)
        print(f"pytest writes to {folder}/output.txt", flush=True)
        cost, done = provider.run(command, folder, **route), report(folder)
    lines = Path(folder, "output.txt").read_text("utf-8").splitlines()
print(*(line for line in lines if line.startswith("locomo: ")), sep="\n")
print(f"{cost}, {done['graded']:,} of {done['selected']:,} graded, {done['errors']} errors")
print(provider.describe_limit())
print(f"On a true clock the limit allows {provider.bucket.least_seconds * speed / 3600:.2f} hours.")
print(f"By the provider's own reckoning, the chat calls cost ${provider.paid:.4f}.")
print(f"The proxy was asked for: {Counter(said.split()[1] for said in proxy.openings if said)}")
print(f"The key reached it {sum(KEY.encode() in said for said in proxy.openings)} times.")
compare(phases, done["usage"])
