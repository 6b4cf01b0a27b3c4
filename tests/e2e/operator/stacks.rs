//! Stacks that follow the commits of a repository.

use super::*;
use crate::recipes::sops::{encrypt, new_key};
use crate::support::eventually_some;
use crate::support::remotes::Remote;
use crate::support::user::rule;

const LOGIN: &str = "robot:open-sesame";
const HIDDEN: &str = "correct-horse-battery";

fn stack(git: &Remote, name: &str) -> Value {
    let source =
        json!({"git": {"url": git.url(name), "ref": "main", "secretRef": {"name": "login"}}});
    let spec = json!({"serviceAccountName": "deployer", "source": source, "syncPeriod": "1s", "prune": true});
    object("belay.dev/v1alpha1", "Stack", name, json!({"spec": spec}))
}

/// A status, which is printed if the test fails.
struct Last(Value);

impl Drop for Last {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("the last status: {}", self.0);
        }
    }
}

/// Waits until the Stack has this reason at `commit`, or at any if that is empty, and returns its status.
#[track_caller]
fn await_stack(t: &Test, name: &str, commit: &str, reason: &str, words: &str) -> Value {
    let mut last = Last(Value::Null);
    eventually_some(&format!("Stack {name} is {reason}: {words}"), || {
        let mut stack = t.get(&format!("bstack/{name}"));
        let status = stack["status"].take();
        let ready = &status["conditions"][0];
        last.0.clone_from(&status);
        let is_current = ready["observedGeneration"] == stack["metadata"]["generation"]
            && status["sourceRevision"].to_string().contains(commit);
        (is_current && ready["reason"] == reason && status.to_string().contains(words))
            .then_some(status)
    })
}

#[test]
fn stacks_follow_their_repositories() {
    let t = &Test::new();
    t.cluster_user("deployer", &[rule("*", "*", "*")]);
    let operator = t.operator(&[]);
    let git = &t.git_server(Some(LOGIN));
    t.apply(&[secret(
        "login",
        &[("username", "robot"), ("password", "open-sesame")],
    )]);
    std::thread::scope(|scope| {
        scope.spawn(|| follows(t, git, "flux", flux));
        scope.spawn(|| follows(t, git, "argo", argo));
        a_stack_file(t, git);
    });
    let resources = t.kubectl(&["get", "bstack,bapp,events", "-oyaml"]).run();
    (resources.succeeds().never_says(HIDDEN)).never_says("open-sesame");
    abandon(t, operator).never_says(HIDDEN);
}

/// What makes an app of each of these directories, from `root`.
type Layout = fn(&Test, &str, &[&str]) -> Vec<Value>;

fn flux(t: &Test, url: &str, apps: &[&str]) -> Vec<Value> {
    let resource = |group: &str, kind, name: &str, spec| {
        let fields = json!({"metadata": {"namespace": t.namespace}, "spec": spec});
        object(&format!("{group}.toolkit.fluxcd.io/v1"), kind, name, fields)
    };
    let kustomization = |name: &str, path: &str| {
        let source = json!({"kind": "GitRepository", "name": "flux-system"});
        let from = json!({"substituteFrom": [{"kind": "Secret", "name": "variables"}]});
        let spec = json!({"path": path, "sourceRef": source, "prune": true, "targetNamespace": t.namespace, "postBuild": from});
        resource("kustomize", "Kustomization", name, spec)
    };
    t.apply(&[secret("variables", &[("password", HIDDEN)])]);
    let git = json!({"url": url, "ref": {"branch": "main"}});
    let mut all = vec![
        resource("source", "GitRepository", "flux-system", git),
        kustomization("flux-system", "./root"),
        valued("flux-root", "${password}"),
    ];
    all.extend(apps.iter().map(|it| kustomization(it, it)));
    all
}

