# shellcheck shell=bash
# Sourced by the scripts here, which release_test.cc runs. A script fails at its first error.
set -Eeuo pipefail
trap 'echo "FAILED at ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR

# The words to put before a command to run it as a plain user.
# shellcheck disable=SC2034
plain=(setpriv --reuid=65534 --regid=65534 --clear-groups)

only_in_guest() {
  grep -qw tracerd.guest /proc/cmdline || { echo "$0 runs only in a guest" >&2 && exit 1; }
}

# shows PATTERN COMMAND...: the command succeeds, and writes a line that matches.
shows() {
  local output
  if output=$("${@:2}" 2>&1) && grep -Eq -- "$1" <<<"$output"; then return; fi
  printf '%s\nfailed or did not show "%s":\n%s\n' "${*:2}" "$1" "$output" >&2
  return 1
}

fails() { ! "$@" >/dev/null 2>&1; }

wait_for() {
  local deadline=$((SECONDS + 400))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@"; return; }
    sleep 1
  done
}
