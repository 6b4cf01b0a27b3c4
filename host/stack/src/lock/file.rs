//! The lock file's format, and what it says of one source. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use belay_fetch::{Floating, Pinned, SourceKind};
use belay_manifest::{Reader, to_yaml};
use serde::{Deserialize, Serialize};
use serde_json::json;

const FORMAT: u64 = 1;
const HEADER: &str = "# Written by `belay stack lock`. Commit it.\n";
/// In place of an app, for what the reader fetches.
pub const READER: &str = "(reader)";

/// Who fetches a source. Each has a pin of its own, so that one can be updated without the rest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    pub environment: String,
    pub app: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LockFile(pub BTreeMap<Floating, BTreeMap<User, Pinned>>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    kind: SourceKind,
    url: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    wanted: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    version: String,
    digest: String,
    /// Apps, by environment.
    used_by: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "format")]
    _format: u64,
    sources: Vec<Entry>,
}

impl LockFile {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let documents = Reader::new(false).values(name, text)?;
        let [document] = &documents[..] else {
            anyhow::bail!(
                "{name}: a lock file has one document; restore it, or delete it and run `belay stack lock`"
            );
        };
        let format = document["format"].as_u64();
        let format = format.with_context(|| {
            format!("{name}: it has no `format`, so it is no lock file of Belay's")
        })?;
        ensure!(
            format == FORMAT,
            "{name}: it has the format {format}, and this Belay knows only {FORMAT}; upgrade Belay"
        );
        let written: Written =
            serde_path_to_error::deserialize(document).context(name.to_owned())?;
        let mut file = Self::default();
        for (place, entry) in written.sources.into_iter().enumerate() {
            file.add(entry)
                .with_context(|| format!("{name}: sources[{place}]"))?;
        }
        Ok(file)
    }

    fn add(&mut self, entry: Entry) -> Result<()> {
        let Entry {
            kind,
            url,
            wanted,
            version,
            digest,
            used_by,
        } = entry;
        let (start, lengths) = match kind {
            SourceKind::Git => ("sha1:", 4..=40),
            _ => ("sha256:", 64..=64),
        };
        let is_hex = |it: &str| it.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        ensure!(
            (digest.strip_prefix(start))
                .is_some_and(|it| lengths.contains(&it.len()) && is_hex(it)),
            "its digest must be `{start}` and {} hexadecimal digits",
            lengths.end()
        );
        let pinned = Pinned { version, digest };
        let users = self.0.entry(Floating { kind, url, wanted }).or_default();
        for (environment, apps) in used_by {
            for app in apps {
                let environment = environment.clone();
                let other = users.insert(
                    User {
                        environment,
                        app: app.clone(),
                    },
                    pinned.clone(),
                );
                ensure!(
                    other.is_none_or(|it| it == pinned),
                    "it pins the source of {app} a second time, as a merge may leave it; remove one of the two"
                );
            }
        }
        Ok(())
    }

    pub fn text(&self) -> String {
        let mut sources = Vec::new();
        for (source, users) in &self.0 {
            let mut by_pin = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
            for (User { environment, app }, pinned) in users {
                let apps = by_pin.entry(pinned).or_default().entry(environment.clone());
                apps.or_default().insert(app.clone());
            }
            sources.extend(by_pin.into_iter().map(|(pinned, used_by)| Entry {
                kind: source.kind,
                url: source.url.clone(),
                wanted: source.wanted.clone(),
                version: pinned.version.clone(),
                digest: pinned.digest.clone(),
                used_by,
            }));
        }
        HEADER.to_owned() + &to_yaml(&json!({"format": FORMAT, "sources": sources}))
    }

    /// A new or renamed app takes the pin that the others agree on: its environment's, or else all.
    /// The error completes the file's name.
    pub fn find(&self, source: &Floating, user: &User) -> Result<&Pinned, String> {
        let Some(users) = self.0.get(source) else {
            let is_its = |it: &(&Floating, &BTreeMap<User, Pinned>)| {
                it.0.url == source.url && it.1.contains_key(user)
            };
            return Err(match self.0.iter().find(is_its) {
                Some((other, _)) => format!(
                    "pins it for {}, but now {} is wanted",
                    spelt(other),
                    spelt(source)
                ),
                None => format!("has no pin for {} of it", spelt(source)),
            });
        };
        if let Some(own) = users.get(user) {
            return Ok(own);
        }
        let near = users
            .iter()
            .filter(|it| it.0.environment == user.environment);
        let mut pins = BTreeSet::from_iter(near.map(|it| it.1));
        if pins.is_empty() {
            pins.extend(users.values());
        }
        (pins.first().copied().filter(|_| pins.len() == 1))
            .ok_or_else(|| format!("has no pin for {} of it that is this app's", spelt(source)))
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Floating, &User) -> bool) {
        for (source, users) in &mut self.0 {
            users.retain(|user, _| is_kept(source, user));
        }
        self.0.retain(|_, users| !users.is_empty());
    }

    pub fn pins(&self) -> impl Iterator<Item = (&Floating, &User, &Pinned)> {
        (self.0.iter()).flat_map(|(source, users)| users.iter().map(move |it| (source, it.0, it.1)))
    }

    pub fn get(&self, source: &Floating, user: &User) -> Option<&Pinned> {
        self.0.get(source)?.get(user)
    }

    pub fn insert(&mut self, source: &Floating, user: &User, pinned: Pinned) {
        (self.0.entry(source.clone()).or_default()).insert(user.clone(), pinned);
    }
}

