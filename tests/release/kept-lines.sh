#!/usr/bin/env bash
# For a guest. Runs each verb that loads BPF programs, and writes to /out/lines the lines of their
# source that the kernel's verifier has kept.
# shellcheck source=tests/release/checks.sh
source "$(dirname "$0")/checks.sh"
only_in_guest

if [[ ${1:-} == dump ]]; then
  # bpftool would take seconds to read this for each program.
  mount --bind /dev/null /proc/kallsyms
  /usr/sbin/bpftool prog show | awk '/name tracerd/ { print $1 + 0, $4 }' | while read -r id name; do
    # A program that served only to start the session may be gone by now.
    { /usr/sbin/bpftool prog dump xlated id "$id" || true; } | sed -n "s|^; |$2: $name: |p"
  done >>/run/lines
  exit
fi

has_no_programs() { [[ $(/usr/sbin/bpftool prog show) != *'name tracerd'* ]]; }

# A session's programs linger, and would pass for the next verb's. So each verb has its own daemon.
run_alone() {
  rm -f "$TRACERD_SOCKET"
  build/tracerd --socket "$TRACERD_SOCKET" 2>/dev/null &
  wait_for test -S "$TRACERD_SOCKET"
  build/tracerctl "$@"
  kill "$!"
  wait "$!"
  wait_for has_no_programs
}

export TRACERD_SOCKET=/run/tracerd.sock
while read -r -a verb; do
  run_alone "${verb[@]}" -o /dev/null -- unshare --mount "$0" dump "${verb[*]}" </dev/null
done <<'VERBS'
why
profile --off-cpu
syscalls -s 16 --stack
syscalls -c
syscalls --failed
trace -e syscalls:sys_enter_openat
watch exec
watch open
watch tcp
watch disk
watch signal
latency vfs_read --slower-than 1s
latency vfs_read --method kprobe --by comm
latency libc:getppid
latency --from syscalls:sys_enter_read --to syscalls:sys_exit_read --slower-than 1s
VERBS

run_alone profile -o /dev/null -- /usr/bin/python3 -c \
  'import subprocess, sys, time; time.sleep(3); subprocess.run(sys.argv[1:])' \
  unshare --mount "$0" dump python
cp /run/lines /out
