//! The image, pushed to a registry and run as a pod from the manifests of `operator install`.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::{fs, thread};

use super::*;
use crate::support::operator::{is_aggregated, page};
use crate::support::{eventually_some, repository};

/// Service addresses lead nowhere, and the API server listens on loopback. This forwards to it from
/// the machine's end of the pods' links, for as long as the tests run.
fn forward_to_api_server(t: &Test) -> SocketAddr {
    let subnet = fs::read_to_string(t.cluster().dir().join("node.subnet")).unwrap();
    let gateway = subnet.trim().replace(".0/24", ".1:0");
    // The machine has that address only while some pod runs.
    t.apply(&[pod("neighbour", "sleep inf")]);
    let ready = t.kubectl(&["wait", "--for=condition=Ready", "--timeout=150s"]);
    ready.arg("pod/neighbour").run().succeeds();
    let listener = TcpListener::bind(gateway).unwrap();
    let address = listener.local_addr().unwrap();
    let server = text(&t.admin().config["clusters"][0]["cluster"]["server"]);
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, _) = listener.accept()?;
            let server = TcpStream::connect(server.trim_start_matches("https://"))?;
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)]
            {
                thread::spawn(move || {
                    let _ = io::copy(&mut from, &mut to);
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
    address
}

/// The operator's manifests, changed only in how the pod finds the API server.
fn manifests(t: &Test, image: &str, server: SocketAddr) -> Vec<Value> {
    let print = t.print_operator(image).args(["--namespaces", &t.namespace]);
    let mut objects = print.run().succeeds().json_lines();
    objects.retain(|it| it["kind"] != "Namespace" && !is_aggregated(it));
    let pod = &mut objects.last_mut().expect("the Deployment")["spec"]["template"]["spec"];
    assert!(!pod.to_string().contains("runAsUser"), "OpenShift refuses");
    let mut add = |list, item| {
        let list = pod.pointer_mut(list).and_then(Value::as_array_mut);
        list.expect("a list").push(item);
    };
    // The server's certificate has no other name. This also has the image resolve one.
    let port = server.port().to_string();
    for (part, value) in [("HOST", "localhost"), ("PORT", &port)] {
        let name = format!("KUBERNETES_SERVICE_{part}");
        add("/containers/0/env", json!({"name": name, "value": value}));
    }
    let mount = json!({"name": "hosts", "mountPath": "/etc/hosts", "subPath": "hosts"});
    add("/containers/0/volumeMounts", mount);
    let volume = json!({"name": "hosts", "configMap": {"name": "hosts"}});
    add("/volumes", volume);
    let hosts = format!("{} localhost\n", server.ip());
    objects.insert(0, config_map("hosts", &[("hosts", &hosts)]));
    objects
}

/// Waits until the operator has just one pod, which is ready, and returns that.
fn await_rollout(t: &Test) -> Value {
    let status = t.kubectl(&["rollout", "status", "--timeout=170s"]);
    status.arg("deployment/belay-operator").run().succeeds();
    eventually_some("no other pod is left", || {
        let mut pods = t.list(&["pods", "-l", "app.kubernetes.io/name=belay-operator"]);
        pods.pop().filter(|_| pods.is_empty())
    })
}

#[test]
#[cfg_attr(no_node, ignore = "needs a node")]
fn the_image_runs_as_the_operator_under_its_own_user_or_any_other() {
    let t = Test::new();
    let registry = t.registry();
    let make = t.call(repository("release/image")).arg("--fast");
    let make = make.arg(crate::archive::installation()).arg(".");
    let make = make.args([&registry.reference("belay:test"), "--to-plain-http"]);
    let image = make.run().succeeds().stdout_has("@sha256:").stdout;

    let objects = manifests(&t, image.trim(), forward_to_api_server(&t));
    let strictest = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = format!("namespace/{}", t.namespace);
    t.patch(&namespace, json!({"metadata": {"labels": strictest}}));
    t.deployer();
    t.apply_operator(objects);
    let pod = await_rollout(&t);
    let values = |place| config_map("values", &[("values.yaml", &format!("where: {place}"))]);
    let shop = app("shop", &[valued("settings", "${where}")]);
    let shop = with_values(shop, json!({"configMapRef": {"name": "values"}}));
    t.apply(&[values("pod"), shop]);
    await_ready(&t, "shop");
    await_value(&t, "settings", "pod");

    let uid = text(&pod["metadata"]["uid"]);
    let cache = format!("kubelet/pods/{uid}/volumes/kubernetes.io~empty-dir/cache/own/compiled");
    let compiled = fs::read_dir(t.cluster().dir().join(cache)).expect("the pod has a cache");
    let is_code = |it: &fs::DirEntry| it.path().extension().is_some_and(|it| it == "code");
    assert_eq!(compiled.flatten().filter(is_code).count(), 0, "it compiled");

    let metrics = eventually_some("the Service has an endpoint", || {
        let selector = "kubernetes.io/service-name=belay-operator-metrics";
        let slice = t.list(&["endpointslices", "-l", selector]).pop()?;
        let host = slice["endpoints"][0]["addresses"][0].as_str()?;
        Some(format!("{host}:{}", slice["ports"][0]["port"].as_u64()?))
    });
    assert!(page(&metrics, "/metrics").contains("belay_app_ready"));

    // As OpenShift assigns them.
    let user = json!({"runAsUser": 1_000_680_000, "runAsGroup": 0, "fsGroup": 1_000_680_000});
    let patch = json!({"spec": {"template": {"spec": {"securityContext": user}}}});
    t.patch("deployment/belay-operator", patch);
    await_rollout(&t);
    t.apply(&[values("another")]);
    await_value(&t, "settings", "another");
    t.kubectl(&["delete", &own("shop")]).run().succeeds();
    assert!(!t.exists("configmap/settings"));
}
