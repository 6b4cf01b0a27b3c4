apiVersion: v1
kind: ConfigMap
metadata: {name: as-it-is}
data: {text: "{{ no template }}"}
---
apiVersion: v1
kind: Namespace
metadata: {name: tools}
