//! The files that states name, in the stack's repository or in one that has been fetched.

use std::collections::BTreeMap;
use std::rc::Rc;

use belay_go::path::{base, clean, join};
use belay_gotemplate::glob::Glob;
use belay_gotemplate::time::Time;
use belay_sdk::read::{ReadRequest, variable};
use belay_sdk::template::{Entry, EntryKind, ErrorKind, Host, HostError, Remote};
use belay_sdk::{Failure, log};

use crate::Result;
use crate::getter::Address;
use crate::node::{Node, Text, described};

/// A file or a directory, which need not exist.
#[derive(Clone)]
pub struct Path {
    root: Rc<Root>,
    /// Below the root, or else absolute.
    pub relative: String,
}

struct Root {
    /// In the host's tree.
    path: String,
    /// Unless it is the stack's repository.
    address: Option<Address>,
}

impl Path {
    pub fn join(&self, other: &str) -> Self {
        let inside = other
            .strip_prefix(&self.root.path)
            .and_then(|it| it.strip_prefix('/'));
        let relative = match (other.starts_with('/'), inside) {
            (true, inside) => clean(inside.unwrap_or(other)),
            (false, _) => clean(&join(&self.relative, other)),
        };
        let root = self.root.clone();
        Self { root, relative }
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    pub fn for_host(&self) -> String {
        match self.relative.starts_with('/') {
            true => self.relative.clone(),
            false => clean(&join(&self.root.path, &self.relative)),
        }
    }

    /// Where it was fetched from.
    pub fn address(&self) -> Option<&Address> {
        self.root.address.as_ref()
    }

    pub fn file_name(&self) -> &str {
        base(&self.relative)
    }

    pub fn is_template(&self) -> bool {
        self.relative.to_ascii_lowercase().ends_with(".gotmpl")
    }

    /// For messages, so without a login or a query.
    pub fn name(&self) -> String {
        let Some(address) = self.address() else {
            return self.relative.clone();
        };
        let rest = address.url.split_once("://").map_or("", |it| it.1);
        let rest = rest.split('?').next().unwrap_or(rest);
        let url = rest.rsplit('@').next().unwrap_or(rest);
        match address.is_git {
            true => format!("{url}@{}", self.relative),
            false => url.into(),
        }
    }
}

/// What to do about a file that is not there.
#[derive(Clone, Copy)]
pub struct IfMissing<'a> {
    pub handler: &'a Node,
    pub config: &'a Node,
}

impl<'a> IfMissing<'a> {
    /// What the first of two maps with a `missingFileHandler` says.
    pub fn of(own: &'a Node, outer: &'a Node) -> Self {
        let field = |key| own.get(key).or(outer.get(key));
        Self {
            handler: field("missingFileHandler"),
            config: field("missingFileHandlerConfig"),
        }
    }

    fn handle(self, failure: Failure) -> Result<()> {
        let say = match self.handler.text() {
            "" | "Error" => return Err(failure),
            "Warn" => log::warn,
            "Info" => log::info,
            "Debug" => log::debug,
            _ => {
                return Err(
                    (self.handler).error("`missingFileHandler` must be Error, Warn, Info or Debug")
                );
            }
        };
        say(&format!("{}, so it is skipped", described(&failure)));
        Ok(())
    }
}

pub struct Files<'h> {
    pub host: &'h mut dyn Host,
    pub root: Path,
    pub now: Time,
    /// What `ref+` addresses have given, which the host does not know to be secret.
    pub secrets: Vec<String>,
    /// The `_*.tpl` files of each directory.
    helpers: BTreeMap<String, Rc<[Text]>>,
    /// By URL and ref.
    fetched: BTreeMap<(String, String), Result<String, HostError>>,
}

impl<'h> Files<'h> {
    pub fn new(request: &ReadRequest, host: &'h mut dyn Host) -> Result<Self> {
        let extra: serde_json::Value = serde_json::from_str(&request.extra)?;
        let (path, address) = (request.root.clone(), None);
        Ok(Self {
            host,
            root: Path {
                root: Root { path, address }.into(),
                relative: ".".into(),
            },
            now: Time::from_millis(extra["now"].as_i64().unwrap_or_default())
                .map_err(Failure::new)?,
            secrets: Vec::new(),
            helpers: BTreeMap::new(),
            fetched: BTreeMap::new(),
        })
    }

    /// Empty if it is unset.
    pub fn variable(&mut self, name: &str) -> Result<String> {
        Ok(variable(self.host, name)?.unwrap_or_default())
    }

    pub fn kind_of(&mut self, path: &Path) -> Result<Option<EntryKind>> {
        kind_of(self.host, path)
    }

    pub fn list(&mut self, directory: &Path) -> Result<Vec<Entry>> {
        Ok(self.host.list(&directory.for_host())?)
    }

