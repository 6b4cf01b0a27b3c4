//! Submodules and LFS files.

use belay_fetch::{AddressPolicy, Freshness, Remote, RemoteKind, Tree};
use serde::Deserialize;

use crate::support::*;

/// Adds a submodule to `repository` at the commit that `from` is at, and commits.
pub fn link(world: &World, repository: &str, path: &str, url: &str, from: &str) {
    world.sh(&format!(
        "id=$(git -C {from} rev-parse HEAD); cd {repository}; mkdir -p {path}
         git config -f .gitmodules submodule.{path}.path {path}
         git config -f .gitmodules submodule.{path}.url {url}
         git add .gitmodules; git update-index --add --cacheinfo 160000,$id,{path}; git commit -qm link"
    ));
}

#[tokio::test]
async fn submodules_come_at_their_commits_and_logins_stay_on_their_server() {
    let world = World::new();
    world.sh("commit other/far a far; commit near lib/a near; commit repo app/a own");
    world.write("logins", "robot:pw");
    let (server, other) = (world.serve("", &[]), world.serve("other", &[]));
    link(&world, "near", "lib/far", &other.url("far"), "other/far");
    link(&world, "repo", "app/near", "../near", "near");
    link(&world, "repo", "by-ssh", "git@127.0.0.1:near", "near");
    world.sh("commit near lib/a later");
    let url = server.url("repo");
    let in_url = url.replace("//", "//robot:pw@");
    for (url, credentials) in [(&url, robot(&url, "pw")), (&in_url, nobody())] {
        for (directory, want) in [
            ("app", "a=own near/lib/a=near near/lib/far/a=far"),
            ("app/near/lib", "a=near far/a=far"),
            ("by-ssh/lib/far", "a=far"),
        ] {
            assert_eq!(
                world.fetch(&at(url, "", directory), &credentials).await,
                want
            );
        }
    }
    assert_eq!(other.traffic().logins, ["-"]);
}

#[tokio::test]
async fn a_submodule_that_cannot_be_had_is_never_just_missing() {
    let mut world = World::new();
    world.sh("commit repo a own");
    let server = world.serve("", &[]);
    let url = server.url("repo");
    link(&world, "repo", "lib", "http://127.0.0.2:1/lib", "repo");
    let mut guarded = nobody();
    let policy = AddressPolicy::deserialize(serde_json::json!({"allow": ["127.0.0.1"]}));
    guarded.network.policy = Some(policy.unwrap());
    let why = "the submodule `lib` from http://127.0.0.2:1/lib: the address policy denies";
    assert_has(&world.fetch(&at(&url, "", ""), &guarded).await, why);

    world.options.replaced.push("lib".into());
    let files = world.files(&at(&url, "", ""), &guarded).await.unwrap();
    assert_has(
        &files.check_whole().unwrap_err().message,
        "`lib` is a git submodule",
    );

    // A templater may need none of it.
    let remote = Remote {
        kind: RemoteKind::Git,
        url,
        version: None,
        digest: None,
    };
    let (fetcher, mut tree) = (world.fetcher(&guarded), Tree::default());
    let (root, _) = tree.mount(&fetcher.fetch(&remote, Freshness::Current).await.unwrap());
    assert_eq!(tree.read(&format!("{root}/a"), 100).unwrap(), b"own\n");
    assert_has(
        &tree
            .read(&format!("{root}/lib/a"), 100)
            .unwrap_err()
            .to_string(),
        why,
    );
}

/// The pointers are git-lfs's own, and the server is a stand-in that links to another.
#[tokio::test]
async fn an_lfs_link_gets_no_login_and_its_file_is_checked() {
    let world = World::new();
    world.sh("mkdir -p repo other/lfs
        for name in good forged lost long; do
          echo $name >file; git lfs pointer --file file >repo/$name
          test $name != forged || echo FORGED >file
          test $name != long || echo longer >file
          test $name = lost || cp file other/lfs/$(sed -n s/oid.sha256://p repo/$name)
        done; commit repo a one");
    let (server, other) = (world.serve("", &[]), world.serve("other", &[]));
    world.write("logins", "robot:pw");
    world.write("lfs-server", other.url("").trim_end_matches('/'));
    let source = at(&server.url("repo"), "", "");
    let read = async |credentials| {
        let mut tree = Tree::default();
        let root = tree.mount_files("a", &world.files(&source, &credentials).await.unwrap());
        ["good", "forged", "lost", "long"].map(|name| {
            match tree.read(&format!("{root}/{name}"), 100) {
                Ok(bytes) => String::from_utf8(bytes).unwrap(),
                Err(error) => error.to_string(),
            }
        })
    };
    let [good, forged, lost, long] = read(robot(&source.url, "pw")).await;
    assert_eq!(good, "good\n");
    assert_has(&long, "more than the 5 bytes that its pointer states");
    assert_has(&forged, "has the digest");
    assert_has(&lost, &format!(":{}: the server answered 404", other.port));
    assert_eq!(other.traffic().logins, ["-"]);

    world.write("lfs-server", "http://127.0.0.2:1");
    let mut guarded = robot(&source.url, "pw");
    let policy = AddressPolicy::deserialize(serde_json::json!({"allow": ["127.0.0.1"]}));
    guarded.network.policy = Some(policy.unwrap());
    let [kept, denied, ..] = read(guarded).await;
    assert_eq!(kept, "good\n");
    assert_has(&denied, "the address policy denies 127.0.0.2");
}

#[tokio::test]
async fn a_submodule_that_git_does_not_update_is_not_fetched() {
    let world = World::new();
    world.sh("commit lib a lib; commit repo a own; git config -f repo/.gitmodules submodule.lib.update none");
    link(&world, "repo", "lib", "../lib", "lib");
    let server = world.serve("", &[]);
    let url = server.url("repo");
    assert_eq!(world.fetch(&at(&url, "", ""), &nobody()).await, "a=own");
    assert_has(
        &world.fetch(&at(&url, "", "lib"), &nobody()).await,
        "`update = none`",
    );
    assert!(
        server
            .traffic()
            .paths
            .iter()
            .all(|it| it.starts_with("/repo"))
    );
}
