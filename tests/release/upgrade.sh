#!/usr/bin/env bash
# usage: upgrade.sh OLD_DEB NEW_DEB WORKLOAD
# For a guest with systemd and the host's files, whose libraries the old package needs.
# shellcheck source=tests/release/checks.sh
source "$(dirname "$0")/checks.sh"
only_in_guest
trap '(($? == 0)) || journalctl -n 40 --no-pager' EXIT

cp "$3" /scratch/split_spin
dpkg --no-triggers --install "$1"
cat >>/etc/tracerd/tracerd.toml <<END
[[sessions]]
name = "standing"
target.all = true
sources = [{ counters.events = ["page-faults"] }]
END
cp /etc/tracerd/tracerd.toml /scratch/config
systemctl reload tracerd
tracerctl trace -e sched:sched_process_exec -a --detach execs
until [[ $(tracerctl session attach execs --until-now) == *split_spin* ]]; do /scratch/split_spin 1; done
tracerctl session snapshot execs
recording=$(tracerctl recording list | grep -o 'execs\.[^ ]*')
old_pid=$(systemctl show --value -p MainPID tracerd)

# dpkg asks what to do with an edited config if the package's has changed too. This is the default.
dpkg --no-triggers --force-confold --install "$2"
cd /scratch
cmp config /etc/tracerd/tracerd.toml
shows '^active' systemctl is-active tracerd
pid=$(systemctl show --value -p MainPID tracerd)
((pid != old_pid))
shows /usr/lib/tracerd/libbpf cat "/proc/$pid/maps"
shows standing tracerctl session list
tracerctl recording fetch "$recording"
shows split_spin tracerctl report "$recording"
shows spin_heavy "${plain[@]}" tracerctl profile -- ./split_spin 400
