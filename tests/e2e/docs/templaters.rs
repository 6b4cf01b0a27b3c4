use super::{Page, SETTINGS, assert_setting, write_chart, write_settings};
use crate::support::Test;
use crate::support::manifests::{deployment, yaml};

#[track_caller]
fn assert_patched(test: &Test) {
    let pod = &test.get("statefulset/db")["spec"]["template"]["spec"];
    assert_eq!(pod["priorityClassName"], "high");
}

#[test]
fn encrypted_values() {
    let test = Test::new();
    write_chart(&test, "shop/chart");
    test.write("shop/prod.yaml", "password: overridden");
    let page = Page::open(&test, "docs/guides/sops.md");
    let steps = ["age-keygen -o", "sops encrypt", "belay deploy", "kubectl"];
    let script = steps.map(|words| page.take(words)).concat();
    page.shell(&format!("cd shop\n{script}")).succeeds();
    let password = "Y29ycmVjdC1ob3JzZQ==";
    assert_eq!(test.get("secret/db")["data"]["password"], password);

    let git = test.git_server(None);
    test.commit("shop");
    let (url, template) = (git.url("shop"), page.take("- sops:").replace('\n', "\n  "));
    let app = format!(
        "apiVersion: belay.dev/v1alpha1\nkind: App\nmetadata: {{name: db}}\nspec:\n  \
         serviceAccountName: deployer\n  fetch: [{{git: {{url: '{url}', ref: main}}}}]\n  {template}"
    );
    test.write("app.yaml", app);
    test.kubectl(&["delete", "secret/db"]).run().succeeds();
    page.shell("belay deploy --app-file app.yaml").succeeds();
    assert_eq!(test.get("secret/db")["data"]["password"], password);
}

#[test]
fn coming_from_helm() {
    let test = Test::new();
    write_chart(&test, "chart");
    let install = test.helm(&["install", "db", "./chart", "--set=password=given"]);
    install.run().succeeds();
    let page = Page::open(&test, "docs/migrate/helm.md").with("-n prod", "");
    page.run("belay diff");
    assert_eq!(test.get("secret/db")["data"]["password"], "Z2l2ZW4=");
    let inspect = test.belay(&["inspect", "-a", "db"]).run();
    inspect.succeeds().stdout_has("StatefulSet");

    page.run("belay give-back");
    assert_eq!(test.get("secret/db")["data"]["password"], "Z2l2ZW4=");
}

#[test]
fn generated_values_and_plugins() {
    let test = Test::new();
    write_chart(&test, "chart");
    write_chart(&test, "untrusted-chart");
    write_settings(&test, "app/settings.yaml", "granted");
    let widget = test.plugin_dir().join("widget.wasm");
    std::fs::write(&widget, belay_test_plugins::templater()).unwrap();
    let digest = test.call("sha256sum").arg(widget).run().stdout;
    let digest = &digest[..64];
    let registry = test.registry();
    test.write("rule.wasm", belay_test_plugins::rule());
    let source = registry.reference("widget");
    let push = test.belay(&["plugin", "push", "rule.wasm", &source]);
    push.run().succeeds();
    let rule = test.call("sha256sum").arg("rule.wasm").run().stdout;
    let example = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
    let grants = Page::open(&test, "docs/plugins/using.md")
        .with("4f1c…", digest)
        .with("name: widget", "name: pulled")
        .with("registry.example.com/plugins/widget", source)
        .with(example, &rule[..64]);
    grants.run("plugin list").stdout_has("widget");
    grants.run("--grant");
    assert_setting(&test, "granted");

    let password = || test.get("secret/db")["data"]["password"].take();
    let before = password();
    let page = Page::open(&test, "docs/guides/passwords.md");
    page.run("--rotate").stdout_has("secret.yaml");
    assert_ne!(password(), before);

    test.belay(&["delete", "-a", "db", "-y"]).run().succeeds();
    grants.save("kind: Plugins", "plugins.yaml");
    grants.run("-f plugins.yaml");
    assert!(test.exists("statefulset/db"));
}

#[test]
fn helm() {
    let test = Test::new();
    write_chart(&test, "chart");
    test.publish("chart", "1.2.3");
    std::fs::copy(test.path("packed/db-1.2.3.tgz"), test.path("db-1.2.3.tgz")).unwrap();
    let (charts, registry) = (test.chart_repository(None), test.registry());
    let oci = format!("oci://{}", registry.reference("charts"));
    let push = test.helm(&["push", "--plain-http", "db-1.2.3.tgz", &oci]);
    push.run().succeeds();
    let add = test.helm(&["repo", "add", "example", &charts.url("")]);
    add.run().succeeds();
    let page = Page::open(&test, "docs/guides/helm.md")
        .with("-n prod", "")
        .with("https://example.com/", charts.url(""))
        .with("https://charts.example.com", charts.url(""))
        .with("registry.example.com", &registry.host);
    test.write("prod.yaml", "password: given");
    page.run("--values prod.yaml");
    page.run("--repo").stderr_has("reusing the values");
    assert_eq!(test.get("secret/db")["data"]["password"], "Z2l2ZW4=");
    page.run("belay render").stdout_has("kind: Secret");
}

