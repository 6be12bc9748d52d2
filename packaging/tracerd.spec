# scripts/package defines tracerd_version, and tracerd_root, which holds the finished files.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: tracerd
Version: %{tracerd_version}
Release: 1
Summary: Tracing, profiling and counter service for Linux
License: BSD-2-Clause, and those in BUNDLED.txt
# The bundled libraries must neither be asked of other packages nor offered to them.
AutoReqProv: no
Requires: glibc >= 2.28
Requires(post): systemd
Recommends: openssl

%description
The daemon, tracerd, uses perf events, tracefs and BPF on behalf of local and
remote users. The client, tracerctl, gives them traces, CPU profiles, counters,
latency histograms and memory maps. Any user can measure their own processes
without sudo, and members of the group tracer can measure the whole host.

%install
cp -a '%{tracerd_root}/.' '%{buildroot}'

%post
systemd-sysusers tracerd.conf
if [ "$1" = 1 ]; then
  systemctl --quiet --no-reload enable tracerd.socket tracerd.service || true
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  if ! /usr/sbin/tracerd --check-config; then
    echo "tracerd was not restarted: correct its config, then run: systemctl restart tracerd" >&2
  elif [ "$1" = 1 ]; then
    systemctl start tracerd.socket tracerd.service || true
  else
    # The socket is never restarted, so a client that connects during an upgrade only waits.
    systemctl try-restart tracerd.service || true
  fi
fi

%preun
if [ "$1" = 0 ]; then
  systemctl --quiet --no-reload disable tracerd.socket tracerd.service || true
  if [ -d /run/systemd/system ]; then
    systemctl stop tracerd.socket tracerd.service || true
  fi
fi

%postun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi

%files
%dir /etc/tracerd
%config(noreplace) /etc/tracerd/tracerd.toml
/usr/bin/*
/usr/sbin/*
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/lib/tracerd
/usr/libexec/tracerd
/usr/share/bash-completion/completions/*
/usr/share/doc/tracerd
/usr/share/man/man*/*
/usr/share/tracerd
/usr/share/zsh/site-functions/*
