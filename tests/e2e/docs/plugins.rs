//! One author goes through several pages, so that each plugin is built once.

use super::Page;
use crate::support::Test;
use crate::support::toolchain::with_toolchain;

#[test]
fn writing_and_shipping_a_plugin() {
    let test = Test::offline();
    let registry = test.registry();
    let in_project = |call| {
        with_toolchain(call)
            .current_dir(test.path("database"))
            .env("REGISTRY", &registry.host)
            .env("COSIGN_PASSWORD", "")
    };

    let page = Page::open(&test, "docs/plugins/tutorial.md").preparing(with_toolchain);
    page.run("plugin new").stdout_has("4 passed, 0 failed");
    let page = page.preparing(in_project);
    let failing = page.shell(&page.take("rm fixtures")).fails();
    page.shows("FAILED", &failing);
    page.run("src/lib.rs").stdout_has("3 passed, 0 failed");
    page.shows("KIND", &page.run("orders.yaml"));
    page.run("cosign sign");
    page.run("plugin install").stdout_has("the disk is full");
    page.run("plugin remove").stdout_has("the disk is full");

    let acme = registry.reference("acme");
    let push = format!("belay plugin push database.wasm {acme}/database:0.2.0");
    let pinned = page.shell(&push).succeeds().stdout;
    // Without the two flags, cosign would call Sigstore's public services.
    let sign = "cosign sign --use-signing-config=false --tlog-upload=false";
    let page = Page::open(&test, "docs/plugins/shipping.md")
        .with("ghcr.io/acme/database@sha256:...", pinned.trim())
        .with("ghcr.io/acme", acme)
        .with("cosign sign", sign)
        .preparing(in_project);
    page.run("cosign sign");
    page.run("plugin push").stdout_has("signature verified");

    let page = Page::open(&test, "docs/plugins/writing.md").preparing(in_project);
    page.save("export_rule!", "database/src/lib.rs");
    let case = "object: {apiVersion: acme.example/v1, kind: Backup}\nexpect: {state: progressing}";
    test.write("database/fixtures/database.yaml", case);
    let tested = page.shell("belay plugin test").succeeds();
    tested.stdout_has("1 passed, 0 failed");
}

#[test]
fn writing_a_reader() {
    let test = Test::offline();
    let page = Page::open(&test, "docs/plugins/readers.md").preparing(with_toolchain);
    page.run("plugin new").stdout_has("2 passed, 0 failed");
    let page = page.preparing(|call| with_toolchain(call).current_dir(test.path("lister")));
    page.shows("DEPENDS ON", &page.run("stack list"));

    // Neither it nor its answer reaches beyond the entry's directory.
    let list = |apps: &str| {
        test.write("lister/fixtures/shop/apps.txt", apps);
        page.shell("belay stack list -f fixtures/shop --plugin-dir .")
            .fails()
    };
    list("").stderr_has("has no apps");
    list("web cache").stderr_has("apps.txt:1: web depends on `cache`");
    std::os::unix::fs::symlink("../../src", test.path("lister/fixtures/shop/up")).unwrap();
    list("up").stderr_has("=read-above");
    test.write("lister/fixtures/shop/apps.txt", "web db\ndb\n");

    page.save("export_reader!", "lister/src/lib.rs");
    page.save("expect:", "lister/fixtures/stack.yaml");
    let tested = page.shell("belay plugin test").succeeds();
    tested.stdout_has("1 passed, 0 failed");
}
