use super::*;

const AUTOMATED: &str = "syncPolicy: {automated: {prune: true}}";

fn only(source: &str, more: &str, files: &[(&str, &str)]) -> Value {
    World::new(&application("web", source, more), files)
        .apps()
        .remove(0)
}

fn steps(app: &Value) -> String {
    each(
        app["spec"]["steps"].as_array().map_or(&[], |it| it),
        "/name",
    )
}

#[test]
fn a_block_or_else_a_file_chooses_the_renderer() {
    let (chart, kustomization) = (("web/Chart.yaml", ""), ("web/Kustomization", ""));
    let cases: [(_, _, &[_], _); 7] = [
        ("plain", "", &[], "argo"),
        ("a chart", "", &[chart], "helm argo"),
        ("both", "", &[chart, kustomization], "kustomize argo"),
        ("a block", "helm: {}", &[chart, kustomization], "helm argo"),
        (
            "a block that says nothing",
            "directory: {recurse: false}",
            &[chart],
            "helm argo",
        ),
        (
            "edits",
            "kustomize: {namePrefix: a}",
            &[kustomization],
            "argo kustomize argo",
        ),
        (
            "an override",
            "",
            &[
                chart,
                ("web/.argocd-source.yaml", "directory: {recurse: true}"),
            ],
            "argo",
        ),
    ];
    for (name, block, files, want) in cases {
        assert_eq!(
            steps(&only(&format!("path: web, {block}"), "", files)),
            want,
            "{name}"
        );
    }
}

#[test]
fn what_is_not_supported_is_that_apps_error_with_its_place() {
    let cases = [
        (
            "path: web, plugin: {name: tanka}",
            "",
            "plugins are not supported, and it uses `tanka`",
        ),
        (
            "path: web, helm: {valuesFiles: []}",
            "",
            "`spec.source.helm.valuesFiles` is not supported",
        ),
        (
            "path: web",
            "sourceHydrator: {}",
            "`spec.sourceHydrator` is not supported",
        ),
        (
            "path: web, helm: {}, kustomize: {namespace: a}",
            "",
            "only one of",
        ),
        ("path: gone", "", "no directory `gone`"),
        ("path: ../up", "", "outside the repository"),
        (
            "path: web, helm: {valueFiles: [$values/a.yaml]}",
            "",
            "needs a source with the `ref`",
        ),
        (
            "path: web, targetRevision: 1.2",
            "",
            "`spec.source.targetRevision`: invalid type",
        ),
    ];
    for (source, more, want) in cases {
        let entry = application("good", "path: web", "") + &application("bad", source, more);
        let apps = World::new(&entry, &[]).apps();
        let errors = each(&apps, "/error");
        assert!(
            errors.starts_with("- apps.yaml:7: Application `bad`: ") && errors.contains(want),
            "{errors}"
        );
    }
}

#[test]
fn the_sync_policy_says_whether_it_is_deployed_and_pruned() {
    let cases = [
        ("", "onRequest", false),
        ("automated: null", "onRequest", false),
        ("automated: {enabled: false}", "onRequest", false),
        ("automated: {}", "deployed", false),
        ("automated: {prune: true}", "deployed", true),
        (
            "automated: {prune: true}, syncOptions: [Prune=confirm]",
            "deployed",
            false,
        ),
    ];
    for (policy, presence, prunes) in cases {
        let app = only("path: web", &format!("syncPolicy: {{{policy}}}"), &[]);
        assert_eq!(app["presence"], presence, "{policy}");
        assert_eq!(app["spec"]["options"]["prune"] != false, prunes, "{policy}");
    }
}

#[test]
fn another_cluster_is_never_the_current_one() {
    let cases = [
        ("server: 'https://kubernetes.default.svc'", json!({})),
        ("name: home", json!({})),
        ("name: east", json!({"context": "east"})),
        (
            "server: 'https://10.0.0.1:6443/'",
            json!({"server": "https://10.0.0.1:6443"}),
        ),
        ("namespace: shop", Value::Null),
        ("name: east, server: 'https://10.0.0.1'", Value::Null),
    ];
    for (destination, want) in cases {
        let spec = format!("destination: {{{destination}}}, source: {{repoURL: URL, path: web}}");
        let entry = object("Application", "web", &spec)
            + &cluster("home", "https://kubernetes.default.svc", "");
        let app = World::new(&entry, &[]).apps().remove(0);
        assert_eq!(
            (&app["cluster"], app["error"].is_string()),
            (&want, want.is_null()),
            "{destination}"
        );
    }
}

