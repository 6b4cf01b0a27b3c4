//! The little of git's wire protocol, in its versions 0 and 2, that fetching needs. No I/O.

use std::collections::BTreeSet;

use gix_hash::ObjectId;

use super::refs::Refs;
use crate::ErrorKind::{NotFound, Setting, Unavailable};
use crate::Failure;

pub const FLUSH: &str = "0000";
const DELIMITER: &str = "0001";
/// Azure DevOps answers no client that lacks the first.
const USEFUL: [&str; 4] = [
    "multi_ack_detailed",
    "side-band-64k",
    "ofs-delta",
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

fn all_framed(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| framed(&line)).collect()
}

fn complaint(message: &[u8]) -> Failure {
    let message = String::from_utf8_lossy(message);
    NotFound.because(format!("the server says: {:.500}", message.trim()))
}

fn not_git() -> Failure {
    Setting
        .because("the server does not speak git's smart protocol")
        .advising(
            "use the URL that `git clone` takes; a sign-in page means that the login is wrong",
        )
}

fn cut_short() -> Failure {
    Unavailable.because("the server's answer is cut short")
}

/// Calls `read` with each line. A list that stops early must not pass for a shorter one.
fn lines(mut bytes: &[u8], mut read: impl FnMut(&str)) -> Result<(), Failure> {
    packet(bytes).ok_or_else(not_git)?;
    // A server without the smart protocol lists refs that start like a packet.
    if bytes.get(40) == Some(&b'\t') {
        return Err(not_git());
    }
    loop {
        let (content, rest) = packet(bytes).ok_or_else(cut_short)?;
        match content.strip_prefix(b"ERR ") {
            Some(message) => return Err(complaint(message)),
            None if content.is_empty() && rest.is_empty() => return Ok(()),
            None => read(String::from_utf8_lossy(content).trim_end()),
        }
        bytes = rest;
    }
}

/// Finds the flush that ends a section, in bytes that arrive bit by bit.
#[derive(Default)]
pub struct Section {
    read: usize,
}

impl Section {
    pub fn has_ended(&mut self, so_far: &[u8]) -> bool {
        while let Some((_, rest)) = so_far.get(self.read..).and_then(packet) {
            let is_flush = so_far[self.read..].starts_with(FLUSH.as_bytes());
            self.read = so_far.len() - rest.len();
            if is_flush {
                return true;
            }
        }
        false
    }
}

/// What a server says first.
#[derive(Default)]
pub struct Greeting {
    pub is_v2: bool,
    abilities: BTreeSet<String>,
    /// In version 2 they have to be asked for.
    pub refs: Refs,
}

/// What to put in a pack. Whatever the server is not able to do is left out of the request.
#[derive(Default)]
pub struct Wish {
    pub objects: Vec<ObjectId>,
    /// How many commits to go back.
    pub depth: Option<u32>,
    pub filter: Option<&'static str>,
    /// A commit whose objects need not be sent, and may be the bases of deltas.
    pub known: Option<ObjectId>,
}

impl Greeting {
    pub fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        let mut greeting = Self::default();
        lines(bytes, |line| {
            let abilities = if greeting.is_v2 {
                line.strip_prefix("fetch=").unwrap_or(line)
            } else {
                let (line, abilities) = line.split_once('\0').unwrap_or((line, ""));
                greeting.is_v2 = line == "version 2";
                greeting.refs.add(line);
                abilities
            };
            (greeting.abilities).extend(abilities.split_whitespace().map(Into::into));
        })?;
        if greeting.can("object-format=sha256") {
            return Err(Setting
                .because("repositories with SHA-256 object names are not supported")
                .advising("use a repository with SHA-1 names, which are git's default"));
        }
        Ok(greeting)
    }

    fn can(&self, ability: &str) -> bool {
        self.abilities.contains(ability)
    }

    pub fn can_filter(&self) -> bool {
        self.can("filter")
    }

    /// Whether it claims to send objects that no ref points to.
    pub fn serves_by_id(&self) -> bool {
        self.is_v2 || self.can("allow-reachable-sha1-in-want") || self.can("allow-any-sha1-in-want")
    }

    pub fn request(&self, wish: &Wish) -> Vec<u8> {
        let depth = wish.depth.filter(|_| self.can("shallow"));
        let known = wish.known.filter(|_| depth.is_some());
        let filter = wish.filter.filter(|_| self.can_filter());
        let mut wants = Vec::from_iter(wish.objects.iter().map(|id| format!("want {id}")));
        let limits = [
            known.map(|id| format!("shallow {id}")),
            depth.map(|depth| format!("deepen {depth}")),
            filter.map(|filter| format!("filter {filter}")),
        ];
        let limits = all_framed(limits.into_iter().flatten());
        let end = all_framed(known.map(|id| format!("have {id}"))) + &framed("done");
        // Git leaves out the files of a known commit only from a thin pack.
        let thin = known.map(|_| "thin-pack");
        if self.is_v2 {
            let options = ["ofs-delta", "no-progress"].into_iter().chain(thin);
            let arguments = all_framed(options.map(Into::into).chain(wants));
            return command("fetch", &(arguments + &limits + &end));
        }
        let used = [thin, depth.map(|_| "shallow"), filter.map(|_| "filter")];
        if let Some(first) = wants.first_mut() {
            let abilities = USEFUL.into_iter().chain(used.into_iter().flatten());
            first.extend((abilities.filter(|it| self.can(it))).flat_map(|it| [" ", it]));
        }
        (all_framed(wants) + &limits + FLUSH + &end).into()
    }
}

