use std::time::Duration;

use serde_json::json;

use crate::support::{Desk, app, ask, opens, refuses};

/// The identity of a plugin named `test`.
const IDENTITY: &str = "AGE-PLUGIN-TEST-10Q32NLXM";
/// Speaks age's protocol, and has the file key in the clear in its stanza.
const PLUGIN: &str = r#"
while read -r line && [ "$line" != "-> done" ]; do
  case $line in "-> wrap-file-key" | "-> recipient-stanza 0 test") read -r key ;; esac
done
read -r _
case $1 in *recipient*) echo "-> recipient-stanza 0 test" ;; *) echo "-> file-key 0" ;; esac
echo "$key"; read -r _; read -r _; printf -- '-> done\n\n'
"#;

#[test]
fn an_age_plugin_runs_only_for_the_users_own_identity() {
    let desk = Desk::new();
    desk.program(
        "age-plugin-test",
        &format!("echo >>{}{PLUGIN}", desk.path("runs")),
    );
    let key = desk.seal("age", "sops encrypt --age age1test10qdmzv9q");
    let identities = format!("# A token.\nAGE-PLUGIN-ABSENT-1QQ\n{IDENTITY}\n");
    refuses(
        &app(&[("keys", &identities)]),
        &key,
        &["keys: ", "the user's own keys"],
    );
    refuses(
        &desk.user(&[], &[("keys", &identities)]),
        &key,
        &["SOPS_AGE_KEY_FILE"],
    );

    desk.write(".config/sops/age/keys.txt", &identities);
    let user = desk.user(&[("XDG_CONFIG_HOME", &desk.path(".config"))], &[]);
    assert_eq!(opens(&user, &key), opens(&user, &key));
    assert_eq!(
        desk.run("wc -l <runs"),
        "2",
        "once to seal, and once to open"
    );
    desk.run("rm bin/age-plugin-test");
    refuses(
        &desk.user(&[("SOPS_AGE_KEY", IDENTITY)], &[]),
        &key,
        &["$SOPS_AGE_KEY: `age` failed", "test"],
    );
}

#[test]
fn more_identities_are_fetched_only_for_a_recipient_that_needs_them() {
    let desk = Desk::new();
    desk.write(".ssh/id_rsa", "usual");
    desk.program("print", r#"echo "$1 for $SOPS_AGE_RECIPIENT""#);
    let variables = [
        (
            "SOPS_AGE_SSH_PRIVATE_KEY_FILE",
            &*desk.write("key", "named"),
        ),
        ("SOPS_AGE_KEY_CMD", "print 'an identity'"),
        ("SOPS_AGE_SSH_PRIVATE_KEY_CMD", "print ssh"),
    ];
    let user = desk.user(&variables, &[]);
    assert!(user.identities().is_empty());
    let found = |keyring, recipient: &str| {
        let key = json!({"kind": "age", "fields": {"recipient": recipient}});
        let files = ask(keyring, "sops.identities", &key).identities;
        Vec::from_iter(files.iter().map(|it| it.1.trim())).join(", ")
    };
    assert_eq!(found(&user, "age1a"), "an identity for age1a");
    assert_eq!(
        found(&user, "ssh-rsa A"),
        "named, usual, an identity for ssh-rsa A, ssh for ssh-rsa A"
    );
    let app = app(&variables);
    assert_eq!(found(&app, "ssh-rsa A"), "");
}

/// `age` asks on a terminal, so a script stands in for it.
#[test]
fn what_has_a_passphrase_is_left_to_age() {
    let desk = Desk::new();
    desk.run("mkdir .ssh; ssh-keygen -q -t ed25519 -a 1 -N secret -f .ssh/id_ed25519; ssh-keygen -q -t ed25519 -N '' -f other");
    let [key, other] = [".ssh/id_ed25519", "other"]
        .map(|it| desk.seal("age", &format!("sops encrypt --age \"$(cat {it}.pub)\"")));
    desk.program(
        "age",
        "if grep -q 'OPENSSH PRIVATE'; then printf %032d 1; else echo unsealed; fi",
    );
    opens(&desk.user(&[], &[]), &key);
    refuses(&desk.user(&[], &[]), &other, &[]);

    let sealed = desk.write("keys.age", "age-encryption.org/v1\n");
    let user = desk.user(&[("SOPS_AGE_KEY_FILE", &sealed)], &[]);
    assert!(
        ask(&user, "sops.identities", &key)
            .identities
            .contains(&(sealed, "unsealed\n".into()))
    );
}

#[test]
fn a_program_that_hangs_is_ended() {
    let desk = Desk::new();
    let user = desk.user(&[("SOPS_AGE_KEY_CMD", "sleep 600")], &[]);
    let key = json!({"kind": "age", "fields": {}}).to_string();
    let answer = user
        .call("sops.identities", &key, Duration::from_millis(100))
        .unwrap();
    assert!(answer.problems[0].starts_with("$SOPS_AGE_KEY_CMD: `sleep` did not end in time"));
}

#[test]
fn a_key_in_the_wrong_place_is_explained_and_not_quoted() {
    let (age, ssh) = ("AGE-SECRET-KEY-1HUNTER2", "-----BEGIN KEY-----\nHUNTER2");
    let key = json!({"kind": "age", "fields": {"recipient": "ssh-ed25519 AA"}});
    for (variable, value, want) in [
        ("SOPS_AGE_KEY_FILE", age, "put that in $SOPS_AGE_KEY"),
        ("SOPS_AGE_SSH_PRIVATE_KEY_FILE", ssh, "takes a path"),
        ("SOPS_AGE_KEY_CMD", age, "takes a command"),
        (
            "SOPS_AGE_KEY",
            "# created: today AGE-SECRET-KEY-1HUNTER2",
            "holds no key",
        ),
        ("SOPS_AGE_KEY", "", "holds no key"),
    ] {
        let desk = Desk::new();
        let user = desk.user(&[(variable, value)], &[]);
        let said = ask(&user, "sops.identities", &key).problems.join("; ");
        assert!(said.contains(variable) && said.contains(want), "{said}");
        assert!(!said.contains("HUNTER2"), "{said}");
    }
}
