#!/usr/bin/env bash
# Install the committed package outside the checkout, from a wheel and from a git URL, and run it.
set -euo pipefail
repo=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"${PYTHON:-python3}" -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$repo"
for source in "$(echo wheels/*.whl)[plot]" "xarray-causal[plot] @ git+file://localhost$repo"; do
  env/bin/pip install --quiet "$source"
  cp "$repo/examples/ndvi_drivers.py" .
  env/bin/python ndvi_drivers.py | tail -n 1
  env/bin/pip uninstall --quiet --yes xarray-causal
done
