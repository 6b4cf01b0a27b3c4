//! The traps of server-side apply: ownership, list keys, nulls and defaults that block a change.

use serde_json::{Value, json};

use super::kit::*;

#[test]
fn adoption_takes_a_deployers_fields_but_not_a_controllers() {
    let t = Test::new();
    let makers = [
        ("client-side", "apply"),
        ("server-side", "apply --server-side"),
        ("created", "create"),
        ("helm", "create --field-manager=helm"),
        ("kapp", "create --field-manager=kapp"),
    ];
    let with_keys =
        |name, keys: &[&str]| config_map(name, &Vec::from_iter(keys.iter().map(|key| (*key, "1"))));
    for (name, command) in makers {
        let old = with_keys(name, &["stays", "goes-now", "goes-later"]);
        by_kubectl(&t, command, &[old]).run().succeeds();
        write_as(
            &t,
            "controller",
            &format!("configmap/{name}"),
            "/data/theirs",
            json!("1"),
        );
    }
    let input = |keys| makers.map(|(name, _)| with_keys(name, keys));
    let first = input(&["stays", "goes-later"]);
    let shown = diff(&t, &first)
        .run()
        .succeeds()
        .stdout_has("5 to adopt")
        .stdout;
    assert_eq!(
        shown.replace(' ', "").matches("\n-goes-now:").count(),
        5,
        "{shown}"
    );

    deploy(&t, &first).run().succeeds();
    assert_settled(&t, &first);
    deploy(&t, &input(&["stays"])).run().succeeds();
    for (name, _) in makers {
        let live = t.get(&format!("configmap/{name}"));
        assert_eq!(live["data"], json!({"stays": "1", "theirs": "1"}), "{name}");
        assert!(live["metadata"]["annotations"].is_null(), "{live:#}");
    }
}

#[test]
fn adoption_restarts_no_pod_and_keeps_what_was_allocated() {
    let t = Test::new();
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let objects = [
        dormant("web"),
        service("web", 80).set("/spec/type", "NodePort"),
        job("later", "true").set("/spec/suspend", true),
        object(
            "v1",
            "PersistentVolumeClaim",
            "data",
            json!({"spec": claim}),
        ),
        pod("single", "true").set("/spec/schedulerName", "absent"),
    ];
    by_kubectl(&t, "apply", &objects).run().succeeds();
    let names = [
        "deployment/web",
        "service/web",
        "job/later",
        "pvc/data",
        "pod/single",
    ];
    let specs = || names.map(|name| t.get(name)["spec"].take());
    let before = specs();
    deploy(&t, &objects).arg("--wait=false").run().succeeds();
    assert_eq!(specs(), before);
    assert_settled(&t, &objects);
}

#[test]
fn an_exported_object_can_be_deployed() {
    let t = Test::new();
    t.apply(&[dormant("web"), service("web", 80)]);
    let exported = [t.get("deployment/web"), t.get("service/web")];
    deploy(&t, &exported).run().succeeds();
    assert_settled(&t, &exported);
}

#[test]
fn a_key_dropped_from_string_data_leaves_the_secret() {
    let t = Test::new();
    let plain = |name, data: Value| object("v1", "Secret", name, json!({"stringData": data}));
    let old = |name| plain(name, json!({"stays": "1", "goes": "2"}));
    t.apply(&[old("adopted")]);
    deploy(&t, &["ours", "adopted"].map(old)).run().succeeds();
    let both = |name| plain(name, json!({"stays": "1"})).set("/data", json!({"stays": "OQ=="}));
    deploy(&t, &["ours", "adopted"].map(both)).run().succeeds();
    for name in ["secret/ours", "secret/adopted"] {
        assert_eq!(t.get(name)["data"], json!({"stays": "MQ=="}), "{name}");
    }
}

#[test]
fn a_default_does_not_block_a_change() {
    let t = Test::new();
    let set = || stateful_set("db", 0, "sleep inf");
    let agent = || {
        daemon_set("agent", "true").set("/spec/template/spec/nodeSelector", json!({"no": "node"}))
    };
    let exposed = service("inner", 80).set("/spec/type", "NodePort");
    let sticky = service("sticky", 80).set("/spec/sessionAffinity", "ClientIP");
    deploy(&t, &[dormant("web"), set(), agent(), exposed, sticky])
        .run()
        .succeeds();
    by_kubectl(&t, "apply", &[dormant("adopted")])
        .run()
        .succeeds();

    let (recreate, on_delete) = (json!({"type": "Recreate"}), json!({"type": "OnDelete"}));
    let new = [
        dormant("web").set("/spec/strategy", recreate.clone()),
        dormant("adopted").set("/spec/strategy", recreate.clone()),
        set().set("/spec/updateStrategy", on_delete.clone()),
        agent().set("/spec/updateStrategy", on_delete.clone()),
        service("inner", 80),
        service("sticky", 80),
    ];
    diff(&t, &new).run().succeeds().stdout_has("Recreate");
    deploy(&t, &new).run().succeeds();
    for name in ["deployment/web", "deployment/adopted"] {
        assert_eq!(t.get(name)["spec"]["strategy"], recreate);
    }
    assert_eq!(t.get("statefulset/db")["spec"]["updateStrategy"], on_delete);
    assert_eq!(t.get("service/inner")["spec"]["type"], "ClusterIP");
    assert_settled(&t, &new);
}

