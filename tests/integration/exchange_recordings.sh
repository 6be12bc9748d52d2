#!/usr/bin/env bash
# exchange_recordings.sh BUILD FOLDER NAME [record]: reports every recording in FOLDER with the
# programs in BUILD, into FOLDER/NAME/. With `record` it first makes FOLDER/NAME-VERB.tracer.
set -euo pipefail
build=$(realpath "$1") name=$3
cd "$2"
export TZ=UTC LANG=C.UTF-8

record() { "$build/tracerctl" --socket "$socket" "$1" -o "$name-$1.tracer" "${@:2}" >/dev/null; }

if [[ ${4:-} == record ]]; then
  work=$(mktemp -d)
  socket=$work/socket
  # In a guest, the host's share is no file system to plant probes in.
  cp "$build"/workloads/{lseek_loop,stack_shapes,gups} "$work"
  "$build/tracerd" --socket "$socket" &
  daemon=$!
  trap 'kill "$daemon"; wait "$daemon"; rm -r "$work"' EXIT
  until [[ -S $socket ]]; do
    kill -0 "$daemon"
    sleep 0.1
  done
  record trace -e syscalls:sys_enter_lseek -e 'sched:sched_process_e*' -- "$work/lseek_loop" 20
  record stat -e task-clock,syscalls:sys_enter_lseek -- "$work/lseek_loop" 20
  record profile -F 199 -- "$work/stack_shapes" signal 200
  record latency "$work/stack_shapes:outer" --each --stack -- "$work/stack_shapes" chain 20
  record mem --method timer -F 499 -- "$work/gups" --length 4M --hot 256K --cpu-ms 200
fi

mkdir "$name"
for file in *.tracer; do
  formats=(txt json)
  case $file in
    *-stat.*) formats+=(csv) ;;
    *-profile.*) formats+=(folded html) ;;
    *-mem.*) formats+=(html) ;;
  esac
  outputs=()
  for format in "${formats[@]}"; do outputs+=(-o "$name/${file%.tracer}.$format"); done
  "$build/tracerctl" report "$file" "${outputs[@]}"
done
