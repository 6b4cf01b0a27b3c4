//! Finds the reader that an entry is for.

use std::path::Path;

use anyhow::{Result, bail};
use belay_fetch::is_manifest;
use belay_pipeline::Plugins;
use belay_spec::fits;

use crate::{Repository, file};

/// Enough to meet a signature in any real entry point.
const MOST_SEARCHED: usize = 2000;

pub enum Choice {
    /// Relative to the repository's root.
    StackFile(String),
    Reader(String),
}

pub fn choose(repository: &Repository, plugins: &Plugins) -> Result<Choice> {
    let (entry, shown) = (
        Path::new(&repository.entry),
        repository.shown(&repository.entry),
    );
    let mut readers = Vec::new();
    for (entry, description) in plugins.all() {
        readers.extend(description?.reader.map(|it| (entry.name(), it)));
    }
    let below = Vec::from_iter(
        repository
            .below_entry(1)
            .filter_map(|it| Some(it.file_name()?.to_owned())),
    );
    if let Some(name) = below
        .iter()
        .find(|it| file::NAMES.iter().any(|own| it.eq_ignore_ascii_case(own)))
    {
        let path = Path::new(&repository.entry).join(name);
        return Ok(Choice::StackFile(path.display().to_string()));
    }
    let whole = repository.root.join(entry);
    let names = below.iter().map(AsRef::as_ref).chain(whole.file_name());
    let names =
        Vec::from_iter(names.map(|it: &std::ffi::OsStr| it.to_string_lossy().to_lowercase()));
    let is_marked = |marker: &String| names.iter().any(|it| fits(&marker.to_lowercase(), it));
    let mut found = Vec::from_iter(
        readers
            .iter()
            .filter(|it| it.1.markers.iter().any(is_marked)),
    );
    if found.is_empty()
        && (repository.is_directory || !file::looks_like_one(&text_of(repository, entry)))
    {
        let files = repository
            .below_entry(usize::MAX)
            .filter(|it| is_manifest(it));
        let files = files.chain((!repository.is_directory).then(|| entry.into()));
        let mut counts = vec![0_usize; readers.len()];
        for text in files.take(MOST_SEARCHED).map(|it| text_of(repository, &it)) {
            for (count, (_, reader)) in counts.iter_mut().zip(&readers) {
                *count += usize::from(reader.signatures.iter().any(|it| text.contains(it)));
            }
        }
        found = (readers.iter().zip(counts))
            .filter_map(|(it, count)| (count > 0).then_some(it))
            .collect();
    }
    match found[..] {
        [(name, _)] => Ok(Choice::Reader((*name).into())),
        [] if !repository.is_directory => Ok(Choice::StackFile(repository.entry.clone())),
        [] => bail!(
            "`{shown}` has no {}, and no reader knows its files; name the file with -f, or one of these with --reader: {}",
            file::NAMES[0],
            Vec::from_iter(readers.iter().map(|it| it.0)).join(", ")
        ),
        _ => bail!(
            "`{shown}` could be for the readers {}; choose one with --reader",
            Vec::from_iter(found.iter().map(|it| it.0)).join(" and ")
        ),
    }
}

/// After a line break, so that a signature can ask for the start of a line. Whoever reads the
/// file in earnest reports what is wrong with it.
fn text_of(repository: &Repository, path: &Path) -> String {
    let bytes = repository.read(path).ok().flatten().unwrap_or_default();
    format!(
        "\n{}",
        belay_manifest::decode("", &bytes).unwrap_or_default()
    )
}
