#!/usr/bin/env bash
# reference.sh DOXYGEN FOLDER: writes the API reference, from firesteel.h and all that it includes.
set -euo pipefail

doxygen=$1
folder=$(realpath -m "$2")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

headers=(firesteel/firesteel.h)
for ((next = 0; next < ${#headers[@]}; next++)); do
  while read -r header; do
    [[ " ${headers[*]} " == *" $header "* ]] || headers+=("$header")
  done < <(sed -n 's|^#include "\(firesteel/.*\)"|\1|p' "${headers[next]}")
done

BASES=$(sed -n 's/.* public detail::\(\w*\).*/\1/p' "${headers[@]}" | sort -u | paste -sd'|')
export BASES

mkdir -p "$folder"
"$doxygen" - <<END
@INCLUDE = docs/Doxyfile
INPUT = ${headers[*]}
PROJECT_NUMBER = $(sed -n 's/^project(Firesteel VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
OUTPUT_DIRECTORY = "$folder"
END
echo "$folder/namespacefiresteel.html"
