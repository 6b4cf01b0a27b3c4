//! The pages on stacks. The guide runs on the example that it walks through.

use super::{Page, copy_examples};
use crate::support::Test;
use crate::support::manifests::{deployment, yaml};

#[test]
fn the_lock_file_of_the_reference_can_be_read() {
    let test = Test::offline();
    let page = Page::open(&test, "docs/reference/stack-sources.md");
    let page = page.with("charts.example.com", "127.0.0.1:1");
    page.save("format: 1", "belay.lock");
    let stack = "{apps: {db: {chart: db, repo: 'https://127.0.0.1:1', version: ^2}}}";
    test.write("stack.yaml", stack);
    let render = test.belay_alone(&["stack", "render", "--offline"]).run();
    render.fails().stderr_has("stack lock").stderr_has("^2");
}

#[test]
#[cfg_attr(no_node, ignore = "needs a node")]
fn deploying_many_apps() {
    let test = Test::new();
    copy_examples(&test);
    let values = "{image: 'local/busybox:1', greeting: Hello}";
    test.write("examples/stack/values.yaml", values);
    let page = Page::open(&test, "docs/guides/stacks.md")
        .with("-n demo", format!("-n {}", test.namespace))
        .with("prod.example.com", "127.0.0.1")
        .preparing(|call| call.current_dir(test.path("examples/stack")));

    let written = page.take("name: shop") + &page.take("environments:");
    test.write("examples/stack/written.yaml", written);
    let prod = page.shell("belay stack render -f written.yaml -e prod");
    prod.succeeds().stdout_has("replicas: 3");

    page.run("stack list").stdout_has("index.html: Hello");
    page.run("stack diff");
    assert_eq!(test.get("deployment/web")["status"]["availableReplicas"], 1);
    page.run("stack status").stdout_has("succeeded");
    page.run("--prune");
    assert!(!test.exists("deployment/web") && test.exists("deployment/api"));
    page.run("stack delete");
    assert!(!test.exists("statefulset/db"));
}

#[test]
fn a_diff_on_a_pull_request() {
    let test = Test::offline();
    let write = |name: &str, replicas: u32| {
        let object = deployment(name, replicas, "sleep 1000");
        test.write(&format!("{name}/app.yaml"), yaml(&[object]));
    };
    for name in ["web", "api", "db"] {
        write(name, 2);
    }
    let apps = "{web: {from: web}, api: {from: api}, db: {from: db}}";
    test.write(
        "stack.yaml",
        format!("defaults: {{namespace: shop}}\napps: {apps}"),
    );
    let commit = test.commit(".");
    let remote = ["update-ref", "refs/remotes/origin/main", &commit];
    test.git(".", &remote).run().succeeds();
    write("web", 3);

    let page = Page::open(&test, "docs/guides/pull-requests.md").with("3f1c9a07d2", &commit[..10]);
    let shown = page.run("belay stack diff");
    page.shows("Base:", &shown);
    page.excuse("pull_request", "it runs on GitHub");
}
