#!/usr/bin/env bash
# usage: old-glibc.sh ARCHIVE SYSROOT WORKLOAD
# Runs the archive in a root that has only SYSROOT's glibc. Start it in a mount namespace of its own.
# shellcheck source=tests/release/checks.sh
source "$(dirname "$0")/checks.sh"

root=$(mktemp -d)
mount -t tmpfs -o mode=755 tmpfs "$root"
trap 'kill $(jobs -p); wait; umount -lR "$root"; rmdir "$root"' EXIT
mkdir "$root"/{etc,lib64,opt,proc,sys,dev}
cp -L "$2"/lib64/{ld-linux-x86-64.so.2,lib{c,m}.so.6,libpthread.so.0,librt.so.1} \
  "$2"/lib64/lib{dl,resolv,nss_files}.so.2 "$root/lib64"
mount -t proc proc "$root/proc"
for folder in sys dev; do mount --rbind "/$folder" "$root/$folder"; done
echo 'ada:x:65534:65534::/:' >"$root/etc/passwd"
tar -xf "$1" -C "$root/opt" --strip-components=1
cp "$3" "$root/split_spin"

shows 'release version 2\.28' chroot "$root" /lib64/libc.so.6
# Every symbol resolves, also in the libraries that only some runs load.
for file in "$root"/opt/{sbin/tracerd,bin/tracerctl,libexec/tracerd/*}; do
  loaded=$(LD_BIND_NOW=1 chroot "$root" /lib64/ld-linux-x86-64.so.2 --preload \
    'libcapstone.so.4 libdebuginfod.so.1 libmicrohttpd.so.12 libpfm.so.4' "${file#"$root"}" --version 2>&1 || true)
  shows '^tracer(d|ctl) [0-9]|^tracerd-symbols is started' echo "$loaded"
  fails grep -i 'error\|not found' <<<"$loaded"
done

chroot "$root" /opt/sbin/tracerd &
wait_for test -S "$root/run/tracerd/tracerd.sock"
ctl=(chroot --userspec=65534:65534 "$root" /opt/bin/tracerctl)
shows 'you are ada' "${ctl[@]}" doctor
shows spin_heavy "${ctl[@]}" profile -- /split_spin 400
shows 'exit_group' "${ctl[@]}" syscalls -- /split_spin 1
