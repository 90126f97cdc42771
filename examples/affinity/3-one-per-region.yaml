# No Region gets two tasks of vault. There are two Regions, so the third replica stays pending.
apiVersion: skerry/v1
kind: App
metadata: {name: vault, labels: {app: vault}}
spec:
  image: busybox:1.37
  command: [sleep, "86400"]
  replicas: 3
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector: {matchLabels: {app: vault}}
          topologyKey: Region
