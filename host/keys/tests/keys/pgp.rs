use pgp::composed::{
    EncryptionCaps, KeyType, MessageBuilder, SecretKeyParamsBuilder, SubkeyParamsBuilder,
};
use pgp::crypto::aead::{AeadAlgorithm, ChunkSize};
use pgp::crypto::sym::SymmetricKeyAlgorithm::AES256;
use pgp::types::{CompressionAlgorithm, KeyVersion};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;

use crate::support::{Desk, app, ask, keyring, opens, refuses, with};

const GPG: &str = "gpg --batch --quiet --pinentry-mode loopback";

struct Gnupg(Desk);

impl Gnupg {
    fn new() -> Self {
        let desk = Desk::new();
        desk.write(".gnupg/gpg-agent.conf", "s2k-count 65536");
        desk.run("chmod 700 .gnupg");
        Self(desk)
    }

    /// A master key for a new subkey of that `algorithm`, and the export of the secret key.
    fn key(&self, algorithm: &str, passphrase: &str, flags: &str) -> (Value, String) {
        let gpg = format!("{GPG} --passphrase '{passphrase}' {flags}");
        let fingerprint = self.0.run(&format!(
            "{gpg} --yes --status-fd 1 --quick-generate-key someone ed25519 | awk '/KEY_CREATED/ {{print $4}}'"
        ));
        let export = self.0.run(&format!(
            "{gpg} --quick-add-key {fingerprint} {algorithm} encr; {gpg} --armor --export-secret-keys {fingerprint}"
        ));
        (
            self.0
                .seal("pgp", &format!("sops encrypt --pgp {fingerprint}")),
            export,
        )
    }
}

impl Drop for Gnupg {
    fn drop(&mut self) {
        self.0.run("gpgconf --kill all");
    }
}

#[test]
fn a_key_in_a_secret_opens_what_gpg_opens() {
    let gnupg = Gnupg::new();
    let mut all = String::new();
    for (algorithm, preferences) in [
        ("cv25519", "AES256 SHA512"),
        ("cv25519", "AES256 OCB ZLIB"),
        ("rsa2048", "AES256 SHA256 ZLIB"),
        ("nistp256", "AES SHA256 ZIP"),
        ("nistp384", "AES192 SHA256 Uncompressed"),
        ("nistp521", "AES OCB SHA256"),
        ("cv25519", "CAMELLIA256 SHA256"),
    ] {
        let (key, export) = gnupg.key(
            algorithm,
            "",
            &format!("--default-preference-list '{preferences}'"),
        );
        refuses(
            &app(&[("old.asc", &all)]),
            &key,
            &["PGP key", "none of the given keys"],
        );
        all += &format!("{export}\n");
        let by_gpg = opens(&gnupg.0.user(&[], &[]), &key);
        assert_eq!(
            opens(&app(&[("all.asc", &all)]), &key),
            by_gpg,
            "{algorithm} {preferences}"
        );
    }
}

#[test]
fn a_key_works_however_it_was_exported_or_saved() {
    let gnupg = Gnupg::new();
    let (key, export) = gnupg.key("cv25519", "", "");
    let (desk, want) = (&gnupg.0, opens(&gnupg.0.user(&[], &[]), &key));
    let on_windows = format!(
        "\u{feff}{}",
        export
            .replacen("\n", "\nComment: a\n", 1)
            .replace('\n', "\r\n")
    );
    let subkeys = desk.run(&format!("{GPG} --armor --export-secret-subkeys"));
    let pasted = export.replace("\n\n", "\n").replace('\n', "\n  ");
    for text in [on_windows, subkeys, pasted] {
        assert_eq!(opens(&app(&[("key", &text)]), &key), want);
    }
    let old_home = Desk::new();
    desk.run(&format!(
        "{GPG} --export-secret-keys >{}",
        old_home.path("secring.gpg")
    ));
    let variables = [
        ("GNUPGHOME", &*old_home.path("")),
        ("SOPS_GPG_EXEC", "no-gpg"),
    ];
    assert_eq!(opens(&old_home.user(&variables, &[]), &key), want);
    let binary = vec![(
        "key.gpg".into(),
        std::fs::read(old_home.path("secring.gpg")).unwrap(),
    )];
    assert_eq!(
        opens(
            &belay_keys::Keyring::new(binary, None::<fn() -> _>, Default::default()),
            &key
        ),
        want
    );

    let hidden = desk.run(&format!(
        "printf %032d 7 | {GPG} --armor --encrypt --hidden-recipient someone"
    ));
    let stranger = gnupg.key("cv25519", "", "").1;
    let both = app(&[("a", &stranger), ("b", &export)]);
    assert!(opens(&both, &with(&key, "enc", &hidden)).ends_with(b"07"));
}

