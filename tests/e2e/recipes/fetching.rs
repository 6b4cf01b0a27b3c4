use std::os::unix::fs::symlink;

use super::{config_map, names, render, run, secret};
use crate::support::Test;

const LOGIN: &str = "username: reader, password: open-sesame";

#[test]
fn sources_land_side_by_side_or_at_their_paths() {
    let test = Test::offline();
    test.write(
        "files/install",
        format!("\u{feff}{}\r\n", config_map("web")),
    );
    let server = test.serve_files();
    let inline = format!(
        "paths: {{b.YAML: '{}', .hidden.yaml: x, notes.txt: x}}, pathsFrom: [secretRef: {{name: more, directoryPath: a}}]",
        config_map("inline")
    );
    let more = secret("more", &format!("s.yml: '{}'", config_map("from-secret")));
    let spec = format!(
        "fetch: [inline: {{{inline}}}, http: {{url: '{}'}}]",
        server.url("files/install")
    );
    assert_eq!(
        names(render(&test, &spec, &more)),
        ["from-secret", "inline", "web"]
    );

    let clash = "fetch: [{path: x, inline: {paths: {a.yaml: ''}}}, {path: ., inline: {paths: {x/a.yaml: ''}}}]";
    render(&test, clash, "")
        .fails()
        .stderr_has("another source has `x/a.yaml` too");
    render(&test, &spec, "").fails().stderr_has("Secret `more`");
}

#[test]
fn archives_are_unpacked_and_checked() {
    let test = Test::offline();
    test.write("repo/config/a.yaml", config_map("a"));
    test.write("repo/other.yaml", config_map("other"));
    test.write("packed/.keep", "");
    for command in [
        "tar cf packed/a.tar repo",
        "tar czf packed/a.tgz repo",
        "python3 -m zipfile -c packed/a.zip repo",
    ] {
        run(&test, command);
    }
    let (server, login) = (
        test.chart_repository(Some("reader:open-sesame")),
        secret("login", LOGIN),
    );
    let fetch = |file: &str, more: &str| {
        let spec = format!(
            "fetch: [http: {{url: '{}', secretRef: {{name: login}}, {more}}}]",
            server.url(file)
        );
        render(&test, &spec, &login).never_says("open-sesame")
    };
    for file in ["a.tar", "a.tgz", "a.zip"] {
        assert_eq!(names(fetch(file, "subPath: repo/config")), ["a"], "{file}");
    }
    let sum = run(&test, "sha256sum packed/a.tgz");
    assert_eq!(
        names(fetch("a.tgz", &format!("sha256: '{}'", &sum[..64]))),
        ["a", "other"]
    );
    fetch("a.zip", &format!("sha256: '{}'", &sum[..64]))
        .fails()
        .stderr_has(&format!("not sha256:{}", &sum[..64]));
    fetch("a.tgz", "subPath: config")
        .fails()
        .stderr_has("no directory `config`");
    fetch("gone.tgz?token=open-sesame", "")
        .fails()
        .stderr_has("404");

    run(&test, "tar czPf packed/up.tgz --transform s,^,../, repo");
    fetch("up.tgz", "").fails().stderr_has("leaves the archive");
    symlink("../../app.yaml", test.path("repo/link.yaml")).unwrap();
    run(&test, "tar czf packed/link.tgz repo");
    fetch("link.tgz", "")
        .fails()
        .stderr_has("`repo/link.yaml` is a link that leaves");
    run(&test, "truncate -s 129M huge");
    run(&test, "tar cSf packed/huge.tar huge");
    fetch("huge.tar", "")
        .fails()
        .stderr_has("more than 128 MiB");

    let url = server.url("a.tgz").replace("//", "//reader:wrong-sesame@");
    let refused = render(&test, &format!("fetch: [http: {{url: '{url}'}}]"), "");
    refused
        .fails()
        .stderr_has("did not accept the credentials")
        .never_says("wrong-sesame");
}

