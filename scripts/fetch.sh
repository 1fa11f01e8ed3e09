#!/usr/bin/env bash
# fetch.sh libraries|xla|gloo|cccl FOLDER: installs in FOLDER what CMake found missing.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
source "$ROOT/scripts/common.sh"
source "$ROOT/scripts/packages.sh"
source "$ROOT/scripts/gloo.sh"
DEPS=$2
BUILD=$2

case $1 in
libraries) need_portable_environment libraries ;;
xla) need_xla_plugin ;;
gloo) need_gloo ;;
cccl) need_cccl ;;
*) die "expected libraries, xla, gloo or cccl, got '$1'" ;;
esac
