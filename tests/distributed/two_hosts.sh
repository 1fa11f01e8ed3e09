#!/usr/bin/env bash
# two_hosts.sh FIRESTEEL PROGRAM...: in a new network namespace, makes a second one, joins them with
# a virtual cable, and launches one rank in each.
set -euo pipefail

unshare --net sleep infinity &
holder=$!
trap 'kill $holder; wait $holder || true' EXIT
while [[ $(readlink /proc/$holder/ns/net) == "$(readlink /proc/$$/ns/net)" ]]; do sleep 0.01; done
far() { nsenter --net=/proc/$holder/ns/net "$@"; }

ip link add near0 type veth peer name far0 netns $holder
ip address add 192.0.2.1/24 dev near0
far ip address add 192.0.2.2/24 dev far0
for device in lo near0; do ip link set $device up; done
for device in lo far0; do far ip link set $device up; done

launch=("$1" launch --nproc 1 --nnodes 2 --master-addr 192.0.2.1)
far "${launch[@]}" --node-rank 1 -- "${@:2}" &
"${launch[@]}" --node-rank 0 -- "${@:2}"
wait $!
