//! Finds and reads what a kustomization names, under Kustomize's load restrictions.
//!
//! A file must be in or below the kustomization that names it. A base may be
//! anywhere that the host serves, except that a remote base stays in its repository.

use std::collections::HashMap;
use std::rc::Rc;

use belay_sdk::Value;
use belay_sdk::template::{EntryKind, ErrorKind, Host, HostError, Remote};

use crate::provenance::Origin;
use crate::remote::{GitBase, is_http};
use crate::setting::Setting;
use crate::source::Source;
use crate::{MARKERS, Result};

#[derive(Clone)]
pub struct Directory {
    /// In the host's tree.
    pub path: String,
    /// As the user would call it.
    pub name: String,
    pub origin: Origin,
    /// The root of the repository, if this is in a remote one.
    checkout: Option<String>,
}

impl Directory {
    pub fn new(path: &str, name: &str) -> Self {
        Self {
            path: normal(path),
            name: name.into(),
            origin: Origin::default(),
            checkout: None,
        }
    }

    pub fn contains(&self, path: &str) -> bool {
        is_within(path, &self.path)
    }
}

/// What an entry of `resources` or `components` names.
pub enum Found {
    File(Rc<Source>),
    Directory(Directory),
}

pub struct Files<'a> {
    host: &'a mut dyn Host,
    is_root_only: bool,
    /// Paths by kind, URL and ref. With one path for each source, a cycle can be seen.
    fetched: HashMap<(&'static str, String, Option<String>), String>,
}

impl<'a> Files<'a> {
    pub fn new(host: &'a mut dyn Host, is_root_only: bool) -> Self {
        Self {
            host,
            is_root_only,
            fetched: HashMap::new(),
        }
    }

    /// The directory's kustomization file, and what it is called there.
    pub fn kustomization(
        &mut self,
        directory: &Directory,
    ) -> Result<(Rc<Source>, &'static str), String> {
        let mut found = Vec::new();
        for marker in MARKERS {
            match self.host.read(&join(&directory.path, marker)) {
                Ok(bytes) => found.push((decode(join(&directory.name, marker), bytes)?, marker)),
                Err(error) if error.kind == ErrorKind::NotFound => {}
                Err(error) => return Err(error.message),
            }
        }
        // Where letter case does not count, one file may answer to two names.
        found.dedup_by(|a, b| a.0.text() == b.0.text());
        let name = &directory.name;
        match (found.pop(), found.pop()) {
            (Some(only), None) => Ok(only),
            (Some((_, one)), Some((_, other))) => {
                Err(format!("`{name}` has both {other} and {one}"))
            }
            (None, _) => Err(format!("`{name}` has no kustomization.yaml")),
        }
    }

    /// The text of the file that `entry` names.
    pub fn source(&mut self, from: &Directory, entry: Setting) -> Result<Rc<Source>> {
        (self.text(from, entry.required()?)).map_err(|problem| entry.error(problem))
    }

    pub fn text(&mut self, from: &Directory, entry: &str) -> Result<Rc<Source>, String> {
        let name = match is_http(entry) {
            true => entry.into(),
            false => join(&from.name, entry),
        };
        decode(name, self.bytes(from, entry)?)
    }

    pub fn bytes(&mut self, from: &Directory, entry: &str) -> Result<Vec<u8>, String> {
        if is_http(entry) {
            let path = self.fetch("http", entry, None)?;
            return self.host.read(&path).map_err(|error| error.message);
        }
        let path = join(&from.path, entry);
        if (self.is_root_only || from.checkout.is_some()) && !from.contains(&path) {
            let hint = match from.checkout {
                Some(_) => "",
                None => {
                    "; make its directory a base, or pass --option kustomize.loadRestrictor=LoadRestrictionsNone"
                }
            };
            return Err(format!(
                "the file `{entry}` is not in or below `{}`{hint}",
                from.name
            ));
        }
        self.host
            .read(&path)
            .map_err(|error| explain(from, entry, error))
    }

    pub fn find(&mut self, from: &Directory, entry: &str) -> Result<Found, String> {
        if is_http(entry) {
            return self.file_or_repository(from, entry);
        }
        let (path, base) = (join(&from.path, entry), GitBase::parse(entry));
        match (self.host.kind_of(&path), base) {
            (Ok(EntryKind::File), _) => self.text(from, entry).map(Found::File),
            (_, Some(base)) => self.check_out(from, entry, base),
            _ if entry.starts_with('/') => {
                Err(format!("the base `{entry}` must be a relative path"))
            }
            _ if (from.checkout.as_ref()).is_some_and(|root| !is_within(&path, root)) => Err(
                format!("`{entry}` is outside the repository of the remote base that names it"),
            ),
            (Err(error), None) => Err(explain(from, entry, error)),
            (Ok(EntryKind::Directory), None) => Ok(Found::Directory(Directory {
                path,
                name: join(&from.name, entry),
                origin: from.origin.join(entry),
                checkout: from.checkout.clone(),
            })),
        }
    }