fn spelt(source: &Floating) -> String {
    match (source.wanted.as_str(), source.kind) {
        ("", SourceKind::File) => "the content".into(),
        ("", _) => "the default version".into(),
        (wanted, _) => format!("`{wanted}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(entries: &[(&str, char, &str)]) -> Result<LockFile> {
        let entry = |(version, digit, users): &(&str, char, &str)| {
            let digest = digit.to_string().repeat(64);
            format!(
                "- {{kind: chart, url: u, wanted: '1.0', version: '{version}', digest: 'sha256:{digest}', usedBy: {users}}}\n"
            )
        };
        let entries = String::from_iter(entries.iter().map(entry));
        LockFile::parse("l", &format!("format: 1\r\nsources:\r\n{entries}"))
    }

    #[test]
    fn an_app_gets_its_own_pin_or_one_that_is_beyond_doubt() {
        let file = file(&[
            ("1.0.1", 'a', "{dev: [db], prod: [db, web]}"),
            ("1.0.2", 'b', "{dev: [web]}"),
        ]);
        let file = file.unwrap();
        assert_eq!(LockFile::parse("l", &file.text()).unwrap(), file);
        for (name, environment, app, wanted, want) in [
            ("its own", "dev", "web", "1.0", "1.0.2"),
            ("its environment's", "prod", "new", "1.0", "1.0.1"),
            ("one of two", "dev", "new", "1.0", "that is this app's"),
            (
                "a new environment",
                "test",
                "db",
                "1.0",
                "that is this app's",
            ),
            ("another range", "dev", "db", "^2", "but now `^2` is wanted"),
            ("a new source", "dev", "new", "^2", "no pin for `^2` of it"),
        ] {
            let (kind, url, wanted) = (SourceKind::Chart, "u".into(), wanted.into());
            let (environment, app) = (environment.into(), app.into());
            let found = file.find(&Floating { kind, url, wanted }, &User { environment, app });
            let got = found.map_or_else(|it| it, |it| it.version.clone());
            assert!(got.ends_with(want), "{name}: {got}");
        }
    }

    #[test]
    fn a_damaged_file_is_refused() {
        let twice = [("1.0.1", 'a', "{dev: [db]}"), ("1.0.2", 'b', "{dev: [db]}")];
        for (outcome, want) in [
            (LockFile::parse("l", ""), "one document"),
            (LockFile::parse("l", "a: 1"), "no `format`"),
            (LockFile::parse("l", "format: 2\nnew: 1"), "upgrade Belay"),
            (LockFile::parse("l", "format: 1"), "missing field `sources`"),
            (file(&[("1", 'x', "{}")]), "sources[0]: its digest"),
            (file(&twice), "sources[1]: it pins the source of db"),
        ] {
            let got = format!("{:#}", outcome.unwrap_err());
            assert!(got.starts_with("l") && got.contains(want), "{got}");
        }
    }
}
