#!/usr/bin/env bash
# usage: rpm.sh RPM TREE
# For a guest, which throws away what this does to TREE: a system with a shell and systemd's tools.
# shellcheck source=tests/release/checks.sh
source "$(dirname "$0")/checks.sh"
only_in_guest

tree=$2
units=("$tree"/etc/systemd/system/{multi-user.target.wants/tracerd.service,sockets.target.wants/tracerd.socket})
mount -t proc proc "$tree/proc"
# The tree's own packages are not in rpm's database.
in_tree() { rpm --root "$tree" --dbpath /var/lib/rpm --nodeps "$@"; }

[[ $(rpm -qp --requires "$1" | grep -v '^rpmlib\|^config' | sort -u | xargs) == '/bin/sh glibc >= 2.28 systemd' ]]
in_tree --install "$1"
in_tree --verify tracerd
shows '^tracer:' cat "$tree/etc/group"
for unit in "${units[@]}"; do [[ -L $unit ]]; done
chroot "$tree" /usr/sbin/tracerd --check-config

echo 'log_level = "debug"' >"$tree/etc/tracerd/tracerd.toml"
in_tree --upgrade --replacepkgs "$1"
shows debug cat "$tree/etc/tracerd/tracerd.toml"

in_tree --erase tracerd
for path in "${units[@]}" "$tree"/usr/{sbin,lib,libexec,share,share/doc}/tracerd; do
  [[ ! -L $path && ! -e $path ]]
done
