#!/usr/bin/env bash
# store.sh PROGRAM FIRESTEEL: writes the stored runs beside this file. PROGRAM is main.cpp, and
# FIRESTEEL the command, both as the released commit builds them.
set -euo pipefail

program=$(realpath "$1") firesteel=$(realpath "$2")
cd "$(dirname "${BASH_SOURCE[0]}")"
export OMP_NUM_THREADS=1 FIRESTEEL_XLA_CACHE=off

for name in window scaler replay; do "$program" $name cpu whole/$name whole; done
"$firesteel" launch --nproc 2 -- "$program" ranks cpu whole/ranks whole
rm -rf whole/*/{checkpoints,report.html,report.jsonl}

for name in scaler replay; do "$program" $name cpu stopped/$name stop; done
"$program" replay xla stopped/replay-xla stop
"$firesteel" launch --nproc 2 -- "$program" ranks cpu stopped/ranks stop
# This one kills itself.
"$program" window cpu stopped/window stop || (($? == 137))
