resources: [pod.yaml]
configMapGenerator: [{name: generated, literals: [a=b]}]