#[test]
fn a_key_that_cannot_be_used_says_why() {
    let gnupg = Gnupg::new();
    let (key, locked) = gnupg.key("cv25519", "secret", "");
    let fingerprint = key["fields"]["fp"].as_str().unwrap();
    let public = gnupg.0.run("gpg --armor --export");
    for (text, want) in [
        (&*locked, "with `k.asc`, the key has a passphrase"),
        (&public, "`k.asc` has no secret key"),
        (&locked[..200], "`k.asc` is damaged"),
    ] {
        refuses(
            &app(&[("k.asc", text)]),
            &key,
            &[fingerprint, want, "--export-secret-keys"],
        );
    }
    let empty = Gnupg::new();
    refuses(
        &empty.0.user(&[], &[]),
        &key,
        &[fingerprint, "`gpg` failed", "import"],
    );
    refuses(
        &empty.0.user(&[("SOPS_GPG_EXEC", "no-gpg")], &[]),
        &key,
        &["`no-gpg` is not installed"],
    );
    let (key, export) = gnupg.key("brainpoolP256r1", "", "");
    refuses(
        &app(&[("k.asc", &export)]),
        &key,
        &["curve", "not supported"],
    );
    let (key, export) = gnupg.key("elg1024", "", "");
    refuses(&app(&[("k.asc", &export)]), &key, &["ElGamal"]);
}

#[test]
fn a_key_of_version_6_opens_a_message_unless_that_inflates_past_the_limit() {
    let (key, mut rng) = (
        Gnupg::new().key("cv25519", "", "").0,
        StdRng::seed_from_u64(1),
    );
    for kind in [KeyType::X25519, KeyType::X448] {
        let mut subkey = SubkeyParamsBuilder::default();
        subkey
            .version(KeyVersion::V6)
            .key_type(kind)
            .can_encrypt(EncryptionCaps::All);
        let mut primary = SecretKeyParamsBuilder::default();
        primary
            .version(KeyVersion::V6)
            .key_type(KeyType::Ed25519)
            .subkey(subkey.build().unwrap());
        let secret = primary.build().unwrap().generate(&mut rng).unwrap();
        let keys = app(&[("k", &secret.to_armored_string(None.into()).unwrap())]);
        let mut seal = |length| {
            let mut message = MessageBuilder::from_bytes("", vec![7u8; length]).seipd_v2(
                &mut rng,
                AES256,
                AeadAlgorithm::Ocb,
                ChunkSize::default(),
            );
            message.compression(CompressionAlgorithm::ZLIB);
            message
                .encrypt_to_key(&mut rng, secret.secret_subkeys[0].public_key())
                .unwrap();
            with(
                &key,
                "enc",
                &message.to_armored_string(&mut rng, None.into()).unwrap(),
            )
        };
        assert_eq!(opens(&keys, &seal(32)), [7; 32]);
        refuses(&keys, &seal(1 << 16), &["compressed"]);
    }
}

#[test]
fn a_changed_message_gives_its_key_or_none() {
    let gnupg = Gnupg::new();
    for preferences in ["AES256 ZLIB", "AES256 OCB"] {
        let (key, export) = gnupg.key(
            "cv25519",
            "",
            &format!("--default-preference-list '{preferences}'"),
        );
        let keys = keyring(&[("k", &export)], None, Default::default());
        let (want, sealed) = (opens(&keys, &key), key["fields"]["enc"].as_str().unwrap());
        for at in (0..sealed.len()).step_by(7) {
            for changed in [
                format!("{}/{}", &sealed[..at], &sealed[at + 1..]),
                sealed[..at].into(),
            ] {
                let answer = ask(&keys, "sops.open", &with(&key, "enc", &changed));
                assert!(answer.key == want || answer.key.is_empty() && !answer.problems.is_empty());
            }
        }
    }
}
