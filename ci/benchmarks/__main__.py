"""Run the benchmarks named on the command line, or all: ``python -m ci.benchmarks searches``."""

import os
import subprocess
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
        print(f"## {name}\n", flush=True)
        # Each in a new process: a dask cluster leaves settings behind that slow allocation.
        suite = f"from ci.benchmarks.{name} import run; run()"
        subprocess.run([sys.executable, "-c", suite], check=True)