#[test]
fn subst() {
    let test = Test::new();
    let page =
        Page::open(&test, "docs/reference/subst.md").with("-t subst", "-t subst --wait=false");
    let head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n";
    let rest = "    metadata: {labels: {app: web}}\n  selector: {matchLabels: {app: web}}\n";
    // Paused, so that no pod asks a registry for the image.
    let web = format!("{head}{}{rest}  paused: true\n", page.take("app/web.yaml"));
    test.write("app/web.yaml", web);
    test.write("prod.yaml", "image: {name: 127.0.0.1/web}");
    page.run("belay deploy");
    let spec = &test.get("deployment/web")["spec"];
    let image = &spec["template"]["spec"]["containers"][0]["image"];
    assert!(spec["replicas"] == 2 && image == "127.0.0.1/web:1.10");
}

#[test]
fn ytt() {
    let test = Test::new();
    let page = Page::open(&test, "docs/guides/ytt.md");
    let schema = "#@data/values-schema\n---\nreplicas: 1\ntier: test\n";
    test.write("config/schema.yml", schema);
    let data = "data:\n  value: #@ data.values.tier + str(data.values.replicas)";
    let template = format!("#@ load('@ytt:data', 'data')\n{SETTINGS}{data}");
    test.write("config/settings.yml", template);
    test.write("prod.yml", "tier: gold");
    page.run("-f config").stdout_has("test1");
    assert_setting(&test, "gold3");

    write_chart(&test, "chart");
    page.save("#! overlay.yml", "overlay.yml");
    page.run("-t helm");
    assert_patched(&test);
}

#[test]
fn kustomize() {
    let test = Test::new();
    let page = Page::open(&test, "docs/guides/kustomize.md");
    test.write("base/web.yaml", yaml(&[deployment("web", 0, "")]));
    test.write("base/kustomization.yaml", "resources: [web.yaml]");
    let overlay = "resources: [../../base]\nnamePrefix: prod-";
    test.write("overlays/prod/kustomization.yaml", overlay);
    page.run("overlays/prod").stdout_has("prod-web");
    assert!(test.exists("deployment/prod-web"));

    write_chart(&test, "chart");
    page.save("patches:", "overlay/kustomization.yaml");
    page.run("-t helm");
    assert_patched(&test);
}

#[test]
fn fetch_and_template_steps() {
    let test = Test::new();
    let (git, registry) = (test.git_server(Some("me:word")), test.registry());
    test.write("widget.wasm", belay_test_plugins::templater());
    let source = registry.reference("widget");
    let push = test.belay(&["plugin", "push", "widget.wasm", &source]);
    push.run().succeeds();
    let digest = test.call("sha256sum").arg("widget.wasm").run().stdout;
    let page = Page::open(&test, "docs/reference/fetch-and-template.md")
        .with("https://git.example.com/shop.git", git.url("shop"))
        .with("registry.example.com/plugins/widget", source)
        .with("4f1c…", &digest[..64]);

    let data = "data:\n  value: #@ data.values.tier + str(data.values.replicas)";
    let template = format!("#@ load('@ytt:data', 'data')\n{SETTINGS}{data}");
    test.write("shop/deploy/config/settings.yml", template);
    let set_up = r#"
        keys=~/.config/sops/age/keys.txt && mkdir -p "${keys%/*}" && age-keygen -o $keys
        encrypt() { sops encrypt --age "$(age-keygen -y $keys)" "$1"; }
        echo 'tier: gold' >plain.yml && encrypt plain.yml >shop/deploy/production.sops.yml
        kubectl create secret generic age-keys --from-file $keys --dry-run=client -oyaml
        echo ---
        kubectl create secret generic git-login --dry-run=client -oyaml \
            --from-literal username=me --from-literal password=word"#;
    let secrets = page.shell(set_up).succeeds().stdout;
    test.commit("shop");
    test.git("shop", &["tag", "v1.2.0"]).run().succeeds();
    let head = "---\napiVersion: belay.dev/v1alpha1\nkind: App\nmetadata: {name: shop}\n";
    let step = page.take("- plugin:").replace('\n', "\n    ");
    let spec = format!("{}    {step}\n", page.take("refSelection"));
    let app = format!("{secrets}{head}{spec}  serviceAccountName: deployer\n");
    test.write("production.yaml", app);
    page.run("--app-file");
    assert_setting(&test, "gold3");
    assert!(test.exists("configmap/added"));

    write_settings(&test, "config/settings.yml", "resolved");
    page.run("-t kbld");
    assert_setting(&test, "resolved");

    write_settings(&test, "charts/shop/settings.yml", "local");
    test.write(
        "apps/local.yaml",
        format!("{head}{}\n", page.take("local:")),
    );
    let render = page.shell("belay render --app-file apps/local.yaml");
    render.succeeds().stdout_has("settings.yml");

    write_settings(&test, "public.git/deploy/production/settings.yml", "tagged");
    test.commit("public.git");
    test.git("public.git", &["tag", "v1.4.0"]).run().succeeds();
    let public = test.git_server(None);
    Page::open(&test, "docs/reference/sources.md")
        .with("https://git.example.com/shop.git", public.url("public.git"))
        .run("?ref=");
    assert_setting(&test, "tagged");

    Page::open(&test, "docs/operator/security.md").save("deny:", "config.yaml");
    let install = test.belay(&["operator", "install", "--print", "--config=config.yaml"]);
    install
        .arg("--image=belay")
        .run()
        .succeeds()
        .stdout_has("10.4.0.17");
}