    /// The local directory that `entry` names.
    pub fn directory(&mut self, from: &Directory, entry: &str) -> Result<Directory, String> {
        let (path, name) = (join(&from.path, entry), join(&from.name, entry));
        if (from.checkout.as_ref()).is_some_and(|root| !is_within(&path, root)) {
            return Err(format!(
                "`{entry}` is outside the repository of the remote base that names it"
            ));
        }
        match self.host.kind_of(&path) {
            Ok(EntryKind::Directory) => Ok(Directory::new(&path, &name)),
            Ok(EntryKind::File) => Err(format!("`{name}` is not a directory")),
            Err(error) => Err(explain(from, entry, error)),
        }
    }

    pub fn has(&mut self, directory: &Directory, name: &str) -> bool {
        self.host.kind_of(&join(&directory.path, name)).is_ok()
    }

    /// An empty `version` means the highest release.
    pub fn chart(
        &mut self,
        repository: &str,
        name: &str,
        version: &str,
    ) -> Result<Directory, String> {
        let remote = Remote {
            kind: "unpacked-chart".into(),
            url: repository.into(),
            name: Some(name.into()),
            version: Some(version.into()),
            digest: None,
            extra: "{}".into(),
        };
        let fetched = self.host.fetch(&remote).map_err(|error| error.message)?;
        Ok(Directory::new(&fetched.path, name))
    }

    pub fn call(&mut self, name: &str, argument: &Value) -> Result<Value, String> {
        let answer = self.host.call(name, &argument.to_string());
        serde_json::from_str(&answer.map_err(|it| it.message)?).map_err(|it| it.to_string())
    }

    /// An HTTP URL may be either. The likelier is tried first, and its error is the one reported.
    fn file_or_repository(&mut self, from: &Directory, url: &str) -> Result<Found, String> {
        let address = url.split('?').next().unwrap_or(url).to_lowercase();
        let names_a_file = [".yaml", ".yml", ".json"]
            .iter()
            .any(|end| address.ends_with(end));
        let Some(base) = GitBase::parse(url).filter(|_| !names_a_file) else {
            return self.text(from, url).map(Found::File);
        };
        let download = |files: &mut Self| {
            let source = files.text(from, url)?;
            // A forge answers a repository's URL with a web page.
            match source.text().trim_start().starts_with('<') {
                true => Err(format!("`{url}` is a web page, not YAML")),
                false => Ok(Found::File(source)),
            }
        };
        if base.is_marked {
            return (self.check_out(from, url, base))
                .or_else(|first| download(self).map_err(|_| first));
        }
        download(self).or_else(|first| {
            (self.check_out(from, url, base))
                .map_err(|second| format!("{first}; and as a repository: {second}"))
        })
    }

    fn check_out(&mut self, from: &Directory, entry: &str, base: GitBase) -> Result<Found, String> {
        if from.checkout.is_some() && base.repository.starts_with("file:") {
            return Err(format!(
                "a remote base may not name the local repository `{entry}`"
            ));
        }
        if !is_within(&base.directory, ".") {
            return Err(format!("`{entry}` leads out of its repository"));
        }

        let root = normal(&self.fetch("git", &base.repository, base.reference)?);
        Ok(Found::Directory(Directory {
            path: join(&root, &base.directory),
            name: join(&base.repository, &base.directory),
            origin: from.origin.join(entry),
            checkout: Some(root),
        }))
    }

    fn fetch(
        &mut self,
        kind: &'static str,
        url: &str,
        version: Option<String>,
    ) -> Result<String, String> {
        let key = (kind, url.into(), version.clone());
        if let Some(path) = self.fetched.get(&key) {
            return Ok(path.clone());
        }
        let remote = Remote {
            kind: kind.into(),
            url: url.into(),
            name: None,
            version,
            digest: None,
            extra: "{}".into(),
        };
        let fetched = self.host.fetch(&remote).map_err(|error| error.message)?;
        self.fetched.insert(key, fetched.path.clone());
        Ok(fetched.path)
    }
}

fn explain(from: &Directory, entry: &str, error: HostError) -> String {
    match error.kind {
        ErrorKind::NotFound => format!("`{}` does not exist", join(&from.name, entry)),
        _ => error.message,
    }
}

pub fn decode(name: String, bytes: Vec<u8>) -> Result<Rc<Source>, String> {
    let text = belay_yaml::decode(&name, &bytes).map_err(|error| error.to_string())?;
    Ok(Source::new(name, text))
}

/// `base` may be a URL.
pub fn join(base: &str, path: &str) -> String {
    match base.split_once("://") {
        _ if path.starts_with('/') || base.is_empty() => normal(path),
        Some((scheme, rest)) => format!("{scheme}://{}", join(rest, path)),
        None => normal(&format!("{base}/{path}")),
    }
}

/// Resolves `.` and `..` as far as the text allows.
pub fn normal(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." if segments.last().is_some_and(|last| *last != "..") => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    match path.starts_with('/') {
        true => format!("/{}", segments.join("/")),
        false if segments.is_empty() => ".".into(),
        false => segments.join("/"),
    }
}

/// Both must be [`normal`].
fn is_within(path: &str, directory: &str) -> bool {
    let below = match directory {
        _ if path == directory => return true,
        "." => Some(path).filter(|path| !path.starts_with('/')),
        _ => (path.strip_prefix(directory.trim_end_matches('/')))
            .and_then(|rest| rest.strip_prefix('/')),
    };
    below.is_some_and(|below| below.split('/').next() != Some(".."))
}
