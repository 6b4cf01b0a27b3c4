//! The directory that a stack may read, and the paths in it.
//!
//! A stack may be a stranger's, so no path that it names leads out, by `..` or by a link.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use belay_fetch::{Checkout, Kind, Remote, Snapshot, shown_url};
use belay_spec::{Member, Origin, Values, route};
use walkdir::WalkDir;

use crate::hosted::Host;

pub struct Repository {
    /// The enclosing repository; or else the working directory, if the entry is in that; or else
    /// the entry's own directory. Canonical.
    pub root: PathBuf,
    /// Relative to `root`.
    pub entry: String,
    pub is_directory: bool,
    working_directory: PathBuf,
    /// Stands for the disk below `root`.
    snapshot: Option<Arc<Snapshot>>,
    /// In the operator, where no path is one of the disk.
    host: Option<Arc<Host>>,
}

/// The checkout that `path` is in, and its path in that. No link in a checkout is followed, as a
/// branch may have put it there.
pub(crate) fn in_checkout(path: &Path) -> Option<(Checkout, String)> {
    let path = std::path::absolute(path).ok()?;
    let (mut real, mut parts) = (PathBuf::new(), path.components());
    while let Some(part) = parts.clone().next() {
        let next = real.join(part);
        let is_own_link = next.is_symlink() && Checkout::around(&real).is_some();
        match next.canonicalize() {
            Ok(next) if !is_own_link => real = next,
            _ => break,
        }
        parts.next();
    }
    let checkout = Checkout::around(&real)?;
    let below = PathBuf::from_iter(
        real.strip_prefix(&checkout.root)
            .ok()?
            .components()
            .chain(parts),
    );
    Some((checkout, below.to_str()?.into()))
}

impl Repository {
    pub fn around(entry: &str) -> Result<Self> {
        let here = Path::new(".").canonicalize()?;
        let path = Path::new(if entry == "-" { "." } else { entry }).canonicalize();
        let path = path.with_context(|| format!("cannot read `{entry}`"))?;
        let is_directory = path.is_dir();
        let own = path.ancestors().find(|it| it.is_dir()).unwrap_or(&here);
        let root = match Checkout::around(&path) {
            Some(checkout) => checkout.root,
            None if path.starts_with(&here) => here.clone(),
            None => own.into(),
        };
        Ok(Self {
            entry: or_dot(path.strip_prefix(&root)?),
            is_directory,
            root,
            working_directory: here,
            snapshot: None,
            host: None,
        })
    }

    /// `snapshot` is of the checkout that holds `entry`.
    pub(crate) fn in_snapshot(entry: &str, snapshot: Arc<Snapshot>) -> Result<Self> {
        let (checkout, path) = in_checkout(entry.as_ref()).context("it is in no git checkout")?;
        let real = snapshot.real_path(&path);
        let real =
            real.with_context(|| format!("`{entry}` is a link that leads out of the checkout"))?;
        let kind = snapshot.kind_of(&real);
        let kind = kind.with_context(|| format!("git ignores or does not track `{entry}`"))?;
        Ok(Self {
            root: checkout.root,
            entry: or_dot(real.as_ref()),
            is_directory: kind == Kind::Directory,
            working_directory: Path::new(".").canonicalize()?,
            snapshot: Some(snapshot),
            host: None,
        })
    }

    pub(crate) fn hosted(entry: &str, host: Arc<Host>) -> Result<Self> {
        let (path, root) = (belay_fetch::clean_path(entry)?, PathBuf::from("/source"));
        let kind = host.snapshot.kind_of(&path);
        let kind =
            kind.with_context(|| format!("the source has no `{}`", or_dot(path.as_ref())))?;
        Ok(Self {
            entry: or_dot(path.as_ref()),
            is_directory: kind == Kind::Directory,
            working_directory: root.clone(),
            root,
            snapshot: Some(host.snapshot.clone()),
            host: Some(host),
        })
    }

