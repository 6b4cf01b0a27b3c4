use serde_json::json;

use super::*;

const SHOP: &str = "\
defaults:
  namespace: shop
  values: [common.yaml]
  options: {wait: false, historyMax: 3}
apps:
  web:
    from: web
    values: [{replicas: 1, gone: null}]
    dependsOn: [db, mail]
  db: {chart: postgres, repo: 'http://127.0.0.1/charts', version: '1.x'}
  mail: {from: mail}
environments:
  dev:
  prod:
    context: prod
    server: https://127.0.0.1:1
    defaults: {values: [prod.yaml], options: {wait: true}}
    apps:
      web: {values: [{replicas: 3}]}
      db: {version: 1.2.3, context: data}
      mail: {enabled: false}
";

fn read(text: &str, environment: Option<&str>) -> Result<Value, String> {
    let request = Request {
        environment: environment.map(Into::into),
        ..Request::default()
    };
    let spec = parse("s.yaml", text, &request, Path::new("deploy"));
    spec.map(|it| json!(it.apps))
        .map_err(|it| format!("{it:#}"))
}

#[test]
fn an_environment_is_a_layer_over_the_apps() {
    let (dev, prod) = (
        read(SHOP, Some("dev")).unwrap(),
        read(SHOP, Some("prod")).unwrap(),
    );
    let cases = [
        (&dev, "/0/spec/sources/0/local/path", json!("deploy/web")),
        (&dev, "/0/spec/dependsOn", json!(["apps.db", "apps.mail"])),
        (&dev, "/1/spec/sources/0/chart/version", json!("1.x")),
        (&dev, "/2/declared", json!({"file": "s.yaml", "line": 11})),
        (&prod, "/0/spec/dependsOn", json!(["apps.db"])),
        (
            &prod,
            "/0/spec/sharedValues",
            json!([{"file": "deploy/common.yaml"}, {"file": "deploy/prod.yaml"}]),
        ),
        (
            &prod,
            "/0/spec/values",
            json!([{"inline": {"replicas": 1, "gone": null}}, {"inline": {"replicas": 3}}]),
        ),
        (&prod, "/0/spec/options/wait", json!(true)),
        (&prod, "/0/spec/options/historyMax", json!(3)),
        (
            &prod,
            "/0/cluster",
            json!({"context": "prod", "server": "https://127.0.0.1:1"}),
        ),
        (
            &prod,
            "/1/cluster",
            json!({"context": "data", "server": null}),
        ),
        (&prod, "/1/spec/sources/0/chart/version", json!("1.2.3")),
    ];
    for (apps, pointer, want) in cases {
        assert_eq!(apps.pointer(pointer), Some(&want), "{pointer}");
    }
    assert_eq!(prod.get(2), None);
    let saved = format!("---\r\n# none\r\n---\r\n{}", SHOP.replace('\n', "\r\n"));
    assert_eq!(
        read(&saved, Some("dev")).unwrap()[2]["declared"]["line"],
        14
    );
}

#[test]
fn bad_input_is_named_with_its_line() {
    let cases = [
        (
            SHOP,
            None,
            "s.yaml:12: choose an environment with -e: dev, prod",
        ),
        (
            SHOP,
            Some("qa"),
            "s.yaml:12: there is no environment `qa`; there are: dev, prod",
        ),
        (
            "apps:\n  on: {from: a}\n",
            None,
            "s.yaml:2: YAML reads `on` as `true`",
        ),
        ("# nothing\n", None, "s.yaml: the stack file is empty"),
        (
            "apps: {}\n---\napps: {}\n",
            None,
            "s.yaml:3: a stack file has one document",
        ),
        (
            "apps:\n  a:\n    form: x\n",
            None,
            "s.yaml:3: apps.a.form: unknown field",
        ),
        ("apps:\n  a:\n    version: 1.10\n", None, "put it in quotes"),
        (
            "apps:\n  a:\n    values:\n    - x\n    - 3\n",
            None,
            "s.yaml:5: apps.a.values[1]: expected a file's path",
        ),
        (
            "apps:\n  a: {from: a}\n  b:\n",
            None,
            "s.yaml:3: app `b`: it has no source",
        ),
        (
            "apps:\n  a: {from: a, version: '1'}\n",
            None,
            "s.yaml:2: app `a`: `version` needs",
        ),
        (
            "apps:\n  a: {from: a, steps: [{nmae: x}]}\n",
            None,
            "unknown field `nmae`",
        ),
        (
            "apps: {a: {from: a}}\nenvironments:\n  x:\n    apps:\n      b: {}\n",
            Some("x"),
            "s.yaml:5: there is no app `b`",
        ),
    ];
    for (text, environment, want) in cases {
        let error = read(text, environment).unwrap_err();
        assert!(error.contains(want), "{text}: {error}");
    }
}
