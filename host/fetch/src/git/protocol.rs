//! The little of git's first wire protocol, which every server speaks, that one fetch needs. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use crate::ErrorKind::{NotFound, Unavailable};
use crate::Failure;

const FLUSH: &str = "0000";
const NOT_GIT: &str = "the server does not speak git's smart protocol";
const USEFUL: [&str; 5] = [
    "multi_ack_detailed",
    "side-band-64k",
    "ofs-delta",
    "shallow",
    "no-progress",
];

/// The first packet and what follows it; none if it is cut short or is no packet. A flush is empty.
fn packet(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_at_checked(FLUSH.len())?;
    let length = usize::from_str_radix(str::from_utf8(length).ok()?, 16).ok()?;
    rest.split_at_checked(length.saturating_sub(FLUSH.len()))
}

fn framed(line: &str) -> String {
    format!("{:04x}{line}\n", FLUSH.len() + line.len() + 1)
}

fn complaint(message: &[u8]) -> Failure {
    format!(
        "the server says: {}",
        String::from_utf8_lossy(message).trim()
    )
    .into()
}

/// Finds the flush that ends a section, in bytes that arrive bit by bit.
#[derive(Default)]
pub struct Section {
    read: usize,
}

impl Section {
    pub fn has_ended(&mut self, so_far: &[u8]) -> bool {
        while let Some((content, rest)) = so_far.get(self.read..).and_then(packet) {
            self.read = so_far.len() - rest.len();
            if content.is_empty() {
                return true;
            }
        }
        false
    }
}

#[derive(Default)]
pub struct Advertisement {
    /// Object IDs by the full names of refs.
    refs: BTreeMap<String, String>,
    abilities: BTreeSet<String>,
}

pub struct Wish {
    pub request: Vec<u8>,
    /// The ID, or the start of the ID, of the commit or tag to look for in the answer.
    pub commit: String,
}

impl Advertisement {
    pub fn parse(mut bytes: &[u8]) -> Result<Self, Failure> {
        let mut advertisement = Self::default();
        while !bytes.is_empty() {
            let (content, rest) = packet(bytes).ok_or(NOT_GIT)?;
            if let Some(message) = content.strip_prefix(b"ERR ") {
                return Err(complaint(message));
            }
            let line = String::from_utf8_lossy(content);
            let (line, abilities) = line.split_once('\0').unwrap_or((&line, ""));
            let abilities = abilities.split_whitespace().map(Into::into);
            advertisement.abilities.extend(abilities);
            if let Some((id, name)) = line.trim_end().split_once(' ')
                && is_hex(id)
            {
                advertisement.refs.insert(name.into(), id.into());
            }
            bytes = rest;
        }
        if advertisement.abilities.contains("object-format=sha256") {
            return Err("repositories with SHA-256 object names are not supported".into());
        }
        Ok(advertisement)
    }

    /// What a branch or tag points to, and the commit that this stands for.
    pub fn find(&self, reference: &str) -> Option<(&str, &str)> {
        let (name, id) = ["", "refs/", "refs/tags/", "refs/heads/"]
            .iter()
            .find_map(|prefix| self.refs.get_key_value(&format!("{prefix}{reference}")))?;
        Some((id, self.refs.get(&format!("{name}^{{}}")).unwrap_or(id)))
    }

    pub fn tags(&self) -> Vec<&str> {
        let tags = self
            .tips()
            .filter_map(|(name, _)| name.strip_prefix("refs/tags/"));
        tags.collect()
    }

    fn tips(&self) -> impl Iterator<Item = (&String, &String)> {
        self.refs.iter().filter(|(name, _)| !name.ends_with("^{}"))
    }

