//! What a fetch costs, from servers that can do more or less.

use std::time::Instant;

use belay_fetch::Listings;

use crate::support::*;

const BALLAST: usize = 200_000;

/// Three commits, each with another large file, and their IDs.
fn monorepo(world: &World) -> Vec<String> {
    let commits = world.sh(&format!(
        "mkdir -p repo/large repo/apps/web/same; seq 20000 >repo/apps/web/same/long
         for text in one two three; do
           head -c {BALLAST} /dev/urandom >repo/large/file; commit repo apps/web/a $text
         done"
    ));
    commits.lines().map(Into::into).collect()
}

#[tokio::test]
async fn a_directory_at_any_commit_costs_itself_and_the_next_commit_its_difference() {
    let world = World::new();
    let (commits, server) = (monorepo(&world), world.serve("", &[]));
    world.sh("cd repo; git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true");
    for url in [server.url("repo"), server.url("v0/repo")] {
        let fetch = async |commit: &str| {
            let files = world.fetch(&at(&url, commit, "apps/web"), &nobody()).await;
            (
                files.split(' ').next().unwrap().to_owned(),
                server.traffic(),
            )
        };
        let (files, first) = fetch(&commits[0]).await;
        assert_eq!(files, "a=one");
        assert!(first.requests == 5 && first.bytes < 60_000, "{first:?}");
        let (files, next) = fetch(&commits[1]).await;
        assert_eq!(files, "a=two");
        assert!(next.requests == 6 && next.bytes < 2500, "{next:?}");
        let (files, again) = fetch(&commits[0]).await;
        assert_eq!((&*files, again.requests), ("a=one", 0));

        let (files, short) = fetch(&commits[2][..8]).await;
        assert_eq!(files, "a=three");
        assert!(short.bytes < 5000, "{short:?}");
        let (error, wrong) = fetch(&"1".repeat(40)).await;
        assert_eq!(error, "cannot");
        assert!(wrong.bytes < 5000, "{wrong:?}");
    }
}

#[tokio::test]
async fn servers_that_can_do_less_send_no_more_than_they_must() {
    let world = World::new();
    let (commits, server) = (monorepo(&world), world.serve("", &[]));
    world.sh("cp -r repo blobs; cd blobs; git config uploadpack.allowFilter true; git config uploadpackfilter.tree.allow false");
    for (repository, most) in [
        ("blobs", 60_000),
        ("repo", BALLAST + 60_000),
        ("v0/repo", BALLAST + 60_000),
    ] {
        let url = server.url(repository);
        let files = world.fetch(&at(&url, &commits[1], "apps"), &nobody()).await;
        assert_has(&files, "web/a=two");
        let first = server.traffic();
        assert!(first.bytes < most, "{repository}: {first:?}");
    }
    // The next commit changes a large file elsewhere a little, and moves in a file that was not kept.
    world.sh("cd repo; git checkout -q -b next HEAD^; echo more >>large/file; echo 0 >>apps/web/same/long; commit . apps/web/a four
              git checkout -q -b moved; git mv large/file apps/.file; commit . apps/web/a five");
    for url in [server.url("repo"), server.url("v0/repo")] {
        let files = world.fetch(&at(&url, "next", "apps"), &nobody()).await;
        assert_has(&files, "web/a=four");
        assert_has(&files, "20000\n0");
        let next = server.traffic();
        assert!(next.bytes < 4000, "{url}: {next:?}");
        let files = world.files(&at(&url, "moved", "apps"), &nobody()).await;
        assert_eq!(files.unwrap().get(".file").unwrap().len(), BALLAST + 5);
        server.traffic();
    }
}

#[tokio::test]
async fn a_poll_is_one_request_for_all_who_have_the_same_login() {
    let world = World::new();
    world.sh("commit repo a one; git -C repo tag -am release v1; git -C repo update-ref refs/pull/1/head HEAD; mkdir gitlab; ln -s ../repo gitlab/repo.git");
    world.write("logins", "robot:one\nrobot:two");
    let (server, listings) = (world.serve("", &[]), Listings::default());
    for url in ["repo", "v0/repo", "gitlab/repo"].map(|it| server.url(it)) {
        let poll = async |password, reference, since| {
            let fetcher = world.fetcher(&robot(&url, password));
            let fetcher = fetcher.sharing(listings.clone(), since);
            let pin = fetcher.pin(&at(&url, reference, "")).await;
            pin.map_or_else(|it| it.to_string(), |it| it.revision())
        };
        poll("one", "main", Instant::now()).await;
        let (commit, now) = (world.sh("commit repo a $(date +%N)"), Instant::now());
        server.traffic();
        let polls = tokio::join!(
            poll("one", "main", now),
            poll("one", "", now),
            poll("one", "origin/v1", now)
        );
        assert_eq!(polls.0, format!("main@sha1:{commit}"));
        assert_eq!(polls.1, format!("HEAD@sha1:{commit}"));
        assert_has(&polls.2, "v1@sha1:");
        assert_eq!(server.traffic().requests, 1, "{url}");

        assert_has(&poll("wrong", "main", now).await, "401");
        assert_has(&poll("one", "pull/1/head", now).await, "pull/1/head@sha1:");
        assert_has(&poll("one", "gone", now).await, "no branch or tag `gone`");
    }
}

#[tokio::test]
async fn what_was_kept_is_not_served_to_other_credentials() {
    let world = World::new();
    let (commit, server) = (world.sh("commit repo a one"), world.serve("", &[]));
    world.write("logins", "robot:right");
    let source = at(&server.url("repo"), &commit, "");
    assert_eq!(
        world.fetch(&source, &robot(&source.url, "right")).await,
        "a=one"
    );
    for others in [nobody(), robot(&source.url, "wrong")] {
        assert_has(&world.fetch(&source, &others).await, "401");
    }
}

#[tokio::test]
async fn an_error_names_the_source_and_has_advice() {
    let world = World::new();
    world.sh("commit repo a one; git init -q empty");
    let server = world.serve("", &[]);
    for (repository, reference, directory, want) in [
        ("empty", "", "", "it is empty"),
        ("v0/empty", "", "", "it is empty"),
        (
            "repo",
            "origin/b",
            "",
            "no branch or tag `b`; `git ls-remote`",
        ),
        ("repo", &"1".repeat(40), "", "1111"),
        (
            "repo",
            "abcdef12",
            "",
            "no branch, tag or commit `abcdef12`",
        ),
        ("repo", "", "a", "no directory `a`; name a directory"),
        ("none", "", "", "404"),
    ] {
        let source = at(&server.url(repository), reference, directory);
        let error = world.files(&source, &nobody()).await.unwrap_err();
        let text = format!("{error}; {}", error.hint().unwrap());
        assert_has(&text, &format!("cannot fetch {}: ", source.url));
        assert_has(&text, want);
        assert!(!error.is_transient(), "{text}");
    }
}
