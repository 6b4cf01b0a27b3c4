//! Links that leave the directory which is fetched.

use belay_fetch::{Source, Tree};

use crate::parts::link;
use crate::support::*;

#[tokio::test]
async fn a_link_is_followed_through_the_repository_and_nothing_else_is_fetched() {
    let world = World::new();
    world.sh(
        "commit lib x/a lib; ln -s ../../one lib/x/back; commit lib b other
        commit repo base/a base; commit repo one single; commit repo deep/er/a deep; cd repo
        git config uploadpack.allowFilter true; head -c 300000 /dev/urandom >large
        ln -s ../one base/more; ln -s deep/er short; mkdir prod; cd prod
        ln -s ../base base; ln -s ../short/a through; ln -s ../short/../er/a turn
        ln -s ../lib/x sub; ln -s ../missing dead; ln -s .. .up; cd ..; commit . prod/own own",
    );
    link(&world, "repo", "lib", "../lib", "lib");
    let server = world.serve("", &[]);
    let source = at(&server.url("repo"), "", "prod");
    let want =
        "base/a=base base/more=single own=own sub/a=lib sub/back=single through=deep turn=deep";
    assert_eq!(world.fetch(&source, &nobody()).await, want);
    assert!(server.traffic().bytes < 100_000);
    world.sh("git -C repo config uploadpack.allowFilter false; echo new >repo/one; git -C repo commit -qm new one");
    assert_eq!(
        world.fetch(&source, &nobody()).await,
        want.replace("single", "new")
    );
}

#[tokio::test]
async fn a_link_that_may_hide_manifests_is_an_error_for_who_reads_them() {
    let world = World::new();
    let cases = [
        ("../missing", true),
        ("missing", true),
        (".", true),
        ("../../out", false),
        ("/out", false),
        ("..", false),
        ("../gone/x", false),
    ];
    for (n, (target, _)) in cases.iter().enumerate() {
        world.sh(&format!(
            "mkdir -p repo/{n}; ln -s {target} repo/{n}/link; commit repo {n}/a.yaml a"
        ));
    }
    link(&world, "repo", "gone", "../gone", "repo");
    let server = world.serve("", &[]);
    for (n, (target, is_harmless)) in cases.into_iter().enumerate() {
        let files = world
            .files(&at(&server.url("repo"), "", &n.to_string()), &nobody())
            .await;
        let (source, mut tree) = (
            Source::of_files("repo".into(), files.unwrap()),
            Tree::default(),
        );
        let (root, _) = tree.mount(&source);
        assert_eq!(tree.manifests(&root).is_ok(), is_harmless, "{target}");
        assert_eq!(source.read(&mut 100).is_ok(), is_harmless, "{target}");
    }
}
