#!/usr/bin/env bash
# usage: debian.sh DEB ARCHIVE WORKLOAD
# For a guest with a minimal Debian under its own systemd. Installs the package, uses it, purges it.
# Then installs the archive.
# shellcheck source=tests/release/checks.sh
source "$(dirname "$0")/checks.sh"
only_in_guest
trap '(($? == 0)) || journalctl -n 40 --no-pager' EXIT

cp "$3" /scratch/split_spin
sed -i '/^tracer:/d' /etc/group
list_files() { find /etc/systemd /lib/systemd/system /usr/{bin,sbin,libexec,share/doc} | sort; }
list_files >/scratch/before
dpkg --install "$1"
cd /scratch
echo "Debian $(</etc/debian_version), Linux $(uname -r), $(systemctl --version | sed -n 1p)"

shows '^active' systemctl is-active tracerd
shows '^enabled' systemctl is-enabled tracerd
shows 'spin_heavy' "${plain[@]}" tracerctl profile -- ./split_spin 400
if [[ $(uname -r) == 5.10.* ]]; then
  for verb in syscalls why 'watch open' 'watch tcp' 'watch disk'; do
    shows 'need Linux 5.1[57] or later' sh -c "! tracerctl $verb -- true"
  done
  shows 'blocked' "${plain[@]}" tracerctl profile --off-cpu -- sleep 0.2
else
  shows 'openat.*ENOENT \(No such file' "${plain[@]}" tracerctl syscalls -e openat -- sh -c '! cat /none'
  shows '^The command took' "${plain[@]}" tracerctl why -- sleep 0.2
fi
shows 'ksys_read' tracerctl trace -e kprobe:vfs_read --stack -- cat /etc/passwd
shows 'do_filp_open' tracerctl trace --graph do_sys_openat2 --depth 2 -- true
shows 'vfs_read' tracerctl trace --function vfs_read -- cat /etc/passwd
shows 'vfs_read +[0-9]' tracerctl latency vfs_read -- cat /etc/passwd
shows 'guest.service' tracerctl profile --by unit -- ./split_spin 400
shows 'spin_light' tracerctl latency ./split_spin:spin_light -- ./split_spin 10
tracerctl doctor | tee doctor
fails grep -E '^unavailable +CAP_|host.s (processes|cgroups)|/etc/passwd' doctor

systemctl start dbus
# Only the host's libnss_systemd knows this user.
shows 'you are passer-by' systemd-run --quiet --pipe --wait -p DynamicUser=yes -p User=passer-by \
  tracerctl doctor

# Both of the bundled TLS libraries: gRPC's, and the one that the HTTP listener loads.
echo '127.0.0.1 localhost' >>/etc/hosts
tracerd-make-certs /etc/tracerd localhost ada
files=$(printf '%s = "/etc/tracerd/%s"\n' cert localhost.pem key localhost.key ca ca.pem)
cat >/etc/tracerd/tracerd.toml <<END
[http]
listen = "127.0.0.1:9471"
$files
[remote]
listen = "127.0.0.1:9470"
identities = [{ name = "ada", scope = "host" }]
$files
END
systemctl restart tracerd
cd /etc/tracerd
shows 'you are ada' tracerctl --host localhost --tls-ca ca.pem --tls-cert ada.pem --tls-key ada.key doctor
metrics=$(printf 'GET /metrics HTTP/1.0\r\n\r\n' |
  openssl s_client -quiet -connect 127.0.0.1:9471 -CAfile ca.pem -cert ada.pem -key ada.key || true)
shows '^tracerd_build_info' echo "$metrics"
rm ./*.pem ./*.key
cd /
shows '^0$' systemctl show --value -p NRestarts tracerd

dpkg --purge tracerd
fails systemctl is-active tracerd.service tracerd.socket
list_files | diff /scratch/before -
for path in /{etc,run,var/lib,usr/lib,usr/share}/tracerd; do [[ ! -e $path ]]; done

tar -xf "$2" -C /usr/local --strip-components=1 --no-overwrite-dir
systemd-sysusers
systemctl enable --now tracerd
shows 'spin_heavy' "${plain[@]}" /usr/local/bin/tracerctl profile -- /scratch/split_spin 400
