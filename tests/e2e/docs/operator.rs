//! These operators serve every namespace, so they take turns on a control plane of their own.

use serde_json::json;

use super::{Page, copy_examples, write_chart};
use crate::support::manifests::{object, secret};
use crate::support::{Test, eventually};

#[test]
fn the_operators_pages() {
    let test = Test::with_private_cluster();
    copy_examples(&test);
    apps(&test);
    packages(&test);
    catalogs(&test);
}

fn apps(test: &Test) {
    let (image, no_node) = ("--image REGISTRY", "--wait=false --image 127.0.0.1");
    let operator = Page::open(test, "docs/operator/running.md")
        .with("./dev image", "# ./dev image")
        .with(image, no_node)
        .with("10.4.0.17", "127.0.0.1")
        .with("run\n", "run --carvel --config config.yaml &\n");
    operator.run("--replicas 2");
    let moving = Page::open(test, "docs/migrate/kapp-controller.md").with(image, no_node);
    moving.run("operator install");
    operator.save("defaultSyncPeriod", "config.yaml");
    operator.run("--crds-only");

    let git = test.git_server(None);
    write_chart(test, "shop/chart");
    test.commit("shop");
    test.apply(&[secret("shop-values", &[("values.yaml", "password: given")])]);
    let page = Page::open(test, "docs/operator/apps.md")
        .with("https://git.example.com/shop", git.url("shop"))
        .with("default:", format!("{}:", test.namespace))
        .with("kubectl wait", "kubectl wait --timeout=2m");
    page.save("kind: App", "shop.yaml");
    page.run("kubectl apply");
    assert_eq!(test.get("secret/db")["data"]["password"], "Z2l2ZW4=");
    page.run("belay app get").stdout_has("shop");
    test.kubectl(&["delete", "bapp/shop"]).run().succeeds();

    let stack = json!({"apps": {"shop": {"from": "chart"}}});
    test.write("fleet/clusters/prod/stack.yaml", stack.to_string());
    test.write("fleet/clusters/prod/chart/a.yaml", super::SETTINGS);
    test.commit("fleet");
    let page = Page::open(test, "docs/operator/stacks.md")
        .with("https://git.example.com/fleet", git.url("fleet"))
        .with("kubectl wait", "kubectl wait --timeout=2m");
    page.save("kind: Stack", "fleet.yaml");
    page.run("kubectl apply").stdout_has("fleet.shop.");
    let deletes = json!({"spec": {"deleteApps": true}});
    test.patch("bstack/fleet", deletes);
    eventually("the Stack has its finalizer", || {
        test.get("bstack/fleet")["metadata"]["finalizers"].is_array()
    });
    test.kubectl(&["delete", "bstack/fleet"]).run().succeeds();

    let fetch = json!([{"inline": {"paths": {"a.yaml": super::SETTINGS}}}]);
    let spec = json!({"serviceAccountName": "deployer", "fetch": fetch, "deploy": [{"kapp": {}}]});
    let api = "kappctrl.k14s.io/v1alpha1";
    test.apply(&[object(api, "App", "shop", json!({"spec": spec}))]);
    moving.run("belay.dev/adopt").stdout_has("shop");
}

fn packages(test: &Test) {
    let page = Page::open(test, "docs/operator/packages.md");
    page.run("package install").stdout_has("hello, you");
    assert!(!test.exists("configmap/greeting"));
}

fn catalogs(test: &Test) {
    let page = Page::open(test, "docs/operator/catalogs.md");
    page.shows("LAYER", &page.run("helm package"));
    eventually("the App is deployed", || {
        let get = test.kubectl(&["get", "-n", "demo", "configmap/greeter", "-oyaml"]);
        get.run().stdout.contains("catalog")
    });
}