fn argo(t: &Test, url: &str, apps: &[&str]) -> Vec<Value> {
    let application = |name: &str, path: &str| {
        let spec = json!({
            "project": "default",
            "source": {"repoURL": url, "path": path, "targetRevision": "main"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": t.namespace},
            "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
        });
        let finalizers = ["resources-finalizer.argocd.argoproj.io"];
        let metadata = json!({"namespace": t.namespace, "finalizers": finalizers});
        let fields = json!({"metadata": metadata, "spec": spec});
        object("argoproj.io/v1alpha1", "Application", name, fields)
    };
    apps.iter().map(|it| application(it, it)).collect()
}

/// Adds, changes, breaks and removes an app.
fn follows(t: &Test, git: &Remote, name: &str, layout: Layout) {
    let (db, web) = (&format!("{name}-db"), &format!("{name}-web"));
    let push = |apps: &[&str], manifests: [String; 2]| {
        let root = layout(t, &git.url(name), apps);
        t.write(&format!("{name}/root/all.yaml"), yaml(&root));
        for (app, text) in [db, web].iter().zip(manifests) {
            t.write(&format!("{name}/{app}/all.yaml"), text);
        }
        t.commit(name)
    };
    let holding = |app: &str, value| yaml(&[valued(app, value)]);
    let commit = push(&[db], [holding(db, "one"), holding(web, "one")]);
    t.apply(&[stack(git, name)
        .set("/spec/path", "root")
        .set("/spec/reader", json!({"name": name}))]);
    await_stack(t, name, &commit, "Deployed", db);
    assert_eq!([value(t, db), value(t, web)], [json!("one"), Value::Null]);

    let commit = push(&[db, web], [holding(db, "two"), holding(web, "one")]);
    await_stack(t, name, &commit, "Deployed", web);
    assert_eq!([value(t, db), value(t, web)], ["two", "one"]);

    // While one app is broken, another that has left is not deleted.
    let commit = push(&[db], ["{broken".into(), holding(web, "one")]);
    let status = await_stack(t, name, &commit, "AppFailed", "nothing is pruned");
    assert!(!status.to_string().contains("(secret)"), "{status}");
    assert_eq!([value(t, db), value(t, web)], ["two", "one"]);

    let commit = push(&[db], [holding(db, "three"), holding(web, "one")]);
    await_stack(t, name, &commit, "Deployed", db);
    assert_eq!([value(t, db), value(t, web)], [json!("three"), Value::Null]);
    await_gone(t, &own(&format!("{name}.{web}.{}", t.namespace)));
}

fn a_stack_file(t: &Test, git: &Remote) {
    let (data, recipient) = (&t.another_namespace("data"), new_key(t, "key.txt"));
    let key = std::fs::read_to_string(t.path("key.txt")).unwrap();
    t.apply(&[secret("keys", &[("age.txt", &key)])]);
    let sealed = encrypt(t, &recipient, &format!("password: {HIDDEN}"), "");
    t.write("fleet/values.yaml", sealed);
    let push = |apps: Value, db: &[Value], web: &[Value]| {
        t.write("fleet/stack.yaml", json!({"apps": apps}).to_string());
        t.write("fleet/db/all.yaml", yaml(db));
        t.write("fleet/web/all.yaml", yaml(web));
        t.commit("fleet")
    };
    let db = json!({"from": "db", "namespace": data});
    let web =
        json!({"from": "web", "steps": ["subst"], "values": ["values.yaml"], "dependsOn": ["db"]});
    let moving = valued("moving", "one").set("/metadata/namespace", &*t.namespace);
    let (of_db, of_web) = (valued("db", "one"), valued("web", "${password}"));
    let app_of_web = &format!("fleet.web.{}", t.namespace);

    // An app waits for one in another namespace, and both for approval.
    let far = json!({"from": "db", "context": "elsewhere"});
    let apps = json!({"db": db, "web": web, "far": far});
    let commit = push(
        apps,
        &[of_db.clone(), moving.clone()],
        std::slice::from_ref(&of_web),
    );
    let fleet = stack(git, "fleet").set("/spec/sops", json!({"secretRef": {"name": "keys"}}));
    t.apply(&[fleet.clone().set("/spec/requireApproval", true)]);
    await_stack(t, "fleet", &commit, "AppFailed", "the context `elsewhere`");
    await_reason(t, app_of_web, "DependencyNotReady", "fleet.db.");
    let app_of_db = &format!("fleet.db.{data}");
    let waiting = await_reason(t, app_of_db, "AwaitingApproval", "2 to create");
    let plan = text(&waiting["status"]["plan"]["id"]);
    let approve = t.belay(&["app", "approve", app_of_db, "--plan", &plan]);
    approve.run().succeeds();
    let waiting = await_reason(t, app_of_web, "AwaitingApproval", "1 to create");
    assert!(!waiting.to_string().contains(HIDDEN));
    t.apply(std::slice::from_ref(&fleet));
    await_value(t, "web", HIDDEN);
    let uid = t.get("configmap/moving")["metadata"]["uid"].take();

    // An object moves to the app that comes later.
    let commit = push(
        json!({"db": db, "web": web}),
        std::slice::from_ref(&of_db),
        &[of_web.clone(), moving.clone()],
    );
    await_stack(t, "fleet", &commit, "Deployed", "2 of 2 apps ready");
    let moved = t.get("configmap/moving")["metadata"].take();
    assert_eq!(moved["uid"], uid);
    assert!(text(&moved["labels"]["belay.dev/app"]).starts_with("web."));

    // The command line knows the same records.
    let history = t
        .belay(&["history", "--json", "-a", "db", "-n", data])
        .run();
    history.succeeds().stdout_has(&commit);

    for (apps, words) in [(json!({}), "has no apps"), (json!([1]), "stack.yaml:1")] {
        t.write("fleet/stack.yaml", json!({"apps": apps}).to_string());
        t.commit("fleet");
        await_stack(t, "fleet", "", "ReadFailed", words);
    }
    // No path leads to the operator's machine.
    let outside = json!({"db": db, "web": {"from": t.path("fleet/web")}});
    let commit = push(outside, std::slice::from_ref(&of_db), &[]);
    await_stack(t, "fleet", &commit, "AppFailed", "is outside");
    assert_eq!(value(t, "web"), HIDDEN);

    // Without `prune`, an app that leaves stays. So does everything, when the Stack goes.
    t.apply(&[fleet.clone().set("/spec/prune", false)]);
    let commit = push(json!({"db": db}), &[of_db], &[]);
    await_stack(t, "fleet", &commit, "Deployed", "/web is left");
    let secrets = || t.list(&["secrets", "-l", "belay.dev/stack-name=fleet"]);
    assert_eq!(secrets().len(), 2);
    remove(t, "bstack/fleet");
    await_gone(t, &own(app_of_web));
    await_gone(t, &own(app_of_db));
    let has_db = || t.kubectl(&["get", "-n", data, "configmap/db"]).run().code == Some(0);
    assert!(has_db() && t.exists("configmap/web"));

    t.apply(&[fleet.set("/spec/deleteApps", true)]);
    await_stack(t, "fleet", &commit, "Deployed", "1 of 1 app ready");
    remove(t, "bstack/fleet");
    await_gone(t, "bstack/fleet");
    assert!(!has_db() && t.exists("configmap/web"));
}

#[test]
fn an_app_of_a_stack_has_no_more_rights_than_either_account() {
    let t = &Test::new();
    let records = rule("", "configmaps secrets", "*");
    t.user(
        "deployer",
        &[records.clone(), rule("", "serviceaccounts", "*")],
    );
    t.user("narrow", &[records]);
    let operator = t.operator(&[]);
    let git = &t.git_server(None);
    let mut root = flux(t, &git.url("flux"), &["shop"]);
    root[3]["spec"]["serviceAccountName"] = "narrow".into();
    t.write("flux/root/all.yaml", yaml(&root));
    let account = object("v1", "ServiceAccount", "made", json!({}));
    t.write(
        "flux/shop/all.yaml",
        yaml(&[account, valued("shop", "one")]),
    );
    let commit = t.commit("flux");
    let stack = stack(git, "flux")
        .set("/spec/path", "root")
        .set("/spec/reader", json!({"name": "flux"}));
    t.apply(&[stack.set("/spec/source", json!({"git": {"url": git.url("flux")}}))]);
    await_stack(
        t,
        "flux",
        &commit,
        "AppFailed",
        "cannot act as the ServiceAccount",
    );

    let tokens = "--resource=serviceaccounts/token --resource-name=narrow --verb=create";
    let subject = format!("--serviceaccount={}:deployer", t.namespace);
    t.shell(&format!(
        "kubectl create role tokens {tokens} && kubectl create rolebinding tokens --role=tokens {subject}"
    ))
    .run()
    .succeeds();
    let name = &format!("flux.shop.{}", t.namespace);
    await_reason(t, name, "DeployFailed", "serviceaccounts");
    assert!(!t.exists("serviceaccount/made"));
    t.write("flux/shop/all.yaml", yaml(&[valued("shop", "two")]));
    await_stack(t, "flux", &t.commit("flux"), "Deployed", "2 of 2");
    assert_eq!(value(t, "shop"), "two");
    abandon(t, operator);
}
