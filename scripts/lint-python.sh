#!/usr/bin/env bash
# Runs ruff and mypy on the Python that drives the peers and the benchmarks.
set -euo pipefail

venv=$TERNKIT_CACHE/lint
wanted=$(cat scripts/lint-requirements.txt tests/peers/requirements.txt)
if [[ $(cat "$venv/installed" 2>/dev/null) != "$wanted" ]]; then
    echo "Installing ruff and mypy in $venv"
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check \
        -r scripts/lint-requirements.txt -r tests/peers/requirements.txt
    echo "$wanted" >"$venv/installed"
fi

"$venv/bin/ruff" check --quiet .
"$venv/bin/ruff" format --quiet --check .
"$venv/bin/mypy"