    /// A file below the root, if it is there. It may not be a link, which could lead out.
    pub(crate) fn read(&self, relative: &Path) -> io::Result<Option<Vec<u8>>> {
        if let Some(snapshot) = &self.snapshot {
            let path =
                belay_fetch::clean_path(&relative.to_string_lossy()).map_err(io::Error::other)?;
            return snapshot
                .kind_of(&path)
                .map(|_| snapshot.read(&path))
                .transpose();
        }
        let path = self.root.join(relative);
        match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(it) if !it.is_file() => Err(io::Error::other("it is not a regular file")),
            found => found.and_then(|_| belay_budget::read_file(&path)).map(Some),
        }
    }

    /// What is at most `depth` levels below the entry, in order and relative to the root.
    pub(crate) fn below_entry(&self, depth: usize) -> Box<dyn Iterator<Item = PathBuf> + '_> {
        let Some(snapshot) = &self.snapshot else {
            let all = WalkDir::new(self.root.join(&self.entry))
                .min_depth(1)
                .max_depth(depth);
            let all = all.sort_by_file_name().into_iter();
            let all = all.filter_entry(|it| it.file_name() != ".git").flatten();
            return Box::new(
                all.filter_map(|it| Some(it.path().strip_prefix(&self.root).ok()?.into())),
            );
        };
        let top = self
            .entry
            .strip_prefix('.')
            .filter(|it| it.is_empty())
            .unwrap_or(&self.entry);
        let parts = Path::new(top).iter().count().saturating_add(depth);
        let paths = snapshot.paths(top).unwrap_or_default().into_iter();
        Box::new(paths.map(move |it| it.split('/').take(parts).collect()))
    }

    /// `relative` with each link in it followed, unless that leads out, and whether it exists.
    fn resolve(&self, relative: &str) -> Option<(PathBuf, bool)> {
        let path = self.root.join(relative);
        let Some(snapshot) = &self.snapshot else {
            // Through a link that leads out, a missing file must look like any other.
            let nearest = path.ancestors().find_map(|it| it.canonicalize().ok())?;
            return Some((nearest.strip_prefix(&self.root).ok()?.into(), path.exists()));
        };
        let real = snapshot.real_path(path.strip_prefix(&self.root).ok()?.to_str()?)?;
        Some((real.clone().into(), snapshot.kind_of(&real).is_some()))
    }

    /// The entry, or the directory that holds it, relative to the root.
    pub fn directory(&self) -> &Path {
        let entry = Path::new(&self.entry);
        (entry.parent().filter(|_| !self.is_directory)).unwrap_or(entry)
    }

    pub fn checkout(&self) -> Option<Checkout> {
        self.host.is_none().then(|| Checkout::around(&self.root))?
    }

    /// In the operator, as [`Host::adopt`].
    pub(crate) fn adopt(&self, member: &mut Member) -> Result<()> {
        self.host.iter().try_for_each(|it| it.adopt(member))
    }

    /// The URLs that it is known by.
    pub(crate) fn remotes(&self) -> Option<Vec<String>> {
        match &self.host {
            Some(host) => Some(Vec::from_iter(host.url().map(Into::into))),
            None => self.checkout()?.remotes().ok(),
        }
    }

    /// A path below the root as the user would write it.
    pub fn shown(&self, relative: impl AsRef<Path>) -> String {
        let path = PathBuf::from_iter(self.root.join(relative).components());
        let shown = or_dot(path.strip_prefix(&self.working_directory).unwrap_or(&path));
        // It must not be taken for standard input, a URL or a templater's prefix.
        match !shown.starts_with('/') && (shown == "-" || shown.contains(':')) {
            true => format!("./{shown}"),
            false => shown,
        }
    }

    /// For a stack that gives itself no name. Each clone of a repository has the same.
    pub fn default_name(&self) -> String {
        if let Some(host) = &self.host {
            return host.name_of(&self.entry);
        }
        let remotes = self.checkout().and_then(|it| it.origin());
        let place = match remotes {
            Some(url) => belay_dialects::checkouts::place(&shown_url(&url)),
            None => self.root.display().to_string(),
        };
        // A directory and the file that is found in it are one stack.
        let file = self
            .entry
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let is_usual = !self.is_directory
            && (crate::file::NAMES.contains(&&*file) || file.starts_with("helmfile.y"));
        match is_usual {
            true => format!("{place}//{}", or_dot(self.directory())),
            false => format!("{place}//{}", self.entry),
        }
    }
}

fn or_dot(path: &Path) -> String {
    match path.to_string_lossy().trim_end_matches('/') {
        "" => ".".into(),
        text => text.into(),
    }
}

/// What the author of a member may name.
pub struct Reach<'a> {
    pub repository: &'a Repository,
    /// If it may name only what is in the entry's directory: how to allow more.
    pub lacks_read_above: Option<&'a str>,
    /// If it may name no remote source: how to allow that.
    pub lacks_fetch: Option<&'a str>,
}

