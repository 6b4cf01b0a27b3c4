# yaml-language-server: $schema=../../docs/reference/stack.schema.json
name: shop

defaults:
  options: {createNamespace: true}
  values: [values.yaml]

apps:
  config:
    from: config
    steps: [subst]
  db:
    from: charts/database
    labels: {tier: data}
  api:
    from: charts/service
    dependsOn: [db, config]
    labels: {tier: services}
  web:
    from: charts/service
    dependsOn: [api]
    labels: {tier: services}

environments:
  # It names no cluster, so it goes to the current context and to the namespace of -n.
  dev: {}
  staging:
    context: staging
    server: https://staging.example.com:6443
    defaults:
      namespace: shop
      values: [{greeting: Welcome to the rehearsal}]
  prod:
    context: prod
    server: https://prod.example.com:6443
    defaults:
      namespace: shop
      options: {rollbackOnFailure: true}
    apps:
      db: {values: [{storage: 20Gi}]}
      api: {values: [{replicas: 3}]}
      web: {values: [{replicas: 3}]}
