//! Checks signatures that git has made with ssh-keygen and gpg.

use crate::support::*;

async fn fetch(world: &mut World, server: &Server, reference: &str, keys: &str) -> String {
    world.options.signers = Some(keys.into());
    let source = at(&server.url("repo"), reference, "");
    world.fetch(&source, &nobody()).await
}

/// Makes the branch `forged`: `branch` with another message and the same signature.
fn forge(world: &World, branch: &str) {
    world.sh(&format!(
        "cd repo; git branch forged $({{ git cat-file commit {branch}; echo more; }} | git hash-object -t commit -w --stdin)"
    ));
}

#[tokio::test]
async fn a_commit_or_its_tag_must_be_signed_by_a_trusted_ssh_key() {
    let mut world = World::new();
    world.sh(
        "for key in good other; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        commit repo a one; cd repo; git config gpg.format ssh; git config user.signingKey ~/good
        git tag -sm release v1; git tag v2 v1; git branch unsigned
        git commit -qS --allow-empty -m signed",
    );
    forge(&world, "main");
    let (server, good) = (world.serve("", &[]), world.read("good.pub"));
    let listed = format!(
        "\u{feff}# ours\r\nme@a.test namespaces=\"git\" {}\r\n",
        good.trim()
    );
    for (reference, keys, want) in [
        ("main", &*good, "a=one"),
        ("main", &listed, "a=one"),
        ("v1", &good, "a=one"),
        ("v2", &good, "is not signed"),
        ("unsigned", &good, "is not signed"),
        ("forged", &good, "does not match its signature"),
        ("main", &world.read("other.pub"), "which is not trusted"),
        ("main", "", "there is no public key"),
    ] {
        assert_has(&fetch(&mut world, &server, reference, keys).await, want);
    }
}

#[tokio::test]
async fn or_by_a_pgp_key_that_is_neither_revoked_nor_expired() {
    let mut world = World::new();
    world.sh(r#"trap 'gpgconf --kill all' EXIT; commit repo a one; cd repo
        gpg() { command gpg --batch --passphrase '' "$@"; }
        id() { gpg -k --with-colons "<$1@a.test>" | awk -F: '/^fpr/ {print $10; exit}'; }
        sign() { git checkout -qb $1; git commit -q -S$(id $1) --allow-empty -m $1; gpg -a --export $(id $1) >../$1; }
        for kind in rsa2048 ed25519 nistp256 nistp384; do gpg --quick-gen-key "a <$kind@a.test>" $(echo $kind | sed /nist/s,$,/ecdsa,) sign; sign $kind; done
        gpg --quick-gen-key 'a <subkey@a.test>' ed25519 cert; gpg --quick-add-key $(id subkey) ed25519 sign; sign subkey
        git tag -u $(id ed25519) -m release v1 main
        gpg --faked-system-time 20200101T000000! --quick-gen-key 'a <expired@a.test>' ed25519 sign never; sign expired
        gpg --faked-system-time 20200102T000000! --quick-set-expire $(id expired) 1d; gpg -a --export $(id expired) >../expired
        sed s/^:-/-/ ~/.gnupg/openpgp-revocs.d/$(id subkey).rev | gpg --import; gpg -a --export $(id subkey) >../revoked"#);
    forge(&world, "rsa2048");
    let server = world.serve("", &[]);
    let kinds = ["rsa2048", "ed25519", "nistp256", "nistp384", "subkey"];
    let all = kinds
        .map(|it| world.read(it))
        .concat()
        .replace('\n', "\r\n");
    for reference in kinds.into_iter().chain(["v1"]) {
        assert_eq!(
            fetch(&mut world, &server, reference, &all).await,
            "a=one",
            "{reference}"
        );
    }
    for (reference, keys, want) in [
        ("forged", all.clone(), "does not match its signature"),
        ("expired", all.clone(), "which is not trusted"),
        ("expired", world.read("expired"), "which has expired"),
        ("subkey", all + &world.read("revoked"), "which is revoked"),
    ] {
        assert_has(&fetch(&mut world, &server, reference, &keys).await, want);
    }
}
