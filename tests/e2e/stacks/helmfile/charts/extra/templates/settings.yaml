apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Chart.Name }}"}
data: {a: b}
