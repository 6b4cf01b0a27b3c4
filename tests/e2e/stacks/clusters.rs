//! Environments, and the clusters that they name.

use serde_json::json;

use super::kit::{stack, states, write_in};
use crate::changes::kit::map;
use crate::support::Test;
use crate::support::user::User;

/// With the contexts `near` and `far`, and no current one. `far` is the same cluster under another name.
fn two_contexts(t: &Test, far_namespace: &str) -> (User, String) {
    let mut config = t.admin().config.clone();
    let (cluster, context) = (config["clusters"][0].clone(), config["contexts"][0].clone());
    let server = cluster["cluster"]["server"].as_str().unwrap().to_owned();
    let (mut near, mut far, mut elsewhere) = (context.clone(), context, cluster.clone());
    (near["name"], far["name"], elsewhere["name"]) = (json!("near"), json!("far"), json!("far"));
    (far["context"]["cluster"], far["context"]["namespace"]) = (json!("far"), json!(far_namespace));
    elsewhere["cluster"]["server"] = json!(server.replace("127.0.0.1", "localhost"));
    elsewhere["cluster"]["tls-server-name"] = json!("127.0.0.1");
    (config["contexts"], config["clusters"]) = (json!([near, far]), json!([cluster, elsewhere]));
    config["current-context"] = json!("");
    (t.save_user(&t.admin().name, config), server)
}

#[test]
fn environments_roll_out_in_order_and_only_to_the_clusters_that_they_name() {
    let t = Test::new();
    let far = t.another_namespace("far");
    let (user, server) = two_contexts(&t, &far);
    let environments = json!({"environments": {
        "dev": {"context": "near", "server": server},
        "prod": {"context": "far"},
        "moved": {"context": "far", "server": server},
        "lost": {"context": "near", "defaults": {"namespace": format!("{far}-not")}},
    }});
    write_in(&t, ".", environments, &[("a", json!({}), vec![map("a")])]);
    let deploy = |words: &str| stack(&t, &format!("deploy -y {words}")).user(&user).run();
    for (words, want) in [
        ("-e dev,moved", "it is for the cluster at"),
        ("-e dev,typo", "there is no environment `typo`"),
        ("-e prod --context near", "it is for context `far`"),
        ("-e lost,prod", "not going on to prod"),
    ] {
        deploy(words).fails().stderr_has(want).leaves_no_trace();
    }
    let lines = deploy("-e dev -e prod --json").succeeds().json_lines();
    let places = lines
        .iter()
        .map(|it| json!([it["environment"], it["app"]["namespace"]]));
    assert_eq!(
        Vec::from_iter(places),
        [json!(["dev", t.namespace]), json!(["prod", far])]
    );
}

#[test]
fn an_app_that_has_left_is_found_in_another_cluster() {
    let t = Test::new();
    let (user, _) = two_contexts(&t, &t.another_namespace("far"));
    let named = |name| {
        (
            name,
            json!({"context": name, "namespace": t.namespace}),
            vec![map(name)],
        )
    };
    write_in(&t, "alias", json!({}), &[named("near"), named("far")]);
    // Each app is seen through both servers, and has not left either.
    for want in ["deploy -y", "deploy -y --prune", "delete -y"] {
        let run = stack(&t, &format!("{want} -f alias --json"))
            .user(&user)
            .run();
        assert_eq!(run.succeeds().json_lines().len(), 2);
    }

    let app = |name| (name, json!({"context": name}), vec![map(name)]);
    write_in(&t, ".", json!({}), &[app("near"), app("far")]);
    stack(&t, "deploy -y").user(&user).run().succeeds();
    write_in(&t, ".", json!({}), &[app("near")]);
    let run = stack(&t, "deploy -y --prune --json")
        .user(&user)
        .run()
        .succeeds();
    assert_eq!(states(&run), "near=up far=deleted");
}