#[test]
fn git_gives_the_commit_that_a_ref_or_a_selection_names() {
    let test = Test::offline();
    let release = |name: &str, tag: &str| {
        test.write("repo/deploy/shared/real.txt", config_map(name));
        let commit = test.commit("repo");
        test.git("repo", &["tag", "-am", "release", tag])
            .run()
            .succeeds();
        commit
    };
    test.write("repo/ignored.yaml", "not: [valid");
    test.write("repo/deploy/.keep", "");
    symlink("shared/real.txt", test.path("repo/deploy/app.yaml")).unwrap();
    let first = release("one", "v1.0.0");
    release("two", "v1.10.0");
    release("next", "v2.0.0-rc.1");
    let (server, login) = (
        test.git_server(Some("reader:open-sesame")),
        secret("login", LOGIN),
    );
    let fetch = |more: &str| {
        let source = format!(
            "url: '{}', subPath: deploy, secretRef: {{name: login}}",
            server.url("repo")
        );
        render(
            &test,
            &format!("fetch: [git: {{{source}, {more}}}]"),
            &login,
        )
    };
    for (more, want) in [
        ("", "next"),
        ("ref: origin/main, depth: 0", "next"),
        ("ref: v1.0.0", "one"),
        (&format!("ref: '{first}'"), "one"),
        (&format!("ref: '{}'", &first[..8]), "one"),
        ("refSelection: {semver: {constraints: '>=1.0.0'}}", "two"),
        (
            "refSelection: {semver: {prereleases: {identifiers: [rc]}}}",
            "next",
        ),
    ] {
        assert_eq!(names(fetch(more)), [want], "{more}");
    }
    server.take_requests();
    fetch("ref: origin/main").succeeds();
    assert_eq!(
        server.take_requests().len(),
        1,
        "a known commit is not downloaded again"
    );
    fetch("ref: origin/other")
        .fails()
        .stderr_has("no branch or tag `other`");
    fetch("refSelection: {semver: {constraints: 3.x}}")
        .fails()
        .stderr_has("the newest are v2.0.0-rc.1");

    test.write(
        "repo/deploy/large.yaml",
        "version https://git-lfs.github.com/spec/v1\n",
    );
    test.commit("repo");
    fetch("").fails().stderr_has("Git LFS");
    let gitlink = format!("160000,{first},deploy/vendor");
    for args in [
        &["update-index", "--add", "--cacheinfo", &gitlink][..],
        &["commit", "-qm", "vendor"],
    ] {
        test.git("repo", args).run().succeeds();
    }
    fetch("")
        .fails()
        .stderr_has("`deploy/vendor` is a git submodule");
}

#[test]
fn a_chart_comes_from_a_repository_or_a_registry() {
    let test = Test::offline();
    test.write(
        "db/Chart.yaml",
        "{apiVersion: v2, name: db, version: 0.0.0}",
    );
    test.write(
        "db/templates/a.yaml",
        config_map("'{{ .Release.Name }}-{{ .Chart.Version }}'"),
    );
    test.publish("db", "1.2.0");
    test.publish("db", "2.0.0");
    let (server, registry) = (
        test.chart_repository(Some("reader:open-sesame")),
        test.registry(),
    );
    let oci = format!("oci://{}", registry.reference("charts"));
    run(
        &test,
        &format!("helm push packed/db-1.2.0.tgz {oci} --plain-http"),
    );
    let fetch = |url: &str, version: &str| {
        let repository = format!("{{url: '{url}', secretRef: {{name: login}}}}");
        let spec = format!(
            "fetch: [helmChart: {{name: db, version: '{version}', repository: {repository}}}], template: [helmTemplate: {{}}]"
        );
        render(&test, &spec, &secret("login", LOGIN))
    };
    assert_eq!(names(fetch(&server.url(""), "")), ["shop-2.0.0"]);
    assert_eq!(names(fetch(&server.url(""), "^1")), ["shop-1.2.0"]);
    assert_eq!(names(fetch(&oci, "1.x")), ["shop-1.2.0"]);
    fetch(&server.url(""), "3.0.0")
        .fails()
        .stderr_has("the newest are 2.0.0, 1.2.0");
}
