//! `operator install`, and living beside kapp-controller.

use super::*;

#[test]
fn bad_flags_and_configuration_are_refused_at_once() {
    let t = Test::offline();
    t.write("typo.yaml", "deploy:\n  waitTimout: 1m\n");
    t.write("range.yaml", "addresses: {deny: [everything]}\n");
    for (flag, words) in [
        ("--config=typo.yaml", "waitTimout"),
        ("--config=range.yaml", "`everything`"),
        ("--config=absent.yaml", "absent.yaml"),
        ("--selector=a>1", "not a label selector"),
        ("--namespaces=Not_One", "not a valid namespace"),
    ] {
        for command in [&["run"][..], &["install", "--print", "--image=belay"]] {
            t.belay(&["operator"])
                .args(command)
                .arg(flag)
                .run()
                .fails()
                .stderr_has(words);
        }
    }
}

#[test]
fn there_is_no_default_image() {
    let t = Test::offline();
    let print = |flags: &[&str]| {
        t.belay(&["operator", "install", "--print"])
            .args(flags)
            .run()
    };
    print(&[]).fails().stderr_has("--image");
    print(&["--image="]).fails().stderr_has("--image");
    print(&["--crds-only"]).succeeds().never_says("Deployment");
    let private = print(&["--image=belay", "--image-pull-secret=registry-login"]).succeeds();
    private
        .stdout_has("imagePullSecrets")
        .stdout_has("name: registry-login");
}

#[test]
fn crds_have_only_the_fields_that_their_kubernetes_knows() {
    let t = Test::offline();
    let print = |version: &str| {
        t.belay(&["operator", "install", "--print", "--crds-only"])
            .args(["--carvel", "--giantswarm", "--kube-version", version])
            .run()
    };
    let (rules, fields) = ("x-kubernetes-validations", "selectableFields");
    (print("1.24").succeeds().never_says(rules)).never_says(fields);
    (print("v1.25.3-eks-1").succeeds().stdout_has(rules)).never_says(fields);
    (print("1.31.0").succeeds().stdout_has(rules)).stdout_has(fields);
    print("latest").fails().stderr_has("`latest`");
}

#[test]
fn beside_kapp_controller_its_crd_stays_and_only_adopted_apps_are_served() {
    let t = Test::with_private_cluster();
    t.deployer();
    t.belay(&["operator", "run"])
        .run()
        .fails()
        .stderr_has("--crds-only");
    let their_crd = crd("kappctrl.k14s.io", "App").set("/spec/versions/0/name", "v1alpha1");
    // A Deployment whose pod never runs stands in for it.
    let incumbent = deployment("kapp-controller", 1, "true")
        .gated()
        .inside("kapp-controller");
    t.apply(&[their_crd, namespace("kapp-controller"), incumbent]);
    let their_crd = || t.get("crd/apps.kappctrl.k14s.io")["spec"].clone();
    let before = their_crd();

    let install = |flags: &str| {
        let install = t.belay(&["operator", "install", "-y", "--carvel", "-n", &t.namespace]);
        install.args(flags.split(' ')).run()
    };
    install(&format!("--replicas=0 --image={IMAGE}"))
        .succeeds()
        .stderr_has("leaving the CRD apps.kappctrl.k14s.io");
    install("--crds-only").succeeds();
    assert!(t.exists("deployment/belay-operator"));
    assert_eq!(their_crd(), before);

    let run = t
        .belay(&["operator", "run", "--carvel"])
        .user(&t.user_of("belay-operator"));
    let mut operator = run.spawn();
    operator.wait_for_line("kapp-controller runs");
    let adopted = |name| carvel_app(name, &[map(name)]).annotated("belay.dev/adopt", "");
    t.apply(&[
        carvel_app("theirs", &[map("theirs")]),
        adopted("unpaused"),
        // Its CRD takes anything, and this fits no type of ours.
        adopted("odd")
            .set("/spec/paused", true)
            .set("/spec/fetch", "everything"),
        adopted("moved").set("/spec/paused", true),
    ]);
    t.await_condition(&theirs("odd"), "ReconcileFailed");
    let moved = t.await_condition(&theirs("moved"), "ReconcileSucceeded");
    assert_eq!(moved["metadata"]["finalizers"][1], "belay.dev/delete");
    for name in ["theirs", "unpaused"] {
        assert_eq!(t.get(&theirs(name))["status"], Value::Null);
    }
    t.belay(&["app", "pause", "moved"]).run().succeeds();
    eventually("it is paused", || {
        t.get(&theirs("moved"))["status"]["friendlyDescription"] == "Canceled/paused"
    });

    // Every watch is dropped, and its version expires.
    t.cluster().restart_apiserver();
    let scale = t.kubectl(&[
        "scale",
        "--replicas=0",
        "deployment/kapp-controller",
        "-nkapp-controller",
    ]);
    scale.run().succeeds();
    t.await_condition(&theirs("theirs"), "ReconcileSucceeded");

    t.belay(&["delete", "-y", "-a", "belay-operator"])
        .run()
        .succeeds();
    assert!(t.exists("crd/apps.belay.dev"), "its Apps would go with it");
}

#[test]
fn the_usual_roles_cover_apps_but_not_what_other_namespaces_install() {
    let t = Test::with_private_cluster();
    let install = t.belay(&["operator", "install", "-y", "--carvel", "--giantswarm"]);
    let install = install.args(["--replicas=0", "--image", IMAGE]);
    install.run().succeeds();
    let editable = "apps.belay.dev stacks.belay.dev apps.kappctrl.k14s.io packageinstalls.packaging.carvel.dev";
    let kinds = Vec::from_iter(
        t.list(&["crds"])
            .iter()
            .map(|it| text(&it["metadata"]["name"])),
    );
    assert_eq!(kinds.len(), 10);

    for role in ["view", "edit", "admin"] {
        let create = |args: &[&str]| t.kubectl(&["create"]).args(args).run().succeeds();
        let account = format!("--serviceaccount={}:{role}", t.namespace);
        create(&["serviceaccount", role]);
        create(&["rolebinding", role, "--clusterrole", role, &account]);
        let user = t.user_of(role);
        let may = |args: &[&str]| {
            let ask = t.kubectl(&["auth", "can-i"]).args(args);
            ask.user(&user).run().code == Some(0)
        };
        let writes = role != "view";
        eventually("the roles are aggregated", || {
            may(&["watch", "apps.belay.dev"]) && may(&["patch", "apps.belay.dev"]) == writes
        });
        t.belay(&["app", "list"]).user(&user).run().succeeds();
        assert!(!may(&["patch", "apps.belay.dev", "--subresource=status"]));
        for kind in &kinds {
            let wanted = writes && editable.split(' ').any(|it| it == kind);
            assert!(may(&["list", kind]), "{role} lists {kind}");
            assert_eq!(may(&["create", kind]), wanted, "{role} creates {kind}");
        }
    }
}
