# A hardened pod to start from. Put your own image in it. Its limit on processes is not here: that is
# `podPidsLimit` in the kubelet's configuration.
apiVersion: v1
kind: Pod
metadata:
  name: runner
  namespace: sandbox
  labels:
    egress: deny
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  containers:
    - name: workload
      image: YOUR_IMAGE
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
      resources:
        requests:
          cpu: 50m
        limits:
          cpu: "1"
          memory: 256Mi
      volumeMounts:
        - name: scratch
          mountPath: /tmp
  volumes:
    - name: scratch
      emptyDir:
        medium: Memory
        sizeLimit: 8Mi
