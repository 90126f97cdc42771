# Posts the default tenant's events to js/webhook.js on this machine. It needs the Secret hook: see docs/webhooks.md.
apiVersion: skerry/v1
kind: Webhook
metadata:
  name: local
spec:
  url: http://127.0.0.1:7480/events
  secretRef: {name: hook}
  types: [webhook, app, task.ready, task.ended]