impl Reach<'_> {
    /// Makes each local path of `member` one that can be opened.
    pub fn bind(&self, member: &mut Member) -> Result<()> {
        let spec = &mut member.spec;
        for source in &mut spec.sources {
            match &mut source.origin {
                Origin::Local(local) => local.path = self.path(&local.path)?,
                Origin::Inline(_) => {}
                _ => self.may_fetch()?,
            }
        }
        let names = Vec::from_iter(spec.steps.iter().map(|it| it.name.clone()));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        for values in &mut spec.values {
            self.values(values, &names)?;
        }
        for values in spec
            .shared_values
            .iter_mut()
            .chain(&mut spec.overriding_values)
        {
            self.values(values, &[])?;
        }
        for step in &mut spec.steps {
            if step.source.is_some() {
                self.may_fetch()?;
            }
            (step.values.iter_mut()).try_for_each(|it| self.values(it, &[]))?;
        }
        for file in member.logins.iter_mut().flat_map(|it| &mut it.ca_file) {
            *file = self.path(file)?;
        }
        self.repository.adopt(member)
    }

    /// An argument may start with one of `steps` and a colon.
    fn values(&self, values: &mut Values, steps: &[&str]) -> Result<()> {
        let has_keys = matches!(values, Values::SetFile(_));
        let (Values::File(argument) | Values::SetFile(argument)) = values else {
            return Ok(());
        };
        let rest = route(steps, argument).1;
        let prefix = &argument[..argument.len() - rest.len()];
        let bound = if has_keys {
            let is_list = rest.split(',').all(|piece| piece.contains('='));
            let pairs = rest.split(|c| c == ',' && is_list).map(|pair| {
                let (key, file) = pair.split_once('=').context("`setFile` takes KEY=FILE")?;
                let file = self.file(file)?;
                ensure!(
                    !is_list || !file.contains(','),
                    "`{file}` has a comma, so `setFile` cannot name it"
                );
                Ok(format!("{key}={file}"))
            });
            pairs.collect::<Result<Vec<_>>>()?.join(",")
        } else {
            self.file(rest)?
        };
        *argument = format!("{prefix}{bound}");
        Ok(())
    }

    fn file(&self, name: &str) -> Result<String> {
        match Remote::named_by(name)? {
            Some(_) => self.may_fetch().map(|()| name.into()),
            None => self.path(name),
        }
    }

    fn may_fetch(&self) -> Result<()> {
        match self.lacks_fetch {
            Some(advice) => {
                bail!("the reader may name no remote source; if you trust it, {advice}")
            }
            None => Ok(()),
        }
    }

    fn path(&self, relative: &str) -> Result<String> {
        let (repository, root) = (self.repository, &self.repository.root);
        let is_served = |it: &Path| it.iter().all(|part| !part.eq_ignore_ascii_case(".git"));
        let Some((below, exists)) = repository.resolve(relative).filter(|it| is_served(&it.0))
        else {
            bail!(
                "`{relative}` is outside `{}` (the enclosing repository, or else the working directory), or in `.git`",
                root.display()
            );
        };
        let or_else = repository
            .snapshot
            .as_ref()
            .map(|_| ", or git ignores or does not track it");
        ensure!(
            exists,
            "`{}` does not exist{}",
            repository.shown(relative),
            or_else.unwrap_or_default()
        );
        let own = repository.directory();
        if let Some(advice) = self.lacks_read_above {
            ensure!(
                own == Path::new(".") || below.starts_with(own),
                "the reader may not name `{relative}`, which is above its entry; if you trust it, {advice}"
            );
        }
        Ok(repository.shown(below))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn no_path_of_a_member_leads_out() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("repository");
        for file in [
            "key",
            "repository/.git/config",
            "repository/a/v.yaml",
            "repository/b/v.yaml",
            "repository/helm:/key",
        ] {
            fs::create_dir_all(dir.path().join(file).parent().unwrap()).unwrap();
            fs::write(dir.path().join(file), "").unwrap();
        }
        std::os::unix::fs::symlink("..", root.join("up")).unwrap();
        let repository = &Repository::around(root.join("a").to_str().unwrap()).unwrap();
        let problem = |values, advice| {
            let spec = json!({"spec": {"steps": [{"name": "helm"}], "values": [values]}});
            let reach = Reach {
                repository,
                lacks_read_above: advice,
                lacks_fetch: advice,
            };
            let bound = reach.bind(&mut serde_json::from_value(spec).unwrap());
            bound.err().map(|it| it.to_string()).unwrap_or_default()
        };
        let cases = [
            ("inside", json!({"file": "a/../b/v.yaml"}), None, ""),
            ("missing", json!({"file": "a/none"}), None, "does not exist"),
            ("above", json!({"file": "../key"}), None, "is outside"),
            (
                "absolute",
                json!({"file": "/etc/passwd"}),
                None,
                "is outside",
            ),
            ("a link", json!({"file": "up/key"}), None, "is outside"),
            (
                "missing behind a link",
                json!({"file": "up/none"}),
                None,
                "is outside",
            ),
            (
                "git's own",
                json!({"file": ".git/config"}),
                None,
                "is outside",
            ),
            (
                "behind a prefix",
                json!({"file": "helm:/key"}),
                None,
                "is outside",
            ),
            (
                "second in a list",
                json!({"setFile": "a=a/v.yaml,b=../key"}),
                None,
                "is outside",
            ),
            (
                "beside the entry",
                json!({"file": "a/v.yaml"}),
                Some("grant"),
                "",
            ),
            (
                "above the entry",
                json!({"file": "b/v.yaml"}),
                Some("grant"),
                "above its entry",
            ),
            (
                "a URL",
                json!({"file": "http://127.0.0.1/v"}),
                Some("grant"),
                "no remote source",
            ),
        ];
        for (name, values, advice, want) in cases {
            let got = problem(values, advice);
            assert!(
                got.contains(want) && got.is_empty() == want.is_empty(),
                "{name}: {got}"
            );
        }
    }
}
