//! Checks signatures that git has made with ssh-keygen and gpg.

use pgp::composed::{DetachedSignature, KeyType, SecretKeyParamsBuilder, SubkeyParamsBuilder};
use pgp::crypto::hash::HashAlgorithm::Sha512;
use pgp::types::{KeyVersion, Password};
use rand::SeedableRng;
use rand::rngs::StdRng;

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
        for kind in rsa1024 dsa2048 rsa2048 ed25519 nistp256 nistp384 nistp521; do gpg --quick-gen-key "a <$kind@a.test>" $(echo $kind | sed /nist/s,$,/ecdsa,) sign; sign $kind; done
        gpg --quick-gen-key 'a <subkey@a.test>' ed25519 cert; gpg --quick-add-key $(id subkey) ed25519 sign; sign subkey
        git tag -u $(id ed25519) -m release v1 main
        with() { echo "$3" >~/.gnupg/gpg.conf; git checkout -qb $1; git commit -q -S$(id $2) --allow-empty -m $1; rm ~/.gnupg/gpg.conf; }
        with sha1 rsa2048 'digest-algo SHA1'; with md5 rsa2048 'digest-algo MD5'; with critical ed25519 'sig-notation !a@a.test=b'
        sed s/^:-/-/ ~/.gnupg/openpgp-revocs.d/$(id ed25519).rev | cat ../ed25519 - >../appended
        gpg --quick-gen-key 'a <flags@a.test>' ed25519 sign; sign flags
        printf 'change-usage\nS\nQ\nsave\n' | gpg --command-fd 0 --edit-key $(id flags); gpg -a --export $(id flags) >../flags
        gpg --faked-system-time 20200101T000000! --quick-gen-key 'a <expired@a.test>' ed25519 sign never; sign expired
        gpg --faked-system-time 20200102T000000! --quick-set-expire $(id expired) 1d; gpg -a --export $(id expired) >../expired
        sed s/^:-/-/ ~/.gnupg/openpgp-revocs.d/$(id subkey).rev | gpg --import; gpg -a --export $(id subkey) >../revoked"#);
    forge(&world, "rsa2048");
    let server = world.serve("", &[]);
    let kinds = [
        "rsa2048", "ed25519", "nistp256", "nistp384", "nistp521", "subkey",
    ];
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
        ("sha1", all.clone(), "uses SHA-1"),
        ("md5", all.clone(), "unsupported algorithm"),
        ("critical", all.clone(), "does not match its signature"),
        (
            "rsa1024",
            world.read("rsa1024"),
            "no valid signature of its owner",
        ),
        (
            "dsa2048",
            world.read("dsa2048"),
            "no valid signature of its owner",
        ),
        ("flags", world.read("flags"), "is not for signing"),
        ("ed25519", world.read("appended"), "which is revoked"),
        ("ed25519", all[..200].into(), "a PGP key is damaged"),
        ("subkey", all + &world.read("revoked"), "which is revoked"),
    ] {
        assert_has(&fetch(&mut world, &server, reference, &keys).await, want);
    }
}

#[tokio::test]
async fn a_subkey_of_version_6_counts_if_it_has_signed_its_primary_key() {
    let (mut world, mut rng, none) = (World::new(), StdRng::seed_from_u64(1), Password::empty());
    let mut subkey = SubkeyParamsBuilder::default();
    subkey
        .version(KeyVersion::V6)
        .key_type(KeyType::Ed448)
        .can_sign(true);
    let mut primary = SecretKeyParamsBuilder::default();
    primary
        .version(KeyVersion::V6)
        .key_type(KeyType::Ed25519)
        .subkey(subkey.build().unwrap());
    let secret = primary.build().unwrap().generate(&mut rng).unwrap();
    world.sh("commit repo a one; cd repo; git tag -am release v1; git cat-file tag v1 >../tag");
    let (signer, tag) = (&secret.secret_subkeys[0].key, world.read("tag"));
    let signature =
        DetachedSignature::sign_binary_data(&mut rng, signer, &none, Sha512, tag.as_bytes());
    let signature = signature.unwrap().to_armored_string(None.into()).unwrap();
    world.sh(&format!(
        "cd repo; git tag -f v1 $(printf %s '{tag}{signature}' | git hash-object -t tag -w --stdin)"
    ));
    let (server, mut public) = (world.serve("", &[]), secret.to_public_key());
    let keys = public.to_armored_string(None.into()).unwrap();
    assert_eq!(fetch(&mut world, &server, "v1", &keys).await, "a=one");

    let (primary, subkey) = (&secret.primary_key, &mut public.public_subkeys[0]);
    let flags = subkey.signatures[0].key_flags();
    let one_sided = (subkey.key).sign(&mut rng, primary, primary.public_key(), &none, flags, None);
    subkey.signatures = vec![one_sided.unwrap()];
    let keys = public.to_armored_string(None.into()).unwrap();
    assert_has(
        &fetch(&mut world, &server, "v1", &keys).await,
        "back signature",
    );
}
