#!/usr/bin/env bash
# misfits.sh COMPILER FLAG...
# Each mistake in misfits.cc must give one error, which is Firesteel's, and only a few lines.
set -euo pipefail
source=$(dirname "$0")/misfits.cc
output=$(LC_ALL=C "$@" -std=c++20 -fsyntax-only "$source" 2>&1) || true
echo "$output"

mapfile -t wanted < <(sed -n 's|^ *// Says: ||p' "$source")
mapfile -t errors < <(grep 'error: ' <<<"$output")
if ((${#errors[@]} != ${#wanted[@]})); then
  echo "expected ${#wanted[@]} errors, got ${#errors[@]}"
  exit 1
fi
for i in "${!wanted[@]}"; do
  if [[ ${errors[i]} != *"static"?"assert"*"Firesteel: ${wanted[i]}"* ]]; then
    echo "expected error $((i + 1)) to be the assertion '${wanted[i]}'"
    exit 1
  fi
done
lines=$(wc -l <<<"$output")
if ((lines > 20 * ${#wanted[@]})); then
  echo "expected at most 20 lines for each error, got $lines in all"
  exit 1
fi
