#!/bin/sh
# Set up .venv if need be, and run the tests. Arguments go to pytest; --setup-only stops before it.
set -eu
cd "$(dirname "$0")"

stamp=$({ pwd; cat pyproject.toml constraints.txt; } | cksum)
if [ "$(cat .venv/stamp 2>/dev/null)" != "$stamp" ]; then
    is_new_enough='import sys; sys.exit(sys.version_info < (3, 15) and "The tests need Python 3.15 as python3.")'
    if ! .venv/bin/python -c "$is_new_enough" 2>/dev/null; then
        python3 -c "$is_new_enough"
        python3 -m venv --clear .venv
    fi
    .venv/bin/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
    echo "$stamp" >.venv/stamp
fi
PATH="$PATH:/usr/sbin:$PWD/.venv/bin:$PWD/.venv/node_modules/.bin" # where .ci/run puts the programs that some tests need
unset PYTHONDONTWRITEBYTECODE # or each worker compiles the tests, and all of hypothesis, on every run
[ "${1:-}" = --setup-only ] || exec .venv/bin/pytest -q -n 4 --dist loadgroup "$@"
