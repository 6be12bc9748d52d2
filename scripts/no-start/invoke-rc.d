#!/bin/sh
# Stands in for the command of this name while scripts/install-packages runs: it starts no service,
# and passes on anything else. A package that was removed but not purged asks for a restart.
for word; do
  shift
  case $word in
    start) exit 0 ;;
    restart) word=try-restart ;;
  esac
  set -- "$@" "$word"
done
PATH=/usr/sbin:/usr/bin:/sbin:/bin exec "${0##*/}" "$@"
