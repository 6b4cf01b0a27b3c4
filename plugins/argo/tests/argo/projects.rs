use super::*;

const OPEN: &str = "sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}]";

fn world(project: &str, manifest: &str) -> World {
    let entry =
        application("web", "path: web", "project: team") + &object("AppProject", "team", project);
    World::new(&entry, &[("web/a.yaml", manifest)])
}

#[test]
fn sources_and_destinations_are_held_to_the_project() {
    let anywhere = "{server: '*', namespace: '*'}";
    let cases = [
        ("'*'", anywhere, ""),
        (
            "'https://git.example.com/*'",
            "{name: in-cluster, namespace: 'sh*'}",
            "",
        ),
        ("'https://*'", anywhere, "does not allow the source"),
        (
            "'*', '!https://git.example.com/**'",
            anywhere,
            "does not allow the source",
        ),
        ("", anywhere, "does not allow the source"),
        (
            "'*'",
            "{server: 'https://other', namespace: '*'}",
            "does not allow the destination",
        ),
        (
            "'*'",
            "{server: '*', namespace: '*'}, {server: '*', namespace: '!shop'}",
            "namespace `shop`",
        ),
    ];
    for (sources, destinations, want) in cases {
        let apps = world(
            &format!("sourceRepos: [{sources}], destinations: [{destinations}]"),
            "",
        )
        .apps();
        let error = apps[0]["error"].as_str().unwrap_or_default();
        assert!(
            error.contains(want) && error.is_empty() == want.is_empty(),
            "{sources} {destinations}: {error}"
        );
    }
}

#[test]
fn each_object_is_held_to_the_project() {
    let manifest = |api: &str, kind: &str, namespace: &str| {
        format!("apiVersion: {api}\nkind: {kind}\nmetadata: {{name: a, namespace: '{namespace}'}}")
    };
    let (role, custom) = (
        manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "shop"),
        manifest("example.com/v1", "Policy", ""),
    );
    let cases = [
        ("", manifest("v1", "Secret", ""), ""),
        (
            "",
            manifest("v1", "Secret", "kube-system"),
            "the namespace `kube-system`",
        ),
        ("", role.clone(), "does not allow ClusterRole `a`"),
        (
            "clusterResourceWhitelist: [{group: '*', kind: 'Cluster*'}]",
            role,
            "",
        ),
        (
            "namespaceResourceBlacklist: [{group: '', kind: Secret}]",
            manifest("v1", "Secret", ""),
            "Secret `a`",
        ),
        (
            "namespaceResourceWhitelist: [{group: apps, kind: '*'}]",
            manifest("v1", "Secret", ""),
            "Secret `a`",
        ),
        ("", custom.clone(), "without its CRD"),
    ];
    let project = |lists| {
        format!("sourceRepos: ['*'], destinations: [{{server: '*', namespace: shop}}], {lists}")
    };
    for (lists, manifest, want) in cases {
        let error = world(&project(lists), &manifest)
            .finish(true)
            .err()
            .unwrap_or_default();
        assert!(
            error.contains(want) && error.is_empty() == want.is_empty(),
            "{manifest}: {error}"
        );
    }
    for (scope, is_allowed) in [("Namespaced", true), ("Cluster", false)] {
        let mut world = world(&project(""), &custom);
        let spec = json!({"group": "example.com", "names": {"kind": "Policy"}, "scope": scope});
        world.live.push(
            json!({"kind": "CustomResourceDefinition", "metadata": {"name": "odd"}, "spec": spec}),
        );
        assert_eq!(world.finish(true).is_ok(), is_allowed, "{scope}");
    }
}

#[test]
fn an_account_is_passed_on_and_what_cannot_be_kept_stops_a_deploy() {
    let app = |more: &str| world(&format!("{OPEN}, {more}"), "").apps().remove(0);
    let accounts = |namespace| {
        format!(
            "destinationServiceAccounts: [{{server: '*', namespace: {namespace}, defaultServiceAccount: ci}}]"
        )
    };
    assert_eq!(app(&accounts("shop"))["serviceAccount"], "shop/ci");
    assert!(
        app(&accounts("other"))["error"]
            .to_string()
            .contains("destinationServiceAccounts")
    );
    let cases = [
        (
            "syncWindows: [{kind: deny, applications: ['w*']}]",
            "syncWindows",
        ),
        (
            "syncWindows: [{kind: deny, applications: [db], namespaces: [shop], andOperator: true}]",
            "[]",
        ),
        ("signatureKeys: [{keyID: AB}]", "signatureKeys"),
    ];
    for (more, want) in cases {
        assert!(app(more)["incomplete"].to_string().contains(want), "{more}");
    }
}

#[test]
fn a_project_comes_from_the_output_or_the_cluster_or_is_lacking() {
    let mut world = World::new(&application("web", "path: web", "project: team"), &[]);
    let app = world.apps().remove(0);
    assert_eq!(
        app["incomplete"],
        json!(["AppProject `team` (apps.yaml:2)"])
    );
    world.live = objects(&object("AppProject", "team", ""));
    assert!(world.apps()[0]["error"].is_string());
    let apps = world
        .read(
            "apps.yaml",
            &[(&app["id"], &object("AppProject", "team", OPEN))],
        )
        .unwrap();
    assert_eq!(
        (&apps[0]["error"], &apps[0]["incomplete"]),
        (&Value::Null, &json!([]))
    );
    // The app still renders, or its project would come and go.
    let apps = world
        .read(
            "apps.yaml",
            &[(&app["id"], &object("AppProject", "team", ""))],
        )
        .unwrap();
    assert!(
        apps[0]["error"].is_null() && apps[0]["incomplete"].to_string().contains("does not allow")
    );
}
