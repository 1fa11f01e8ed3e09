#!/usr/bin/env bash
# pytest.sh PYTHON REASON ARGUMENT...: runs pytest in the checkout. If PYTHON is missing, the test is
# skipped for that REASON, or fails if REASON is "-".
set -euo pipefail

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
if [[ ${2#-} ]] && ! command -v "$1" >/dev/null; then
  echo "skipped: $2"
  exit 77
fi
# Many of conda's packages come with no bytecode, and each process would spend seconds compiling them.
export PYTHONPYCACHEPREFIX=$PWD/build/pycache
unset PYTHONDONTWRITEBYTECODE
exec "$1" -m pytest -q -p no:cacheprovider -p tests.support.plugin "${@:3}"
