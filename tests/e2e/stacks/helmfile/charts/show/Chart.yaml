apiVersion: v2
name: show
version: 1.0.0