    pub fn text(&mut self, path: &Path) -> Result<Text> {
        let (bytes, name) = (read(self.host, path)?, path.name());
        let text = belay_yaml::decode(&name, &bytes)
            .map_err(|error| Failure::new(error.message).at(&name, error.origin.line.max(1)))?;
        Ok(Text::plain(&name, text))
    }

    pub fn helpers(&mut self, directory: &Path) -> Result<Rc<[Text]>> {
        let key = directory.for_host();
        if let Some(known) = self.helpers.get(&key) {
            return Ok(known.clone());
        }
        let paths = match directory.address().is_some_and(|it| !it.is_git) {
            true => Vec::new(),
            false => self.glob(directory, "_*.tpl")?,
        };
        let texts: Rc<[Text]> = paths
            .iter()
            .map(|it| self.text(it))
            .collect::<Result<_>>()?;
        self.helpers.insert(key, texts.clone());
        Ok(texts)
    }

    /// What exists and matches, in the order of its paths.
    pub fn glob(&mut self, directory: &Path, pattern: &str) -> Result<Vec<Path>> {
        let first_wildcard = pattern.find(['*', '?', '[']).unwrap_or(pattern.len());
        let start = pattern[..first_wildcard].rfind('/').map_or(0, |it| it + 1);
        let mut found = vec![directory.join(&pattern[..start])];
        for segment in pattern[start..].split('/') {
            if !segment.contains(['*', '?', '[']) {
                found.iter_mut().for_each(|it| *it = it.join(segment));
                continue;
            }
            let glob = Glob::simple(segment)
                .ok_or_else(|| Failure::new(format!("`{pattern}` is not a valid glob")))?;
            for above in std::mem::take(&mut found) {
                if self.kind_of(&above)? == Some(EntryKind::Directory) {
                    let entries = self.list(&above)?.into_iter();
                    found.extend(
                        entries
                            .filter(|it| glob.matches(&it.name))
                            .map(|it| above.join(&it.name)),
                    );
                }
            }
        }
        let mut existing = Vec::new();
        for path in found {
            existing.extend(self.kind_of(&path)?.map(|_| path));
        }
        existing.sort_by(|a, b| a.relative.cmp(&b.relative));
        Ok(existing)
    }

    pub fn fetch(&mut self, address: Address) -> Result<Path, HostError> {
        let key = (address.url.clone(), address.reference.clone());
        let fetched = self.fetched.entry(key).or_insert_with(|| {
            let remote = Remote {
                kind: if address.is_git { "git" } else { "http" }.into(),
                url: address.url.clone(),
                name: None,
                version: Some(address.reference.clone()).filter(|it| !it.is_empty()),
                digest: None,
                extra: "{}".into(),
            };
            self.host.fetch(&remote).map(|it| it.path)
        });
        let mut path = fetched.clone()?;
        let relative = match path.rsplit_once('/').filter(|_| !address.is_git) {
            Some((directory, file)) => {
                let file = file.to_owned();
                path = directory.into();
                file
            }
            None => clean(&address.path),
        };
        let address = Some(address);
        let root = Root { path, address }.into();
        Ok(Path { root, relative })
    }

    /// The files that `entry` names by a path, a glob or an address.
    pub fn find(
        &mut self,
        directory: &Path,
        entry: &Node,
        missing: IfMissing,
    ) -> Result<Vec<Path>> {
        let (found, name) = self
            .matches(directory, entry.text(), missing)
            .map_err(|it| entry.blame(it))?;
        if found.is_empty() {
            missing.handle(entry.error(format!("`{name}` does not exist")))?;
        }
        Ok(found)
    }

    fn matches(
        &mut self,
        directory: &Path,
        written: &str,
        missing: IfMissing,
    ) -> Result<(Vec<Path>, String)> {
        let Some(address) = Address::parse(written)? else {
            return Ok((
                self.glob(directory, written)?,
                directory.join(written).name(),
            ));
        };
        let reference = address.reference.clone();
        let may_lack_ref = missing.config.get("ignoreMissingGitBranch").is_true();
        match self.fetch(address) {
            Ok(path) => Ok((
                Vec::from_iter(self.kind_of(&path)?.map(|_| path.clone())),
                path.name(),
            )),
            Err(error) if may_lack_ref && error.message.contains("no branch") => {
                Ok((Vec::new(), reference))
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub fn kind_of(host: &mut dyn Host, path: &Path) -> Result<Option<EntryKind>> {
    match host.kind_of(&path.for_host()) {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// The host decrypts what SOPS has encrypted.
pub fn read(host: &mut dyn Host, path: &Path) -> Result<Vec<u8>> {
    host.read(&path.for_host())
        .map_err(|error| match error.kind {
            ErrorKind::NotFound => Failure::new(format!("`{}` does not exist", path.name())),
            _ => error.into(),
        })
}
