"""Turns the rendered chart on stdin into a static pod, for a kubelet that has no API server.

Such a pod can have no ConfigMap or Secret, so each becomes a folder of that name in /scratch.
"""

import json
import sys
from pathlib import Path

import yaml  # type: ignore[import]

objects = {each["kind"]: each for each in yaml.safe_load_all(sys.stdin) if each}
pod = objects["DaemonSet"]["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod"}
pod["metadata"] |= {"name": "tracerd", "namespace": "tracing"}
for volume in pod["spec"]["volumes"]:
    if volume.pop("configMap", None) or volume.pop("secret", None):
        volume["hostPath"] = {"path": f"/scratch/{volume['name']}"}
for name, text in objects["ConfigMap"]["data"].items():
    Path("/scratch/config", name).write_text(text)
json.dump(pod, sys.stdout)
