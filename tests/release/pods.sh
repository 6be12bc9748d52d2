#!/usr/bin/env bash
# usage: pods.sh RUNTIME KUBERNETES IMAGE
# For a guest. Has a real kubelet and containerd, from these two folders, run tracerd's image as
# /out/chart.yaml says, and two Python pods that share some work 3 to 1. Leaves in /out what
# tracerctl makes of them.
# shellcheck source=tests/release/checks.sh
source "$(dirname "$0")/checks.sh"
only_in_guest
trap 'cat /var/log/pods/*/*/*.log >/out/pods.log' EXIT
checkout=$PWD image=$3
export PATH=$PWD/build:$1/usr/bin:$1/usr/sbin:$2/bin:$PATH
# Overlays cannot be stacked on the guest's root.
mkdir -p /var/lib/containerd /var/lib/kubelet
mount -t tmpfs tmpfs /var/lib/containerd
mount -t tmpfs tmpfs /var/lib/kubelet
mount --make-rshared /
mkdir -p /scratch/{image/root/usr,manifests,gates,config,tls}
cd /scratch

# The image has only a program that sleeps. The pods get the rest from the host's /usr.
cp /usr/bin/sleep image/root
ldd /usr/bin/sleep | grep -o '/[^ ]*' | xargs cp --parents --dereference -t image/root/usr
ln -s usr/lib usr/lib64 image/root
tar -C image/root -cf image/layer.tar .
layer=$(sha256sum <image/layer.tar)
cat >image/config.json <<END
{"architecture": "amd64", "os": "linux", "config": {"Entrypoint": ["/sleep", "100000"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${layer%% *}"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["localhost/shop:1"], "Layers": ["layer.tar"]}]' \
  >image/manifest.json
tar -C image -cf image.tar manifest.json config.json layer.tar

cat >containerd.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/shop:1"
disable_apparmor = true
END
containerd --config containerd.toml 2>/out/containerd.log &
wait_for ctr -n k8s.io images import image.tar
imported=$(ctr -n k8s.io images import "$image" | grep -o 'localhost/tracerd:[^ ]*')

# With nothing but a runtime's defaults, and then with a view of the host.
for settings in '' '--with-ns=pid:/proc/1/ns/pid --cap-add=CAP_SYS_PTRACE'; do
  # shellcheck disable=SC2086
  ctr -n k8s.io run --detach --null-io $settings "$imported" bare
  wait_for sh -c 'ctr -n k8s.io task exec --exec-id "$$" bare tracerctl doctor >>/out/bare.txt'
  ctr -n k8s.io task rm --force bare
  ctr -n k8s.io container rm bare
done

"$checkout/scripts/make-certs" keys tracerd,localhost ada prometheus
cp keys/ca.pem tls/ca.crt
cp keys/tracerd.pem tls/tls.crt
cp keys/tracerd.key tls/tls.key
/usr/bin/python3 "$checkout/tests/release/static_pod.py" </out/chart.yaml >manifests/tracerd.json

# They take short turns at the same work, so that whatever slows the guest slows both alike.
cat >gates/work.py <<END
import os, sys, time
name, units = sys.argv[1], int(sys.argv[2])
def price_the_cart():
    for _ in range(units):
        sum(range(200000))
mine = os.open(f"/gates/{name}", os.O_RDWR)
other = os.open("/gates/" + ("light" if name == "heavy" else "heavy"), os.O_RDWR)
open(f"/gates/{name}.ready", "w")
while os.read(mine, 1):
    price_the_cart()
    if time.process_time() > 25:
        open("/gates/done", "w")
    os.write(other, b".")
END
mkfifo gates/{heavy,light}
for pod in heavy:3 light:1; do
  cat >"manifests/${pod%:*}.yaml" <<END
apiVersion: v1
kind: Pod
metadata: {name: ${pod%:*}, namespace: shop}
spec:
  hostNetwork: true
  volumes: [{name: usr, hostPath: {path: /usr}}, {name: gates, hostPath: {path: /scratch/gates}}]
  containers:
    - name: app
      image: localhost/shop:1
      imagePullPolicy: Never
      command: [/usr/bin/python3, /gates/work.py, ${pod%:*}, "${pod#*:}"]
      volumeMounts: [{name: usr, mountPath: /usr}, {name: gates, mountPath: /gates}]
END
done
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /scratch/manifests
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
enableServer: false
healthzPort: 0
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
resolvConf: ""
END
kubelet --config kubelet.yaml --node-ip 127.0.0.1 2>/out/kubelet.log &

tracerctl() {
  command tracerctl --host localhost --tls-ca keys/ca.pem --tls-cert keys/ada.pem \
    --tls-key keys/ada.key "$@"
}
wait_for test -e gates/heavy.ready -a -e gates/light.ready -a -S /run/tracerd/tracerd.sock
wait_for tracerctl session list
tracerctl doctor >/out/doctor.txt
# Without stacks, which an emulated guest cannot unwind at this rate.
tracerctl profile -a -F 199 --call-graph none --detach all
echo -n . >gates/heavy
wait_for test -e gates/done
tracerctl session stop all --discard --by pod,container --format json >/out/pods.json
tracerctl profile --pod 'shop/heavy-*' -F 19 --duration 10s --format json >/out/heavy.json

scrape=(curl -sS --resolve tracerd:9471:127.0.0.1 --cacert keys/ca.pem https://tracerd:9471/metrics)
fails "${scrape[@]}"
wait_for shows 'tracerd_cpu_seconds_total.*pod="heavy-guest"' "${scrape[@]}" \
  --cert keys/prometheus.pem --key keys/prometheus.key

# What the capabilities, and the runtime's filter of system calls, must leave working.
shows ksys_read tracerctl trace -e kprobe:vfs_read --stack --pod 'shop/light-*' --duration 5s
shows python3 tracerctl why --pod 'shop/heavy-*' --duration 2s
shows spin_heavy "${plain[@]}" "$checkout/build/tracerctl" profile -- "$checkout/build/workloads/split_spin" 400
