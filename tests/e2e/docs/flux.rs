//! The way from Flux and back.

use serde_json::json;

use super::{Page, assert_setting, write_chart, write_settings};
use crate::support::Test;
use crate::support::manifests::{object, yaml};

#[test]
fn moving_from_flux() {
    let test = Test::new();
    let source = json!({"kind": "GitRepository", "name": "flux-system"});
    let metadata = json!({"namespace": test.namespace});
    let own = json!({"path": "./clusters/prod", "prune": true, "sourceRef": source});
    let release = json!({"chart": {"spec": {"chart": "./db", "sourceRef": source}}});
    let resource = |group, kind, name, spec| {
        let fields = json!({"metadata": metadata, "spec": spec});
        object(&format!("{group}.toolkit.fluxcd.io/v1"), kind, name, fields)
    };
    let resources = [
        resource("kustomize", "Kustomization", "apps", own),
        resource("helm", "HelmRelease", "db", release),
    ];
    test.write("repo/clusters/prod/flux.yaml", yaml(&resources));
    write_chart(&test, "repo/db");
    write_settings(&test, "repo/clusters/prod/settings.yaml", "old");
    let base = test.commit("repo");
    write_settings(&test, "repo/clusters/prod/settings.yaml", "new");

    let page = Page::open(&test, "docs/migrate/flux.md")
        .with("origin/main", base)
        .with("-n flux-system", "")
        .with("-n shop", "")
        .with("flux resume", ": flux resume")
        .preparing(|call| call.current_dir(test.path("repo")));
    let preview = page.take("stack list");
    page.run("stack diff").stdout_has("StatefulSet");
    page.excuse("flux suspend", "it needs Flux");
    page.run("stack deploy").stderr_has("pushed or not");
    page.run("give-back");
    assert_setting(&test, "new");
    test.helm(&["status", "db"]).run().succeeds();
    page.shell(&preview).succeeds().stdout_has("old");
}
