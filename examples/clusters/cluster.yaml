apiVersion: skerry/v1
kind: Cluster
metadata:
  name: north
  labels: {tier: production, region: eu}
spec:
  tenants: [default, acme]