#[test]
fn one_alternative_of_a_field_can_give_way_to_another() {
    let t = Test::new();
    let web = |name, probe: Value, variable: Value, volume: Value| {
        dormant(name)
            .container("readinessProbe", probe)
            .container("env", json!([variable.set("/name", "A")]))
            .set(
                "/spec/template/spec/volumes",
                json!([volume.set("/name", "v")]),
            )
    };
    let old = |name| {
        let from = json!({"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        web(
            name,
            json!({"httpGet": {"port": 80}}),
            from,
            json!({"configMap": {"name": "a"}}),
        )
    };
    let new = |name| {
        web(
            name,
            json!({"tcpSocket": {"port": 80}}),
            json!({"value": "1"}),
            json!({"emptyDir": {}}),
        )
    };
    deploy(&t, &[old("ours")]).run().succeeds();
    by_kubectl(&t, "apply", &[old("adopted")]).run().succeeds();

    deploy(&t, &[new("ours"), new("adopted")]).run().succeeds();
    let pod = |name| t.get(name)["spec"]["template"]["spec"].take();
    assert_eq!(
        pod("deployment/ours")["volumes"],
        json!([{"name": "v", "emptyDir": {}}])
    );
    assert_eq!(pod("deployment/adopted"), pod("deployment/ours"));
}

#[test]
fn a_repeated_list_key_is_named_with_its_file_and_object() {
    let t = Test::new();
    let ports = json!([{"containerPort": 8125}, {"containerPort": 8125, "protocol": "TCP"}]);
    let variables = json!([{"name": "TWICE", "value": "1"}, {"name": "TWICE", "value": "2"}]);
    let aliases = ["a", "b"].map(|name| json!({"ip": "127.0.0.9", "hostnames": [name]}));
    let service_ports = json!([{"name": "a", "port": 8125}, {"name": "b", "port": 8125}]);
    for (object, entry) in [
        (dormant("web").container("ports", ports), "8125"),
        (dormant("web").container("env", variables), "TWICE"),
        (
            dormant("web").set("/spec/template/spec/hostAliases", aliases),
            "127.0.0.9",
        ),
        (service("web", 80).set("/spec/ports", service_ports), "8125"),
    ] {
        t.write("app.yaml", yaml(&[map("a"), object]));
        let run = refused(about(&t, "deploy -y -f app.yaml"));
        run.stderr_has("app.yaml:")
            .stderr_has("web")
            .stderr_has(entry)
            .stderr_has("duplicate");
    }
}

#[test]
fn one_port_over_tcp_and_udp_is_two_entries() {
    let t = Test::new();
    for protocols in [&["TCP"][..], &["TCP", "UDP"], &["UDP"]] {
        let ports = |key: &str| {
            let port =
                |name: &&str| json!({key: 53, "protocol": name, "name": name.to_lowercase()});
            Value::from_iter(protocols.iter().map(port))
        };
        let objects = [
            dormant("dns").container("ports", ports("containerPort")),
            service("dns", 53).set("/spec/ports", ports("port")),
        ];
        deploy(&t, &objects).run().succeeds();
        for (name, pod) in [
            ("deployment/dns", ".template.spec.containers[0]"),
            ("service/dns", ""),
        ] {
            let path = format!("-ojsonpath={{.spec{pod}.ports[*].protocol}}");
            assert_eq!(
                t.kubectl(&["get", name, &path]).run().stdout,
                protocols.join(" ")
            );
        }
    }
}

#[test]
fn a_null_is_unset_where_the_schema_forbids_it_and_a_value_elsewhere() {
    for crd_is_in_the_app in [true, false] {
        let t = Test::new();
        let entry = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        let properties = json!({
            "volumes": {"type": "array", "items": entry},
            "mounts": {"type": "array", "items": entry},
            "limit": {"type": "integer", "nullable": true},
            "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        });
        let kept = json!({"mounts": [{}], "limit": null, "values": {"off": null}});
        let spec = kept
            .clone()
            .with(json!({"volumes": null, "mounts": [{"name": null}]}));
        let mut objects = vec![widget(&t, "w", spec).set("/metadata/labels", Value::Null)];
        if crd_is_in_the_app {
            objects.push(widgets_with(&t, properties));
        } else {
            define(&t, &widgets_with(&t, properties));
        }
        deploy(&t, &objects).run().succeeds();
        assert_eq!(t.get(&widget_ref(&t, "w"))["spec"], kept);
        assert_settled(&t, &objects);
    }
}

#[test]
fn a_null_in_a_built_in_kind_removes_the_field() {
    let t = Test::new();
    let input = |env| [dormant("web").container("env", env)];
    deploy(&t, &input(json!([{"name": "A", "value": "1"}])))
        .run()
        .succeeds();
    deploy(&t, &input(Value::Null)).run().succeeds();
    assert!(t.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["env"].is_null());
    assert_settled(&t, &input(Value::Null));
}
