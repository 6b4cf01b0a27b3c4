apiVersion: v2
name: database
version: 1.0.0
description: Stands in for a real database
