{{ define "greeting" }}hello {{ . }}{{ end }}
