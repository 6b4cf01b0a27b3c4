//! When a credential plugin is run, and what it is told.

use serde_json::{Value, json};

use super::kit::{kubeconfig_of, plugin, runs, token_of};
use crate::support::manifests::{config_map, service};
use crate::support::user::rule;
use crate::support::{Test, eventually};

#[test]
fn a_plugin_runs_again_only_for_a_token_that_is_refused() {
    let test = Test::new();
    let robot = test.user("robot", &[rule("", "configmaps secrets", "*")]);
    let token = format!(r#"'"token": "{}"'"#, token_of(&robot));
    let until = |when| {
        format!(r#"give {token}, '"expirationTimestamp":' $(date -u -d '{when}' '+"%FT%TZ"')"#)
    };
    let wrong = r#"give '"token": "revoked"'"#;
    let objects = Vec::from_iter((0..10).map(|it| config_map(&format!("a{it}"), &[])));
    for (name, script, code, want) in [
        ("last-minute", until("55 seconds"), 0, 1),
        ("wrong-clock", until("1 hour ago"), 0, 1),
        (
            "revoked",
            format!("if ((run == 1)); then {wrong}; else give {token}; fi"),
            0,
            2,
        ),
        ("never-good", wrong.into(), 1, 2),
    ] {
        let user = kubeconfig_of(&test, plugin(&test, name, &script));
        test.deploy("shop", &objects).user(&user).run().exits(code);
        assert_eq!(runs(&test, name).len(), want, "{name}");
    }
}

#[test]
fn a_wait_outlasts_a_plugins_certificate_and_one_failure_to_renew_it() {
    let test = Test::new();
    let script = r#"
        ((run != 2)) || exit 1
        life=$((run == 1 ? 4 : 3600))
        issue short P-256 ca -subj /O=system:masters/CN=short -not_after "$(date -u -d "$life seconds" +%Y%m%d%H%M%SZ)"
        give "$(pair short)""#;
    let user = kubeconfig_of(&test, plugin(&test, "login", script));
    let mut balancer = service("front", 80);
    balancer["spec"]["type"] = "LoadBalancer".into();
    balancer["spec"]["allocateLoadBalancerNodePorts"] = false.into();
    let mut deploy = test.deploy("shop", &[balancer]).user(&user).spawn();
    eventually("the certificate is renewed", || {
        runs(&test, "login").len() == 3 || !deploy.is_running()
    });
    eventually("the Service is there", || {
        test.exists("service/front") || !deploy.is_running()
    });
    let status = json!({"loadBalancer": {"ingress": [{"hostname": "front.test"}]}});
    test.patch_status("service/front", status);
    deploy.finish().succeeds();
    assert_eq!(runs(&test, "login").len(), 3);
}

#[test]
fn a_plugin_is_told_what_kubectl_tells_it() {
    let test = Test::new();
    let script = r#"issue admin P-256 ca -subj /O=system:masters/CN=admin; give "$(pair admin)""#;
    let mut config = kubeconfig_of(&test, plugin(&test, "login", script)).config;
    config["users"][0]["user"]["exec"]["provideClusterInfo"] = true.into();
    let extension =
        json!({"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}});
    config["clusters"][0]["cluster"]["extensions"] = json!([extension]);
    config["clusters"][0]["cluster"]["tls-server-name"] = "localhost".into();
    let user = test.save_user("admin", config);

    test.kubectl(&["auth", "whoami"])
        .user(&user)
        .run()
        .succeeds();
    test.belay(&["list"]).user(&user).run().succeeds();
    test.belay_on_terminal(&["list"])
        .user(&user)
        .run()
        .succeeds();
    let [kubectl, belay, on_terminal]: [Value; 3] = runs(&test, "login").try_into().unwrap();
    assert_eq!(belay, kubectl);
    assert_eq!(belay["spec"]["interactive"], false);
    assert_eq!(on_terminal["spec"]["interactive"], true);
}

#[test]
fn a_plugin_that_waits_for_a_person_is_heard_without_a_terminal() {
    let test = Test::new();
    let script = r#"echo 'enter the code 1234' >&2
        for _ in {1..1800}; do [[ -e entered ]] && break; sleep 0.1; done
        issue admin P-256 ca -subj /O=system:masters/CN=admin; give "$(pair admin)""#;
    let mut user = plugin(&test, "login", script);
    user["exec"]["interactiveMode"] = "Never".into();
    let mut list = test
        .belay(&["list"])
        .user(&kubeconfig_of(&test, user))
        .spawn();
    list.wait_for_line("enter the code 1234");
    test.write("entered", "");
    list.finish().succeeds();
}
