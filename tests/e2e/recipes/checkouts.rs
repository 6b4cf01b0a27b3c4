//! Repositories on the command line, and local files in an App.

use super::{config_map, names, write_app};
use crate::support::Test;

const CHART: &str = "{apiVersion: v2, name: shop, version: 1.0.0}";

fn render(test: &Test, args: &[&str]) -> Vec<String> {
    names(test.belay(&["render", "--json"]).args(args).run())
}

#[test]
fn a_directory_of_a_repository_is_rendered_at_a_ref() {
    let test = Test::offline();
    test.write("shop.git/plain/a.yaml", config_map("first"));
    test.write("shop.git/base/a.yaml", config_map("base"));
    test.write("shop.git/base/kustomization.yaml", "resources: [a.yaml]");
    let overlay = "{resources: [../base], namePrefix: prod-}";
    test.write("shop.git/prod/kustomization.yaml", overlay);
    let first = test.commit("shop.git");
    test.write("shop.git/plain/a.yaml", config_map("second"));
    test.commit("shop.git");
    let server = test.git_server(None);
    let at = |rest: &str| server.url(&format!("shop.git//{rest}"));

    assert_eq!(render(&test, &["-f", &at("plain")]), ["second"]);
    let pinned = at(&format!("plain?ref={first}"));
    assert_eq!(render(&test, &["-f", &pinned]), ["first"]);
    assert_eq!(
        render(&test, &["-f", &at("plain"), "--version", &first]),
        ["first"]
    );
    assert_eq!(render(&test, &["-f", &at("prod?ref=main")]), ["prod-base"]);
    test.belay(&["render", "-f", &at("prod"), "--grant", "kustomize=none"])
        .run()
        .fails()
        .stderr_has("read-above");
    test.belay(&["render", "-f", &at("missing")])
        .run()
        .fails()
        .stderr_has("has no directory `missing`");
}

#[test]
fn an_app_file_reads_a_local_chart_and_nothing_outside_its_checkout() {
    let test = Test::offline();
    test.write("shop/chart/Chart.yaml", CHART);
    test.write("shop/chart/values.yaml", "name: default");
    test.write(
        "shop/chart/templates/a.yaml",
        config_map("'{{ .Values.name }}'"),
    );
    test.write("private/a.yaml", config_map("private"));
    test.commit("shop");
    let with = |path: &str, flags: &[&str]| {
        write_app(&test, &format!("fetch: [local: {{path: {path}}}]"), "");
        test.write(
            "shop/apps/app.yaml",
            std::fs::read(test.path("app.yaml")).unwrap(),
        );
        let call = test.belay(&["render", "--json", "--app-file=shop/apps/app.yaml"]);
        call.args(flags).run()
    };
    assert_eq!(
        names(with("../chart", &[]).stderr_has("rendering with `helm`")),
        ["default"]
    );
    assert_eq!(names(with("../chart", &["--set", "name=flag"])), ["flag"]);
    assert_eq!(names(with("../chart", &["-f", "private"])), ["private"]);
    with("../../private", &[])
        .fails()
        .stderr_has("outside the checkout");
    with("../.git", &[]).fails().stderr_has("git's own files");
    test.write("shop/.gitignore", "generated");
    test.write("shop/generated/a.yaml", config_map("private"));
    test.commit("shop");
    with("../generated", &[]).fails().stderr_has("git ignores");
    test.write("shop/.gitignore", "");
    with("../generated/a.yaml", &[])
        .fails()
        .stderr_has("does not track");
    test.write("shop/.gitignore", "generated");

    test.write("shop/linked/a.yaml", config_map("a"));
    std::os::unix::fs::symlink(test.path("private/a.yaml"), test.path("shop/linked/b.yaml"))
        .unwrap();
    with("../linked", &[])
        .fails()
        .stderr_has("a link that leads outside");
}

