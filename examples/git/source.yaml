# Keeps the tenant acme as the folder deploy of a repository has it.
apiVersion: skerry/v1
kind: GitSource
metadata:
  name: main
  namespace: acme
spec:
  url: https://git.example.com/acme.git
  ref: main
  path: deploy
  interval: 1m
  prune: true