#[test]
fn a_charts_values_come_weakest_first() {
    let helm = "valueFiles: [$values/web/a.yaml, more.yaml], values: 'a: 1', valuesObject: {b: null}, \
        fileParameters: [{name: f, path: $values/note}], parameters: [{name: s, value: '1', forceString: true}, \
        {name: c, value: 'x,${ARGOCD_APP_NAME}$$$NONE'}, {name: l, value: '{x,y}'}]";
    let sources = format!(
        "sources: [{{repoURL: r.example.com/charts, chart: db, helm: {{{helm}}}}}, {{repoURL: URL, ref: values}}]"
    );
    let app = only("path: ignored", &sources, &[("note", "a,b\n")]);
    let want = json!([
        {"path": "deploy/web/a.yaml"}, {"path": "db/more.yaml"}, {"inline": {"b": null}},
        {"set": "c=x\\,web$"}, {"set": "l={x,y}"}, {"setString": "s=1"}, {"setJson": "f=\"a,b\\n\""},
    ]);
    assert_eq!(app["spec"]["steps"][0]["values"], want, "{app}");
    assert_eq!(
        app["spec"]["sources"][0]["chart"]["repository"]["url"],
        "oci://r.example.com/charts"
    );
    assert_eq!(steps(&app), "helm argo");
}

#[test]
fn an_apps_own_override_wins_and_cannot_move_it() {
    let files = [
        (
            "web/.argocd-source.yaml",
            "path: other\nhelm: {releaseName: a, skipCrds: true}",
        ),
        ("web/.argocd-source-web.yaml", "helm: {releaseName: b}"),
    ];
    let step = &only("path: web", "", &files)["spec"]["steps"][0];
    let got = json!([step["paths"], step["options"], step["offline"]["name"]]);
    assert_eq!(got, json!([["web"], ["skip-crds=true"], "b"]));
}

#[test]
fn children_are_consumed_and_follow_their_waves() {
    let root = application("root", "path: web", AUTOMATED);
    let child = |name: &str, wave, policy| {
        let metadata =
            format!("name: {name}, annotations: {{argocd.argoproj.io/sync-wave: '{wave}'}}}}");
        application(name, "path: web", policy).replace(&format!("name: {name}}}"), &metadata)
    };
    let output = [
        child("late", 2, AUTOMATED),
        child("manual", 1, ""),
        child("early", -1, AUTOMATED),
        root.clone(),
    ];
    let mut world = World::new(&root, &[]);
    let id = world.apps()[0]["id"].clone();
    let apps = world.read("apps.yaml", &[(&id, &output.concat())]).unwrap();
    assert_eq!(each(&apps, "/spec/name"), "root late manual early");
    assert_eq!(
        each(apps[0]["consumed"].as_array().unwrap(), "/name"),
        "late manual early root"
    );
    assert_eq!(apps[1]["spec"]["dependsOn"], json!([apps[3]["id"]]));
    assert_eq!(each(&apps, "/error"), "- - - -");

    let [inner, outer] = ["inner", "outer"].map(|it| child(it, 0, AUTOMATED));
    let output = output.concat();
    let rendered = [
        (&id, &*output),
        (&apps[3]["id"], &inner),
        (&apps[1]["id"], &outer),
    ];
    let apps = world.read("apps.yaml", &rendered).unwrap();
    assert_eq!(each(&apps[3..], "/spec/name"), "early outer inner");
    for later in [&apps[1], &apps[4]] {
        assert_eq!(
            later["spec"]["dependsOn"],
            json!([apps[3]["id"], apps[5]["id"]])
        );
    }
}

#[test]
fn a_child_of_an_app_in_another_cluster_is_local_there() {
    let root = application("root", "path: web", "").replace("in-cluster", "east");
    let mut world = World::new(&root, &[]);
    let id = world.apps()[0]["id"].clone();
    let apps = world
        .read("apps.yaml", &[(&id, &application("web", "path: web", ""))])
        .unwrap();
    assert_eq!(each(&apps, "/cluster/context"), "east east");
}

