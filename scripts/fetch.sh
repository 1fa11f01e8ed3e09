#!/usr/bin/env bash
# fetch.sh libraries|protozero|xla|gloo|cccl FOLDER: installs in FOLDER what CMake found missing.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
source "$ROOT/scripts/common.sh"
source "$ROOT/scripts/parts.sh"
DEPS=$2
BUILD=$2

case $1 in
libraries | protozero | xla) need "$1" ;;
gloo | cccl) want "$1" ;;
*) die "expected libraries, protozero, xla, gloo or cccl, got '$1'" ;;
esac
