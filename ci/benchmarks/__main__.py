"""Run the benchmarks named on the command line, or all: ``python -m ci.benchmarks searches``."""

import importlib
import os
import sys
from pathlib import Path

# Set before numpy loads: idle BLAS threads would add to a peer's CPU time and flatter us.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}

FILES = sorted(Path(__file__).parent.glob("[a-z]*.py"))
SUITES = [path.stem for path in FILES if "\ndef run(" in path.read_text(encoding="utf-8")]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SUITES):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose among {', '.join(SUITES)}.")
    for name in sys.argv[1:] or SUITES:
        print(f"## {name}\n")
        importlib.import_module(f"ci.benchmarks.{name}").run()
