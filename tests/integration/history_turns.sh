#!/usr/bin/env bash
# usage: history_turns.sh BUILD 'TURN...'
# In a guest whose /out outlasts it: runs a workload for each turn, under a daemon that is then
# killed. Before each kill it writes what the history says of every turn so far.
set -euo pipefail
build=$1
ctl() { "$build/tracerctl" --socket /scratch/socket history "$@"; }
held_until() { ctl --format json | sed -n 's/.*"history".*"until_ns":\([0-9]*\).*/\1/p'; }

printf '%s\n' 'state_directory = "/out/state"' '[history]' 'enabled = true' >/scratch/config
for turn in $2; do
  "$build/tracerd" --socket /scratch/socket --config /scratch/config 2>"/scratch/$turn.log" &
  daemon=$!
  until grep -qs 'is listening' "/scratch/$turn.log"; do sleep 0.2; done
  cp "$build/workloads/split_spin" "/scratch/$turn"
  since=$(date +%s)
  "/scratch/$turn" 20000
  echo "--since @$since --until @$(($(date +%s) + 1))" >"/out/$turn.window"
  needed_ns=$(($(date +%s%N) + 3000000000))
  until (($(held_until) > needed_ns)); do sleep 1; done
  for window in /out/*.window; do
    read -ra bounds <"$window"
    ctl "${bounds[@]}" --format folded >"${window%.window}.folded"
  done
  ctl --format json >/out/overview.json
  kill -9 "$daemon"
  wait "$daemon" || true
done