    /// Asks for one commit without its history, where the server allows that.
    pub fn wish(&self, reference: &str) -> Result<Wish, Failure> {
        let commit = match self.find(reference) {
            // No ref may pass for the commit that it is named after.
            _ if reference.len() == 40 && is_hex(reference) => reference.to_lowercase(),
            Some((id, _)) => id.into(),
            None if is_commit(reference) => reference.to_lowercase(),
            None => return Err(NotFound.because(format!("it has no branch or tag `{reference}`"))),
        };
        let is_on_offer = self.tips().any(|(_, id)| *id == commit)
            || (commit.len() == 40 && self.abilities.contains("allow-reachable-sha1-in-want"));
        let wanted: BTreeSet<_> = if is_on_offer {
            [&commit].into()
        } else {
            let tips = (self.tips()).filter(|(name, _)| {
                name.starts_with("refs/heads/") || name.starts_with("refs/tags/")
            });
            tips.map(|(_, id)| id).collect()
        };
        let mut abilities: String = USEFUL
            .iter()
            .filter(|ability| self.abilities.contains(**ability))
            .map(|ability| format!(" {ability}"))
            .collect();
        let mut request: String = wanted
            .iter()
            .map(|id| framed(&format!("want {id}{}", std::mem::take(&mut abilities))))
            .collect();
        if request.is_empty() {
            return Err(NotFound.because("the repository is empty"));
        }
        if is_on_offer && self.abilities.contains("shallow") {
            request += &framed("deepen 1");
        }
        Ok(Wish {
            request: format!("{request}{FLUSH}{}", framed("done")).into(),
            commit,
        })
    }
}

/// Whether `text` could be a commit's ID, or the start of one.
pub fn is_commit(text: &str) -> bool {
    is_hex(text) && (7..=40).contains(&text.len())
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The pack that the server's answer holds, bare or in packets of its first band.
pub fn pack_in(mut answer: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut pack = Vec::new();
    while !answer.is_empty() {
        if answer.starts_with(b"PACK") {
            return Ok(answer.into());
        }
        let (content, rest) = packet(answer)
            .ok_or_else(|| Unavailable.because("the server's answer is cut short"))?;
        match content {
            [1, data @ ..] => pack.extend_from_slice(data),
            [3, message @ ..] | [b'E', b'R', b'R', b' ', message @ ..] => {
                return Err(complaint(message));
            }
            _ => {}
        }
        answer = rest;
    }
    Ok(pack)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(abilities: &str, reference: &str) -> String {
        let [main, tag] = ["a", "b"].map(|digit| digit.repeat(40));
        let lines = [
            format!("{main} HEAD\0{abilities}"),
            format!("{main} refs/heads/v1"),
            format!("{tag} refs/tags/v1"),
            format!("{main} refs/tags/v1^{{}}"),
        ];
        let advertised = lines.map(|line| framed(&line)).concat() + FLUSH;
        let wish =
            Advertisement::parse(advertised.as_bytes()).and_then(|refs| refs.wish(reference));
        let text = wish.map_or_else(
            |error| error.message,
            |wish| String::from_utf8(wish.request).unwrap(),
        );
        ["a", "b", "c"].iter().fold(text, |text, digit| {
            text.replace(&digit.repeat(40), &digit.to_uppercase())
        })
    }

    #[test]
    fn asks_for_as_little_as_the_server_allows() {
        let commit = "c".repeat(40);
        let cases = [
            (
                "a tag before a branch",
                "shallow",
                "v1",
                "003awant B shallow\n000ddeepen 1\n0000",
            ),
            (
                "a server without depth",
                "thin-pack",
                "HEAD",
                "0032want A\n0000",
            ),
            (
                "a commit on offer",
                "allow-reachable-sha1-in-want",
                &commit,
                "0032want C\n0000",
            ),
            (
                "a commit to search for",
                "",
                &commit,
                "0032want A\n0032want B\n0000",
            ),
            ("no such name", "", "main", "it has no branch or tag `main`"),
            (
                "another hash",
                "object-format=sha256",
                "v1",
                "repositories with SHA-256",
            ),
        ];
        for (name, abilities, reference, want) in cases {
            let got = request(abilities, reference);
            assert!(got.starts_with(want), "{name}: {got}");
        }
    }

    #[test]
    fn finds_the_pack_or_the_complaint() {
        assert_eq!(pack_in(b"0008NAK\nPACK1").unwrap(), b"PACK1");
        assert_eq!(
            pack_in(b"0007\x01PA0006\x02.0007\x01CK0000").unwrap(),
            b"PACK"
        );
        assert_eq!(
            pack_in(b"000aERR no").unwrap_err().message,
            "the server says: no"
        );
        assert!(
            pack_in(b"0009\x01PA")
                .unwrap_err()
                .message
                .contains("cut short")
        );
        assert_eq!(
            Advertisement::parse(b"<html>").err().unwrap().message,
            NOT_GIT
        );
    }
}
