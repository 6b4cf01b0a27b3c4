apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  index.html: ${greeting}
