# The least that `sandproof prove --kubernetes` needs, in the pod's own namespace.
# The account has a namespace to itself, so that no sandbox can be started under it.
apiVersion: v1
kind: Namespace
metadata:
  name: proving
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandproof
  namespace: proving
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandproof
  namespace: sandbox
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
  # To see whether one would send traffic to a copy. Not needed with --as-is.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandproof
  namespace: sandbox
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandproof
subjects:
  - kind: ServiceAccount
    name: sandproof
    namespace: proving
---
# Only for a cluster that has these kinds. Their rules override a NetworkPolicy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandproof-policies
rules:
  - apiGroups: [policy.networking.k8s.io]
    resources: [adminnetworkpolicies, clusternetworkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandproof-policies
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sandproof-policies
subjects:
  - kind: ServiceAccount
    name: sandproof
    namespace: proving
