//! The way from Argo CD and back.

use serde_json::json;

use super::{Page, assert_setting, write_settings};
use crate::support::Test;
use crate::support::manifests::{object, yaml};

#[test]
fn moving_from_argo_cd() {
    let test = Test::new();
    let git = test.git_server(None);
    let url = git.url("repo");
    let application = |name: &str, path: &str| {
        let spec = json!({
            "source": {"repoURL": url, "path": path},
            "destination": {"name": "in-cluster", "namespace": test.namespace},
        });
        let fields = json!({"spec": spec});
        yaml(&[object("argoproj.io/v1alpha1", "Application", name, fields)])
    };
    let chart = |name: &str, text: &str| test.write(&format!("repo/charts/apps/{name}"), text);
    chart("Chart.yaml", "{apiVersion: v2, name: apps, version: 1.0.0}");
    chart("values-production.yaml", "{}");
    chart("templates/shop.yaml", &application("shop", "shop"));
    test.write(
        "repo/bootstrap/root.yaml",
        application("root", "charts/apps"),
    );
    write_settings(&test, "repo/shop/settings.yaml", "pushed");
    let base = test.commit("repo");
    let remote = test.git("repo", &["remote", "add", "origin", &url]);
    remote.run().succeeds();
    write_settings(&test, "repo/shop/settings.yaml", "edited");

    let page = Page::open(&test, "docs/migrate/argo-cd.md")
        .with("origin/main", base)
        .with("-n shop", "")
        .preparing(|call| call.current_dir(test.path("repo")));
    page.run("stack list").stdout_has("edited");
    page.run("stack diff").stdout_has("edited");
    page.run("stack diff").stdout_has("edited");
    page.excuse("kubectl patch", "the takeover's test runs these");
    page.run("stack deploy");
    page.run("belay forget");
    page.excuse("skip-reconcile-", "the takeover's test runs it");
    assert_setting(&test, "pushed");
}
