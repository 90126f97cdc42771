# One request in ten goes to the next version, and so does every one with the header x-canary.
apiVersion: skerry/v1
kind: App
metadata: {name: stable}
spec:
  image: skerry-hello:demo
  command: [hello]
  replicas: 2
  ports: [{name: http, containerPort: 8080}]
---
apiVersion: skerry/v1
kind: App
metadata: {name: canary}
spec:
  image: skerry-hello:demo
  command: [hello]
  env: {GREETING: Tweet}
  ports: [{name: http, containerPort: 8080}]
---
apiVersion: skerry/v1
kind: Route
metadata: {name: canary}
spec:
  hosts: [canary.localhost]
  backends:
    - {app: stable, weight: 90}
    - {app: canary, weight: 10}
  rules:
    - headers: [{name: x-canary}]
      backends: [{app: canary}]
