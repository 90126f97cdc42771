# The app that `make demo` deploys. The demo builds its image or, without Docker,
# puts its program on the nodes' PATH.
apiVersion: skerry/v1
kind: App
metadata:
  name: hello
spec:
  image: skerry-hello:demo
  command: [hello]
  replicas: 4
  env: {GREETING: Hello}
  resources: {cpu: 100m, memory: 32Mi}
  ports:
    - {name: http, containerPort: 8080}
