# What a repository might hold. It names no tenant, and so goes to the source's.
apiVersion: skerry/v1
kind: App
metadata:
  name: clock
spec:
  image: busybox:1.37
  command: [sh, -c, "while sleep 5; do date; done"]
  replicas: 2
