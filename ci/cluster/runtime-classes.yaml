# A class that looks like a sandbox in a manifest, and is plain runc on the node.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: fallback
handler: fallback
---
# gVisor itself needs over 100 tasks, and crashes or hangs with 64. First run `cluster.sh pids N 1024`.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: gvisor
handler: gvisor
