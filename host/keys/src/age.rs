//! The age identities that are fetched only when the others do not fit, and those that need `age`.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::attempt::Attempt;
use crate::holder::{Holder, read_named};
use crate::{Answer, MasterKey, Opened};

/// Whether a file of identities is itself encrypted, as with a passphrase.
pub fn is_sealed(file: &[u8]) -> bool {
    file.starts_with(b"age-encryption") || file.starts_with(b"-----BEGIN AGE")
}

pub fn add_identities(attempt: &Attempt, key: &MasterKey, answer: &mut Answer) {
    answer.problems.extend(attempt.holder.problems.clone());
    for (name, file) in more_files(attempt, key.field("recipient")) {
        match file {
            Ok(bytes) => (answer.identities).push((name, String::from_utf8_lossy(&bytes).into())),
            Err(problem) => answer.problems.push(problem),
        }
    }
}

fn more_files(attempt: &Attempt, recipient: &str) -> Vec<(String, Opened)> {
    let (holder, is_ssh) = (attempt.holder, recipient.starts_with("ssh-"));
    let mut files = if is_ssh { ssh_keys(holder) } else { Vec::new() };
    let mut once = |name: &str, detail: &str, work: &dyn Fn() -> Opened| {
        let memo = format!("{} {name} {detail}", holder.is_user);
        let file = (attempt.keyring.recent).outcome(&memo, || holder.kept.success(&memo, work));
        files.push((name.into(), file.map_err(|it| format!("{name}: {it}"))));
    };
    for (name, sealed) in holder.age.iter().filter(|it| is_sealed(&it.1)) {
        once(name, "", &|| {
            attempt.run(&["age", "--decrypt"], &[], sealed)
        });
    }
    let variables = ["SOPS_AGE_KEY_CMD", "SOPS_AGE_SSH_PRIVATE_KEY_CMD"];
    for variable in &variables[..1 + usize::from(is_ssh)] {
        if let Some(command) = holder.get(variable) {
            once(&format!("${variable}"), recipient, &|| {
                attempt.may_dial()?;
                let words = shlex::split(command).ok_or("a quote is not closed")?;
                let words = Vec::from_iter(words.iter().map(String::as_str));
                if words
                    .first()
                    .is_some_and(|it| it.starts_with("AGE-") || it.starts_with("-----"))
                {
                    return Err("it takes a command, but seems to hold a key".into());
                }
                attempt.run(&words, &[("SOPS_AGE_RECIPIENT", recipient)], &[])
            });
        }
    }
    files
}

fn ssh_keys(holder: &Holder) -> Vec<(String, Opened)> {
    let usual = [".ssh/id_ed25519", ".ssh/id_rsa"].map(|it| holder.at_home(it));
    let usual = usual.into_iter().flatten().filter(|it| it.exists());
    let variable = "SOPS_AGE_SSH_PRIVATE_KEY_FILE";
    let named = holder.path(variable).into_iter();
    let file = |path: std::path::PathBuf| {
        let name = path.display().to_string();
        (
            name.clone(),
            holder.kept.success(&name, || read_named(variable, &path)),
        )
    };
    named.chain(usual).map(file).collect()
}

/// Leaves to `age` what the plugin cannot use: an age plugin's identity, and an SSH key with a
/// passphrase. The error is empty if there is neither.
pub fn open(attempt: &Attempt, key: &MasterKey) -> Opened {
    let recipient = key.field("recipient");
    let more = more_files(attempt, recipient).into_iter();
    let more = more.filter_map(|(name, file)| Some((name, file.ok()?)));
    let mut problems = Vec::new();
    for (name, bytes) in attempt.holder.age.iter().cloned().chain(more) {
        let text = belay_manifest::decode(&name, &bytes).unwrap_or_default();
        let lines = text.lines().filter(|it| !it.trim_start().starts_with('#'));
        let of_plugins =
            (lines.flat_map(str::split_whitespace)).filter(|it| it.starts_with("AGE-PLUGIN-"));
        for identity in of_plugins.chain(is_ssh_key_of(&text, recipient).then_some(&*text)) {
            match by_age(attempt, identity, key.field("enc")) {
                Ok(opened) => return Ok(opened),
                Err(problem) => problems.push(format!("{name}: {problem}")),
            }
        }
    }
    problems.dedup();
    Err(problems.join("; "))
}

/// OpenSSH's format has the public key in the clear.
fn is_ssh_key_of(pem: &str, recipient: &str) -> bool {
    let body = String::from_iter(pem.lines().filter(|it| !it.starts_with('-')));
    let public = recipient.split(' ').nth(1).unwrap_or_default();
    match [&body, public].map(|it| BASE64_STANDARD.decode(it).unwrap_or_default()) {
        [_, public] if public.is_empty() => false,
        [whole, public] => whole.windows(public.len()).any(|it| it == public),
    }
}

fn by_age(attempt: &Attempt, identity: &str, sealed: &str) -> Opened {
    if !attempt.holder.is_user {
        return Err("an age plugin or a passphrase needs a program, which is started only for the user's own keys, as in SOPS_AGE_KEY_FILE".into());
    }
    if identity.starts_with("AGE-PLUGIN-") {
        attempt.may_dial()?;
    }
    // The identity goes through a pipe, so only what is in the file anyway reaches the disk.
    let file = tempfile::NamedTempFile::new()
        .and_then(|mut it| it.write_all(sealed.as_bytes()).map(|()| it));
    let file = file.map_err(|it| format!("cannot write a temporary file: {it}"))?;
    let words = [
        "age",
        "--decrypt",
        "--identity",
        "-",
        &file.path().to_string_lossy(),
    ];
    attempt.run(&words, &[], format!("{identity}\n").as_bytes())
}
