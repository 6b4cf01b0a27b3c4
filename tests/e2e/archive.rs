//! The release archive, unpacked as a stranger would, far from the checkout.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use crate::docs::links;
use crate::support::toolchain::with_toolchain;
use crate::support::{Test, binary, repository};

/// `./dev test` has made one already, as all tests run its binary.
static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    let package = || {
        let t = Test::offline();
        let package = with_toolchain(t.call(repository("release/package")));
        let package = package.arg("--fast").arg(binary());
        let package = package.arg(binary().with_file_name("package"));
        package.run().succeeds().stdout.trim().into()
    };
    env::var_os("BELAY_TEST_ARCHIVE").map_or_else(package, PathBuf::from)
});

/// What the archive was made from.
pub fn installation() -> PathBuf {
    ARCHIVE.with_file_name("belay")
}

/// Unpacks the members that match, or else all, and returns the prefix.
fn unpack(t: &Test, members: &[&str]) -> PathBuf {
    let prefix = t.home().join(".local");
    fs::create_dir(&prefix).unwrap();
    let unpack = t.call("tar").args(["--strip-components=1", "-xf"]);
    let unpack = unpack.arg(&*ARCHIVE).arg("-C").arg(&prefix);
    unpack.args(members).run().succeeds();
    prefix
}

#[test]
fn the_archive_deploys_a_chart_as_a_kubectl_plugin_without_compiling() {
    let t = Test::new();
    let prefix = unpack(&t, &[]);
    for file in [
        "share/man/man1/belay.1",
        "share/man/man1/belay-deploy.1",
        "share/bash-completion/completions/belay",
        "share/zsh/site-functions/_belay",
        "share/fish/vendor_completions.d/belay.fish",
    ] {
        let text = fs::read_to_string(prefix.join(file)).expect(file);
        assert!(text.contains("deploy"), "{file}");
    }

    t.write(
        "web/Chart.yaml",
        "{apiVersion: v2, name: web, version: 1.0.0}",
    );
    t.write(
        "web/templates/settings.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name | lower }}-settings\n",
    );
    let path = format!("{}/bin:{}", prefix.display(), env::var("PATH").unwrap());
    let kubectl = |args: &[&str]| t.call("kubectl").env("PATH", &path).args(args).run();
    kubectl(&["belay", "deploy", "-a", "shop", "-f", "web", "-y"]).succeeds();
    kubectl(&["get", "configmap/shop-settings"]).succeeds();
    let compiled = fs::read_dir(t.home().join(".cache/belay/compiled"));
    assert_eq!(compiled.into_iter().flatten().count(), 0);

    let help = kubectl(&["belay", "deploy", "--help"]).succeeds();
    assert!(help.stdout.contains("Usage: kubectl belay deploy"));
}

#[test]
fn its_docs_link_to_no_file_that_it_lacks() {
    let t = Test::offline();
    let docs = unpack(&t, &["belay/share/doc"]).join("share/doc/belay");
    for file in ["CHANGELOG.md", "wit/v1/plugin.wit", "examples/shop"] {
        assert!(docs.join(file).exists(), "{file}");
    }
    assert_eq!(links::broken(&docs), [""; 0]);
}

#[test]
fn it_has_the_notices_of_what_the_host_and_the_plugins_link() {
    let t = Test::offline();
    let notices = unpack(&t, &["belay/share/doc"]).join("share/doc/belay/third-party");
    assert!(notices.join("rust-standard-library.html").exists());
    let text = fs::read_to_string(notices.join("crates.txt")).unwrap();
    let rule = format!("\n{}\n", "=".repeat(100));
    let parts = Vec::from_iter(text.split(&rule).skip(1));
    let texts_of = |name: &str| -> String {
        let is_it = |line: &str| line.split(' ').next() == Some(name);
        let sections = parts.chunks(2).filter(|it| it[0].lines().any(is_it));
        sections.map(|it| it[1]).collect()
    };
    for (why, name, words) in [
        ("the host's", "tokio", "Tokio Contributors"),
        ("a plugin's", "bcrypt", "Permission is hereby granted"),
        ("below the crate's top", "ring", "fiat-crypto"),
        ("published without the file", "russh", "Apache License"),
    ] {
        assert!(texts_of(name).contains(words), "{name}: {why}");
    }
    for unlinked in ["proptest", "belay", "belay-sdk"] {
        assert_eq!(texts_of(unlinked), "", "{unlinked}");
    }
}
