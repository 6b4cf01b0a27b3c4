//! Paths in a repository, and patterns for them.

use belay_go::path;
use belay_gotemplate::glob::Glob;
use belay_sdk::template::{EntryKind, ErrorKind, Host};
use belay_yaml::{Reader, Root};

use crate::Result;

pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Ends a walk through links that form a cycle.
const MOST_LEVELS: usize = 32;

/// Either may be empty, and so may the result.
pub fn join(directory: &str, name: &str) -> String {
    let parts = [directory, name].into_iter().filter(|it| !it.is_empty());
    match path::clean(&Vec::from_iter(parts).join("/")) {
        here if here == "." => String::new(),
        other => other,
    }
}

/// `name` from the repository's root. It is relative to `directory`, unless it starts with a slash.
pub fn within(directory: &str, name: &str) -> Result<String> {
    let joined = match name.starts_with('/') {
        true => join("", name.trim_start_matches('/')),
        false => join(directory, name),
    };
    match joined.split('/').next() {
        Some("..") => Err(format!("`{name}` is outside the repository")),
        _ => Ok(joined),
    }
}

pub fn kind_of(host: &mut dyn Host, path: &str) -> Result<Option<EntryKind>> {
    match host.kind_of(path) {
        Ok(kind) => Ok(Some(kind)),
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.message),
    }
}

/// The first of `names` that is a file in `directory`.
pub fn first_of<'a>(
    host: &mut dyn Host,
    directory: &str,
    names: &[&'a str],
) -> Result<Option<&'a str>> {
    for name in names {
        if kind_of(host, &join(directory, name))? == Some(EntryKind::File) {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

/// The file `name` of the tree at `root`.
pub fn text(host: &mut dyn Host, root: &str, name: &str) -> Result<String> {
    let bytes = host.read(&join(root, name)).map_err(|it| it.message)?;
    let text = belay_yaml::decode(name, &bytes).map_err(|it| it.to_string())?;
    Ok(text.into_owned())
}

/// Of a repeated key the last counts, as in Argo CD.
pub fn documents(name: &str, text: &str) -> Result<Vec<Root>> {
    (Reader::new(true).roots(name, text)).map_err(|it| it.to_string())
}

/// What is below `directory`, in name order and with paths from `root`. `enters` chooses directories.
pub fn walk(
    host: &mut dyn Host,
    root: &str,
    directory: &str,
    enters: &dyn Fn(&str) -> bool,
) -> Result<Vec<(String, EntryKind)>> {
    let (mut found, mut open) = (Vec::new(), vec![(directory.to_owned(), None)]);
    while let Some((path, kind)) = open.pop() {
        if kind.is_none_or(|it| it == EntryKind::Directory && enters(&path)) {
            if path.matches('/').count() > MOST_LEVELS {
                return Err(format!("`{path}` is more than {MOST_LEVELS} levels deep"));
            }
            let entries = host.list(&join(root, &path)).map_err(|it| it.message)?;
            let entries = entries.into_iter().rev();
            open.extend(entries.map(|it| (join(&path, &it.name), Some(it.kind))));
        }
        found.extend(kind.map(|kind| (path, kind)));
    }
    Ok(found)
}

/// Likewise for all that `pattern` might match.
pub fn candidates(
    host: &mut dyn Host,
    root: &str,
    pattern: &str,
    enters: &dyn Fn(&str) -> bool,
) -> Result<Vec<(String, EntryKind)>> {
    let plain = pattern.split(['*', '?', '[', '{', '\\']).next();
    let directory = plain
        .and_then(|it| it.rsplit_once('/'))
        .map_or("", |it| it.0);
    let directory = within("", directory)?;
    match kind_of(host, &join(root, &directory))? {
        Some(EntryKind::Directory) => walk(host, root, &directory, enters),
        _ => Ok(Vec::new()),
    }
}

/// With `{a,b}`. A `*` stops at a slash, and `**` does not.
pub fn glob(pattern: &str) -> Result<Glob> {
    Glob::extended(pattern).ok_or_else(|| format!("`{pattern}` is not a valid pattern"))
}

/// Likewise, but `*` crosses slashes too.
pub fn loose_glob(pattern: &str) -> Result<Glob> {
    glob(&pattern.replace("**", "*").replace('*', "**"))
        .map_err(|_| format!("`{pattern}` is not a valid pattern"))
}

/// A pattern that is not valid matches nothing.
pub fn fits(pattern: &str, text: &str) -> bool {
    loose_glob(pattern).is_ok_and(|it| it.matches(text))
}