#[test]
fn an_entry_is_a_directory_a_chart_or_a_kustomization() {
    let [one, two] = ["one", "two"].map(|it| application(it, "path: web", ""));
    let saved = format!("\u{feff}# note\r\n---\r\n{}", two.replace('\n', "\r\n"));
    let files = [
        ("all/one.yaml", &*one),
        ("all/below/two.YML", &saved),
        ("all/chart/Chart.yaml", ""),
        ("all/chart/templates/a.yaml", "{{ argoproj.io"),
        ("overlay/kustomization.yaml", ""),
    ];
    let mut world = World::new("", &files);
    assert_eq!(
        each(&world.read("all", &[]).unwrap(), "/spec/name"),
        "two one"
    );
    assert_eq!(
        steps(&world.read("all/chart", &[]).unwrap()[0]),
        "helm argo"
    );
    assert_eq!(
        steps(&world.read("overlay/kustomization.yaml", &[]).unwrap()[0]),
        "kustomize argo"
    );
    assert_eq!(
        world.read("web", &[]),
        Err("`web` has no Application or ApplicationSet".into())
    );
}

#[test]
fn a_login_goes_only_to_its_own_server() {
    let cases = [
        ("repository", "https://git.example.com/DEPLOY.git", true),
        ("repository", "https://git.example.com", false),
        ("repo-creds", "https://git.example.com", true),
        ("repo-creds", "https://git.example", false),
    ];
    for (kind, url, want) in cases {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"labels": {"argocd.argoproj.io/secret-type": kind}},
            "stringData": {"url": url, "username": "me"}, "data": {"password": "cHc="},
        });
        let mut world = World::new(&application("web", "path: web", ""), &[]);
        world.live.push(secret);
        let login = want.then(|| json!({"url": URL, "username": "me", "password": "pw"}));
        assert_eq!(
            world.apps()[0]["logins"],
            Value::from_iter(login),
            "{kind} {url}"
        );
    }
}

#[test]
fn an_ssh_key_goes_with_the_known_hosts() {
    let mut world = World::new(&application("web", "path: web", ""), &[]);
    let labels = json!({"argocd.argoproj.io/secret-type": "repository"});
    world.live = vec![
        json!({"kind": "Secret", "metadata": {"labels": labels}, "stringData": {"url": URL, "sshPrivateKey": "key"}}),
        json!({"kind": "ConfigMap", "metadata": {"name": "argocd-ssh-known-hosts-cm"}, "data": {"ssh_known_hosts": "hosts"}}),
    ];
    let app = world.apps().remove(0);
    let secret = &app["references"][0];
    assert_eq!(
        secret["stringData"],
        json!({"ssh-privatekey": "key\n", "ssh-knownhosts": "hosts"})
    );
    assert_eq!(
        app["spec"]["sources"][0]["git"]["secretRef"],
        secret["metadata"]
    );
}

#[test]
fn a_parameter_may_name_the_commit() {
    let app = only(
        "path: web, helm: {parameters: [{name: tag, value: $ARGOCD_APP_REVISION_SHORT}]}",
        "",
        &[],
    );
    assert_eq!(
        app["spec"]["steps"][0]["values"],
        json!([{"set": "tag=0123456"}])
    );
}

#[test]
fn an_app_stays_if_argo_cd_would_leave_its_objects() {
    let finalizer = "finalizers: [resources-finalizer.argocd.argoproj.io/background]";
    let with = |metadata: &str| {
        let plain = application("web", "path: web", AUTOMATED);
        plain.replace("{name: web}", &format!("{{name: web, {metadata}}}"))
    };
    let marked = "annotations: {argocd.argoproj.io/sync-options: 'Validate=false, Delete=false'}";
    let set = |policy: &str| {
        let spec = "destination: {name: in-cluster}, source: {repoURL: URL, path: web}";
        let template = format!("template: {{metadata: {{name: web}}, spec: {{{spec}}}}}");
        let generators = "generators: [{list: {elements: [{a: b}]}}]";
        let spec = format!("{generators}, {template}, syncPolicy: {{{policy}}}");
        object("ApplicationSet", "s", &spec)
    };
    let cases = [
        (with(finalizer), false),
        (with(""), true),
        (with(&format!("{finalizer}, {marked}")), true),
        (set(""), false),
        (set("applicationsSync: create-delete"), false),
        (set("applicationsSync: create-update"), true),
        (set("preserveResourcesOnDeletion: true"), true),
    ];
    for (entry, stays) in cases {
        let app = World::new(&entry, &[]).apps().remove(0);
        assert_eq!(app["stays"].is_string(), stays, "{entry}");
    }
}
