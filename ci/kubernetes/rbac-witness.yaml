# What `--witness-namespace witness` adds. A witness pod has hostPID and reads the node's cgroups, which
# only the level `privileged` admits. Whoever may make Jobs here can take over a node, so keep all else out.
apiVersion: v1
kind: Namespace
metadata:
  name: witness
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandproof
  namespace: witness
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  # An API server may check a WebSocket as either verb.
  - apiGroups: [""]
    resources: [pods/exec, pods/attach]
    verbs: [get, create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandproof
  namespace: witness
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandproof
subjects:
  - kind: ServiceAccount
    name: sandproof
    namespace: proving
