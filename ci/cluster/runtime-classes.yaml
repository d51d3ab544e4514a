# A class that looks like a sandbox in a manifest, and is plain runc on the node.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: fallback
handler: fallback
