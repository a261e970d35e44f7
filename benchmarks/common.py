import os
import sys
from pathlib import Path

if "LOCOMO_TEST_DATA" not in os.environ:
    sys.exit("Set LOCOMO_TEST_DATA to the folder that holds locomo10.json.")
DATA = Path(os.environ["LOCOMO_TEST_DATA"]).resolve()
