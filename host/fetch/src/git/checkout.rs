//! Takes the files of one commit from a pack.

use gix_hash::ObjectId;
use gix_object::ObjectRef;
use gix_object::tree::EntryKind;

use super::pack::Pack;
use crate::ErrorKind::{NotFound, Setting};
use crate::Failure;
use crate::files::{Files, Unpacking, Unreadable, clean_path, join};

const MOST_ENTRIES: usize = 200_000;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";

#[derive(Clone, Default)]
pub struct Checkout {
    /// The ID, or the start of the ID, of a commit or a tag.
    pub commit: String,
    pub directory: String,
    pub keeps_lfs_pointers: bool,
}

impl Checkout {
    pub fn files(&self, pack: &[u8]) -> Result<Files, Failure> {
        let pack = Pack::index(pack)?;
        let mut open = vec![(self.tree(&pack)?, String::new())];
        let (mut files, mut listing, mut content) =
            (Unpacking::new(MOST_ENTRIES), Vec::new(), Vec::new());
        while let Some((id, directory)) = open.pop() {
            let tree = pack.read(id, &mut listing)?.into_tree();
            for entry in tree.ok_or("a directory is not a tree")?.entries {
                let name = String::from_utf8_lossy(entry.filename);
                if name.contains('/') || matches!(&*name, "" | "." | "..") {
                    return Err(format!("it has a file named `{name}`").into());
                }
                let (id, kind) = (entry.oid.to_owned(), entry.mode.kind());
                let path = clean_path(&join(&directory, &name))?;
                let data = match kind {
                    EntryKind::Tree | EntryKind::Commit => &[],
                    _ => {
                        (pack.read(id, &mut content)?.into_blob())
                            .ok_or("a file is not a blob")?
                            .data
                    }
                };
                files.count(data.len() as u64)?;
                match kind {
                    EntryKind::Tree => open.push((id, path)),
                    EntryKind::Commit => files.add(path, Err(Unreadable::Submodule)),
                    EntryKind::Link => files.add_link(path, String::from_utf8_lossy(data).into()),
                    _ if data.starts_with(LFS_POINTER) && !self.keeps_lfs_pointers => {
                        files.add(path, Err(Unreadable::LargeFile))
                    }
                    _ => files.add(path, Ok(data.into())),
                }
            }
        }
        files.finish()
    }

    fn tree(&self, pack: &Pack) -> Result<ObjectId, Failure> {
        let (mut id, mut buffer) = (root_of(pack, &self.commit)?, Vec::new());
        for name in clean_path(&self.directory)?.split_terminator('/') {
            let tree = pack.read(id, &mut buffer)?.into_tree();
            let mut entries = tree.into_iter().flat_map(|tree| tree.entries);
            let found = entries.find(|it| it.filename == name && it.mode.is_tree());
            id = (found
                .ok_or_else(|| {
                    NotFound.because(format!("it has no directory `{}`", self.directory))
                })?
                .oid)
                .to_owned();
        }
        Ok(id)
    }
}

fn root_of(pack: &Pack, commit: &str) -> Result<ObjectId, Failure> {
    let mut matching = pack.ids().filter(|id| id.to_string().starts_with(commit));
    let mut id = match (matching.next(), matching.next()) {
        (Some(id), None) => id,
        (Some(_), Some(_)) => {
            return Err(Setting.because(format!("several objects start with `{commit}`")));
        }
        (None, _) => {
            return Err(NotFound.because(format!("it has no branch, tag or commit `{commit}`")));
        }
    };
    loop {
        id = match pack.read(id, &mut Vec::new())? {
            ObjectRef::Tag(tag) => tag.target(),
            ObjectRef::Commit(commit) => return Ok(commit.tree()),
            _ => return Err(NotFound.because(format!("`{commit}` is not a commit"))),
        };
    }
}
