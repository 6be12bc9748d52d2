#!/usr/bin/env bash
# usage: chart.sh CHART CONDA
# Lints the chart, and has a real API server install it. CONDA has helm, etcd, kube-apiserver,
# kubectl and Prometheus; Debian's Prometheus cannot find pods. Start it in a network namespace of
# its own, where only these can be reached.
# shellcheck source=tests/release/checks.sh
source "$(dirname "$0")/checks.sh"

chart=$1 checkout=$PWD
HOME=$(mktemp -d)
export PATH=$2/bin:$PATH HOME
trap '(($? == 0)) || tail -n 20 ./*.log; kill -KILL $(jobs -p); wait; rm -r "$HOME"' EXIT
cd
ip link set lo up

options=(--set 'identities[0].name=ada,identities[0].scope=host,hostPort=true,userNames=false'
  --set 'image.tag=1,extraCapabilities={SYS_RESOURCE},podAnnotations.team=shop')
helm lint --strict "$chart"
helm lint --strict "$chart" "${options[@]}" --set metrics.podMonitor.enabled=true
fails helm template "$chart" --set 'identities[0].name=ada,identities[0].scope=everything'

"$checkout/scripts/make-certs" . 127.0.0.1 prometheus
openssl genrsa -out accounts.key
echo 'secret,admin,1,system:masters' >tokens
etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 \
  --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
  --tls-cert-file 127.0.0.1.pem --tls-private-key-file 127.0.0.1.key --token-auth-file tokens \
  --service-account-issuer tests --service-account-key-file accounts.key \
  --service-account-signing-key-file accounts.key >api.log 2>&1 &
kubectl config set-cluster here --server https://127.0.0.1:6443 --certificate-authority ca.pem
kubectl config set-credentials admin --token secret
kubectl config set-context here --cluster here --user admin
kubectl config use-context here
wait_for kubectl get --raw /readyz

helm install tracerd "$chart"
helm upgrade tracerd "$chart" "${options[@]}"
shows SYS_RESOURCE kubectl get daemonset tracerd -o yaml
# Helm lets a misspelt field pass.
helm template second "$chart" "${options[@]}" | kubectl create --validate=strict -f -

# No controller or kubelet runs here, so this makes the pod that they would.
kubectl create serviceaccount default
kubectl get daemonset tracerd -o json | /usr/bin/python3 -c '
import json, sys
pod = json.load(sys.stdin)["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
pod["metadata"]["name"], pod["spec"]["nodeName"] = "tracerd-1", "node1"
json.dump(pod, sys.stdout)' | kubectl create -f -
kubectl patch pod tracerd-1 --subresource status -p '{"status": {"podIP": "127.0.0.1"}}'

cp "$checkout/monitoring/alerts.yml" .
sed "s|- role: pod|&\n        kubeconfig_file: $HOME/.kube/config|" \
  "$checkout/monitoring/prometheus-kubernetes.yml" >prometheus.yml
prometheus --config.file prometheus.yml --storage.tsdb.path data \
  --web.listen-address 127.0.0.1:9090 >prometheus.log 2>&1 &
targets() { curl -s 'http://127.0.0.1:9090/api/v1/targets?state=active'; }
wait_for shows '"instance":"node1"' targets
[[ $(targets | grep -o '"scrapeUrl":"[^"]*"') == '"scrapeUrl":"https://127.0.0.1:9471/metrics"' ]]
