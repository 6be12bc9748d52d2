#!/usr/bin/env bash
# usage: pods.sh RUNTIME KUBERNETES
# For a guest. Has a real kubelet and containerd, from these two folders, run two Python pods that
# use 6 s and 2 s of CPU time. Leaves in /out what tracerctl makes of them.
set -euo pipefail
export PATH=$PWD/build:$1/usr/bin:$1/usr/sbin:$2/bin:$PATH
# Overlays cannot be stacked on the guest's root.
mkdir -p /var/lib/containerd /var/lib/kubelet
mount -t tmpfs tmpfs /var/lib/containerd
mount -t tmpfs tmpfs /var/lib/kubelet
mount --make-rshared /
mkdir -p /scratch/{image/root/usr,manifests,gates}
cd /scratch

wait_for() {
  until "$@" >/dev/null 2>&1; do sleep 1; done
}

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

cat >gates/work.py <<END
import os, sys, time
def price_the_cart(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(20000))
open(f"/gates/{sys.argv[1]}.ready", "w")
open("/gates/go").close()
price_the_cart(float(sys.argv[2]))
open(f"/gates/{sys.argv[1]}.done", "w")
time.sleep(100000)
END
mkfifo gates/go
for pod in heavy:6 light:2; do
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

tracerd 2>/out/tracerd.log &
wait_for test -e gates/heavy.ready -a -e gates/light.ready
# Without stacks, which an emulated guest cannot unwind at this rate.
tracerctl profile -a -F 199 --call-graph none --detach all
tracerctl profile --pod 'shop/heavy-*' -F 49 --detach heavy
exec 3>gates/go
wait_for test -e gates/heavy.done -a -e gates/light.done
tracerctl session stop all --discard --by pod,container --format json >/out/pods.json
tracerctl session stop heavy --discard --format json >/out/heavy.json
