# All of acme's apps together get this much.
apiVersion: skerry/v1
kind: Tenant
metadata: {name: acme}
spec:
  maxPriority: 100
  quota:
    apps: 20
    tasks: 200
    resources: {cpu: 40, memory: 64Gi}
