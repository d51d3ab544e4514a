# Proves every node each night, from inside the cluster. The Job fails unless all holds, and the signed
# fleet and its reports land in the claim `sandproof-out`. Put your copy of `sandproof image` in place
# of YOUR_GUEST_IMAGE, and first make what it mounts:
#
#   kubectl create configmap sandproof -n proving --from-file pod.yaml
#   kubectl create secret generic sandproof -n proving --from-file ci.pem
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sandproof-out
  namespace: proving
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sandproof
  namespace: proving
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: sandproof
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            fsGroup: 65534
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: sandproof
              image: YOUR_GUEST_IMAGE
              # On arm64 the first word ends in ld-linux-aarch64.so.1.
              command: [/sandproof/ld-linux-x86-64.so.2, --library-path, /sandproof, /sandproof/sandproof]
              args:
                - prove
                - --kubernetes=/config/pod.yaml
                - --nodes=all
                - --witness-namespace=witness
                - --guest-image=YOUR_GUEST_IMAGE
                - --out=/out/latest
              env:
                - name: SANDPROOF_SIGNING_KEY
                  valueFrom:
                    secretKeyRef:
                      name: sandproof
                      key: ci.pem
              resources:
                requests:
                  cpu: 500m
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: config
                  mountPath: /config
                - name: out
                  mountPath: /out
          volumes:
            - name: config
              configMap:
                name: sandproof
            - name: out
              persistentVolumeClaim: {claimName: sandproof-out}
