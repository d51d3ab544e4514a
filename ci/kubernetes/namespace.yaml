# Where the sandboxes run. Pod Security admits only restricted pods, and nothing leaves those that
# have the label `egress: deny`.
apiVersion: v1
kind: Namespace
metadata:
  name: sandbox
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: sandbox
spec:
  podSelector:
    matchLabels:
      egress: deny
  policyTypes: [Ingress, Egress]
