//! PGP keys. One that is given as a file is used here, and the user's keyring is left to `gpg`.

mod message;
mod secret_key;

use belay_fetch::openpgp::{Framed, dearmored, packets};
use pgp::types::Tag;

use crate::attempt::Attempt;
use crate::holder::read;
use crate::{Files, MasterKey, Opened};
use message::Message;
use secret_key::SecretKey;

/// Whether a file is what `gpg` exports, with or without armor.
pub fn is_key(bytes: &[u8], text: &str) -> bool {
    let is_binary = matches!(bytes.first(), Some(0x94..=0x96 | 0x98..=0x9a | 0xc5 | 0xc6));
    is_binary || text.contains("-----BEGIN PGP ")
}

pub fn open(attempt: &Attempt, key: &MasterKey) -> Opened {
    let (holder, sealed) = (attempt.holder, key.field("enc"));
    if !holder.is_user {
        return with_files(&holder.pgp, sealed);
    }
    // GnuPG before 2.1 kept its keys there, and `sops` still looks.
    let home = holder
        .path("GNUPGHOME")
        .or_else(|| holder.at_home(".gnupg"));
    let old = home.and_then(|it| read(&it.join("secring.gpg")).ok());
    if let Some(Ok(opened)) = old.map(|it| with_files(&vec![(String::new(), it)], sealed)) {
        return Ok(opened);
    }
    let gpg = holder.get("SOPS_GPG_EXEC").unwrap_or("gpg");
    let opened = attempt.run(
        &[gpg, "--batch", "--quiet", "--decrypt"],
        &[],
        sealed.as_bytes(),
    );
    opened.map_err(|problem| {
        format!("{problem}; import the secret key into GnuPG, or pass it with --secret-input")
    })
}

/// The file is binary, or any number of armored blocks.
fn secret_packets(bytes: &[u8]) -> Option<Vec<Framed>> {
    let binary = dearmored(&belay_manifest::decode("", bytes).unwrap_or_default(), "")?;
    let mut all = packets(if binary.is_empty() { bytes } else { &binary })?;
    all.retain(|it| matches!(it.tag, Tag::SecretKey | Tag::SecretSubkey));
    Some(all)
}

fn with_files(files: &Files, sealed: &str) -> Opened {
    let message = Message::parse(sealed)?;
    let mut problems = Vec::new();
    for (name, bytes) in files {
        let Some(packets) = secret_packets(bytes) else {
            problems.push(format!("`{name}` is damaged"));
            continue;
        };
        if packets.is_empty() {
            problems.push(format!("`{name}` has no secret key"));
        }
        if packets.iter().any(|it| it.packet.is_none()) {
            problems.push(format!(
                "a key in `{name}` is damaged, has more than 8192 bits, or has a version or curve that is not supported"
            ));
        }
        for key in packets
            .iter()
            .filter_map(|it| SecretKey::of(it.packet.as_ref()?))
        {
            match message.open(&key) {
                Some(Ok(opened)) => return Ok(opened),
                Some(Err(problem)) => problems.push(format!("with `{name}`, {problem}")),
                None => {}
            }
        }
    }
    if problems.is_empty() {
        problems.push("none of the given keys is that one".into());
    }
    Err(format!(
        "{}; the `sops` step needs the output of `gpg --export-secret-keys --armor`, without a passphrase",
        problems.join("; ")
    ))
}
