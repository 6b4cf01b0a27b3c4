//! The files of a directory that Argo CD takes for manifests.

use belay_sdk::log;
use belay_sdk::template::{EntryKind, Host, TextFile};

use crate::application::Directory;
use crate::data::or;
use crate::{Result, files};

const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "jsonnet"];
const KEYS: [&str; 3] = ["apiVersion", "kind", "metadata"];
const SKIP_MARK: &str = "+argocd:skip-file-rendering";

pub fn read(
    host: &mut dyn Host,
    root: &str,
    directory: &str,
    options: &Directory,
) -> Result<Vec<TextFile>> {
    let include = files::loose_glob(or(&options.include, "*"))?;
    let exclude = files::loose_glob(&options.exclude)?;
    let mut manifests = Vec::new();
    for (file, kind) in files::walk(host, root, directory, &|_| options.recurse)? {
        let below = file[directory.len()..].trim_start_matches('/');
        let extension = below.rsplit_once('.').map_or("", |it| it.1);
        if kind != EntryKind::File || !include.matches(below) || exclude.matches(below) {
            continue;
        }
        if !EXTENSIONS.contains(&extension) {
            if EXTENSIONS.contains(&extension.to_lowercase().as_str()) {
                log::warn(&format!(
                    "`{file}` is left out: Argo CD reads only extensions in lower case"
                ));
            }
            continue;
        }
        let text = files::text(host, root, &file)?;
        if text.contains(SKIP_MARK) {
            continue;
        }
        if extension == "jsonnet" {
            return Err(format!("{file}:1: Jsonnet is not supported"));
        }
        if is_manifest(&file, &text) {
            manifests.push(TextFile::new(file, text));
        }
    }
    Ok(manifests)
}

/// A file that looks like one counts even if it is broken, so that its objects are not pruned.
fn is_manifest(file: &str, content: &str) -> bool {
    let has = |key: &&str| {
        content.contains(&format!("{key}:")) || content.contains(&format!("\"{key}\""))
    };
    if KEYS.iter().all(has) {
        return true;
    }
    let is_object = |it: &belay_yaml::Root| {
        KEYS.iter()
            .filter(|key| it.value.get(**key).is_some())
            .count()
            > 1
    };
    match files::documents(file, content) {
        Ok(all) => all.iter().any(is_object),
        // There is no telling what a key belongs to. Argo CD refuses any broken JSON.
        Err(_) if KEYS.iter().any(has) || file.ends_with(".json") => true,
        Err(problem) => {
            log::warn(&format!(
                "`{file}` is left out, as nothing in it is like a manifest: {problem}"
            ));
            false
        }
    }
}