fn command(name: &str, arguments: &str) -> Vec<u8> {
    let command = framed(&format!("command={name}"));
    format!("{command}{DELIMITER}{arguments}{FLUSH}").into()
}

/// Asks a server of version 2 for the refs that start with one of `prefixes`.
pub fn list_refs(prefixes: &[String]) -> Vec<u8> {
    let prefixes = prefixes.iter().map(|it| format!("ref-prefix {it}"));
    command("ls-refs", &(framed("peel") + &all_framed(prefixes)))
}

pub fn refs_in(answer: &[u8]) -> Result<Refs, Failure> {
    let mut refs = Refs::default();
    lines(answer, |line| refs.add(line))?;
    Ok(refs)
}

pub enum Reply {
    Pack(Vec<u8>),
    /// The server may yet send the same when it is asked in another way.
    Refusal(Failure),
}

impl Reply {
    /// Finds the pack, bare or in packets of the first band, and moves it to the front.
    pub fn parse(mut answer: Vec<u8>) -> Result<Self, Failure> {
        let (mut read, mut length, mut has_ended) = (0, 0, false);
        while read < answer.len() {
            if answer[read..].starts_with(b"PACK") {
                answer.drain(..read);
                return Ok(Self::Pack(answer));
            }
            let (content, rest) = packet(&answer[read..]).ok_or_else(cut_short)?;
            (read, has_ended) = (answer.len() - rest.len(), content.is_empty());
            match content {
                [1, data @ ..] => {
                    let count = data.len();
                    answer.copy_within(read - count..read, length);
                    length += count;
                }
                [3, message @ ..] | [b'E', b'R', b'R', b' ', message @ ..] => {
                    return Ok(Self::Refusal(complaint(message)));
                }
                _ => {}
            }
        }
        answer.truncate(length);
        match (length, has_ended) {
            (0, _) => Ok(Self::Refusal(NotFound.because("the server sent no pack"))),
            (_, true) => Ok(Self::Pack(answer)),
            (_, false) => Err(cut_short()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asks_only_for_what_the_server_can_do() {
        let [a, b] = ["a", "b"].map(|digit| digit.repeat(40));
        let wish = Wish {
            objects: vec![a.parse().unwrap()],
            depth: Some(1),
            filter: Some("tree:0"),
            known: b.parse().ok(),
        };
        let cases = [
            (
                "nothing",
                format!("{a} HEAD\0"),
                "0032want A\n00000009done\n",
            ),
            (
                "version 0",
                format!("{a} HEAD\0shallow filter other"),
                "0041want A shallow filter\n0035shallow B\n000ddeepen 1\n0012filter tree:0\n\
                 00000032have B\n0009done\n",
            ),
            (
                "version 2",
                "version 2\nfetch=filter".into(),
                "0012command=fetch\n0001000eofs-delta\n0010no-progress\n0032want A\n\
                 0012filter tree:0\n0009done\n0000",
            ),
            (
                "another hash",
                "version 2\nobject-format=sha256".into(),
                "repositories with SHA-256 object names are not supported",
            ),
        ];
        for (name, greeting, want) in cases {
            let greeting = all_framed(greeting.lines().map(Into::into)) + FLUSH;
            let got = match Greeting::parse(greeting.as_bytes()) {
                Ok(greeting) => String::from_utf8(greeting.request(&wish)).unwrap(),
                Err(failure) => failure.message,
            };
            assert_eq!(got.replace(&a, "A").replace(&b, "B"), want, "{name}");
        }
    }

    #[test]
    fn finds_the_pack_or_the_complaint() {
        for (answer, want) in [
            ("0008NAK\nPACK1", "PACK1"),
            ("00010007\x01PA0006\x02.0007\x01CK0000", "PACK"),
            ("000aERR no", "refused: the server says: no"),
            ("", "refused: the server sent no pack"),
            ("0009\x01PA", "the server's answer is cut short"),
            ("0007\x01PA", "the server's answer is cut short"),
        ] {
            let got = match Reply::parse(answer.into()) {
                Ok(Reply::Pack(pack)) => String::from_utf8(pack).unwrap(),
                Ok(Reply::Refusal(why)) => format!("refused: {why}"),
                Err(failure) => failure.message,
            };
            assert_eq!(got, want);
        }
        assert_eq!(Greeting::parse(b"<html>").err(), Some(not_git()));
        assert_eq!(refs_in(b"0008abc\n").err(), Some(cut_short()));
    }
}
