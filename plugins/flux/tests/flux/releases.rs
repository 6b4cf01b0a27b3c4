//! The app of a HelmRelease.

use super::*;

fn app(spec: &str, others: &str) -> Value {
    let all = release("web", spec) + others;
    let apps = read(&[("all.yaml", &all)], "all.yaml");
    apps.into_values()
        .find(|it| it["labels"]["kind"] == "HelmRelease")
        .unwrap()
}

#[test]
fn it_is_named_for_its_release() {
    let long = format!("releaseName: {}", "a".repeat(54));
    let cases = [
        ("", "flux-system/web in flux-system"),
        ("targetNamespace: shop", "flux-system/shop-web in shop"),
        (
            "releaseName: site, storageNamespace: helm",
            "helm/site in flux-system",
        ),
        (
            &long,
            &format!("flux-system/{}-a3f01b693925 in flux-system", "a".repeat(40)),
        ),
    ];
    for (spec, want) in cases {
        let spec = &app(spec, "")["spec"];
        let [name, home, target] = [
            &spec["name"],
            &spec["target"]["namespace"],
            &spec["target"]["defaultNamespace"],
        ]
        .map(text);
        assert_eq!(format!("{home}/{name} in {target}"), want);
    }
    let apps = read(
        &[
            ("ks.yaml", &kustomization("web", "")),
            ("web/r.yaml", &release("web", "")),
        ],
        "ks.yaml",
    );
    assert_eq!(
        apps["web-kustomization"]["earlierName"],
        "kustomization.flux-system.web"
    );
}

#[test]
fn a_target_path_beats_values_only_below_a_map_that_they_alone_have() {
    let maps = core(
        "ConfigMap",
        "c",
        "data: {values.yaml: 'a: {z: 1}', v: \"'x'\"}",
    );
    let at = |path| format!("{{kind: ConfigMap, name: c, valuesKey: v, targetPath: {path}}}");
    let cases = [
        (at("a.b"), true),
        (at("top"), false),
        (
            format!("{{kind: ConfigMap, name: c}}, {}", at("a.b")),
            false,
        ),
    ];
    for (from, wins) in cases {
        let app = app(
            &format!("values: {{top: 1, a: {{b: 1}}}}, valuesFrom: [{from}]"),
            &maps,
        );
        let last = items(&app["spec"]["steps"][0]["values"]).last().unwrap();
        assert_eq!(last["setString"] == "a.b=x", wins, "{from}");
    }
}

#[test]
fn a_registry_is_given_its_login_and_signers() {
    let verify = r"verify: {provider: cosign, matchOIDCIdentity: [{issuer: '^https://id\.test$', subject: '^https://git\.test/.*$'}]}";
    let oci = |more: &str| {
        source(
            "OCIRepository",
            "o",
            &format!("url: 'oci://r.test/web', secretRef: {{name: pull}}, {more}"),
        )
    };
    let pull = core(
        "Secret",
        "pull",
        r#"stringData: {.dockerconfigjson: '{"auths": {"r.test": {"auth": "bWU6cHc="}}}'}"#,
    );
    let spec = "chart: null, chartRef: {kind: OCIRepository, name: o}";
    let signed = app(spec, &(oci(verify) + &pull));
    assert_eq!(signed["logins"][0]["password"], "pw");
    assert_eq!(
        signed["spec"]["sources"][0]["cosign"],
        json!([{"issuer": "https://id.test", "subject": "https://git.test/*"}])
    );
    assert!(text(&app(spec, &oci(verify))["incomplete"][0]).contains("Secret flux-system/pull"));
    assert!(
        text(&app(spec, &oci("verify: {provider: cosign}"))["error"])
            .contains("`verify` is not supported")
    );
}

#[test]
fn a_chart_is_packed_with_its_values_files_and_revision() {
    let chart = "{chart: ./c, reconcileStrategy: Revision, valuesFiles: [a.yaml, c/b.yaml], sourceRef: {kind: GitRepository, name: flux-system}}";
    let app = app(&format!("chart: {{spec: {chart}}}"), "");
    let files = [
        ("c/Chart.yaml", "version: v1.2+old"),
        ("c/values.yaml", "gone: 1"),
        ("a.yaml", "m: {a: 1}"),
        ("c/b.yaml", "m: {b: 2}"),
    ];
    let mut host = MemoryHost::new(files);
    let mut request = host.request("web", &["."]);
    let (key, value) = text(&app["spec"]["steps"][0]["options"][0])
        .split_once('=')
        .unwrap();
    request.options = vec![Setting {
        key: key.into(),
        value: value.into(),
    }];
    request.extra = json!({"revisions": ["main@sha1:0123456789abcdef"]}).to_string();
    let Output::Tree(changes) = belay_flux::render(&request, &mut host).unwrap().output else {
        panic!("no files have changed");
    };
    let texts = changes
        .into_iter()
        .map(|it| String::from_utf8(it.data.unwrap()).unwrap());
    assert_eq!(
        Vec::from_iter(texts),
        [
            r#"{"version":"1.2.0+0123456789ab.1"}"#,
            r#"{"m":{"a":1,"b":2}}"#
        ]
    );
}

#[test]
fn hooks_waits_and_crds_follow_the_actions_settings() {
    let app = app(
        "install: {disableWaitForJobs: true}, upgrade: {disableHooks: true}",
        "",
    );
    let hook = |name, phases| {
        core(
            "Pod",
            &format!("{name}, annotations: {{helm.sh/hook: x, belay.dev/hook: '{phases}'}}"),
            "",
        )
    };
    let templates = hook("both", "before-install,before-upgrade")
        + &hook("off", "after-upgrade")
        + &core("Job", "job", "");
    let previous = vec![
        TextFile::new("c/crds/a.yaml", core("Crd", "crd", "")),
        TextFile::new("c/templates/a.yaml", templates),
    ];
    let deployed = objects(&render(
        &[],
        &items(&app["spec"]["steps"])[1..],
        Some(previous),
        true,
    ));
    let want = [
        json!({"belay.dev/update-strategy": "skip"}),
        json!({"helm.sh/hook": "x", "belay.dev/hook": "before-install"}),
        json!({"belay.dev/disable-wait": ""}),
    ];
    assert_eq!(
        Vec::from_iter(
            deployed
                .iter()
                .map(|it| it["metadata"]["annotations"].clone())
        ),
        want
    );
}