#[test]
fn a_preview_reads_the_checkout_and_a_deploy_the_ref() {
    let test = Test::new();
    test.write("origin.git/config/a.yaml", config_map("pushed"));
    test.write("origin.git/.gitignore", "ignored.yaml");
    test.commit("origin.git");
    let server = test.git_server(None);
    let url = server.url("origin.git");
    test.git(".", &["clone", "-q", "origin.git", "work"])
        .run()
        .succeeds();
    test.git("work", &["remote", "set-url", "origin", &url])
        .run()
        .succeeds();
    write_app(
        &test,
        &format!("fetch: [git: {{url: '{url}', ref: origin/main, subPath: config}}]"),
        "",
    );
    std::fs::rename(test.path("app.yaml"), test.path("work/app.yaml")).unwrap();
    std::fs::remove_file(test.path("work/config/a.yaml")).unwrap();
    test.write("work/config/b.yaml", config_map("edited"));
    test.write("work/config/ignored.yaml", config_map("ignored"));
    let belay = |args: &[&str]| test.belay(args).arg("--app-file=work/app.yaml").run();

    assert_eq!(
        names(belay(&["render", "--json"]).stderr_has("in place of")),
        ["edited"]
    );
    belay(&["diff"]).succeeds().stdout_has("edited");
    assert_eq!(server.take_requests(), [""; 0]);
    assert_eq!(
        names(belay(&["render", "--json", "--repo", &format!("{url}=")])),
        ["pushed"]
    );
    belay(&["diff", "--out=plan"])
        .succeeds()
        .stdout_has("pushed");
    belay(&["deploy", "-y"]).succeeds();
    assert!(test.exists("configmap/pushed") && !test.exists("configmap/edited"));
    belay(&["deploy", "-y", "--repo", &format!("{url}-other=work")])
        .fails()
        .stderr_has("not among the app's git repositories");
    belay(&["deploy", "-y", "--repo", &format!("{url}=work")]).succeeds();
    assert!(test.exists("configmap/edited") && !test.exists("configmap/pushed"));
}

#[test]
fn a_flag_overrides_the_file_also_with_its_default() {
    let test = Test::new();
    let deploy = |fetched: &str, flags: &[&str]| {
        let options = "deploy: {wait: false, allowEmpty: true}";
        write_app(
            &test,
            &format!("fetch: [inline: {{paths: {{a.yaml: '{fetched}'}}}}], {options}"),
            "",
        );
        let call = test.belay(&["deploy", "-y", "--json", "--app-file=app.yaml"]);
        call.args(flags).run()
    };
    assert_eq!(
        deploy(&config_map("a"), &[]).succeeds().json()["outcome"],
        "applied"
    );
    let waited = deploy(&config_map("b"), &["--wait=true"]);
    assert_eq!(waited.succeeds().json()["outcome"], "succeeded");
    deploy("", &["--dangerous-allow-empty-list-of-resources=false"]).fails();
    assert!(test.exists("configmap/b"));
    deploy("", &[]).succeeds();
    assert!(!test.exists("configmap/b"));
}

#[test]
fn a_checkout_gives_what_its_commit_would_or_an_error() {
    let test = Test::offline();
    test.write("work/base/a.yaml", config_map("base"));
    test.write("work/prod/own/b.yaml", config_map("own"));
    std::os::unix::fs::symlink("../base", test.path("work/prod/base")).unwrap();
    test.commit("work");
    let render = || {
        let repository = "git@example.invalid:shop.git";
        let (source, mapping) = (format!("{repository}//prod"), format!("{repository}=work"));
        test.belay(&["render", "--json", "-f", &source, "--repo", &mapping])
            .run()
    };
    let git = |args: &[&str]| test.git("work", args).run().succeeds();
    assert_eq!(names(render()), ["base", "own"]);
    git(&["update-index", "--skip-worktree", "prod/own/b.yaml"]);
    test.write("work/prod/own/b.yaml", config_map("private"));
    assert_eq!(names(render()), ["base", "own"]);
    std::fs::remove_file(test.path("work/prod/own/b.yaml")).unwrap();
    render().fails().stderr_has("sparse checkout");
}
