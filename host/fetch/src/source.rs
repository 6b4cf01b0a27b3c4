//! A file or a directory of input, wherever it came from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_manifest::MAX_INPUT_BYTES;
use walkdir::WalkDir;

use crate::files::Node;
use crate::{Error, Files, Snapshot, archive};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Clone, Debug)]
pub struct Source {
    /// What the user calls it.
    pub name: String,
    pub(crate) content: Content,
    /// All of the repository that it is a part of, and its path in that.
    pub(crate) within: Option<(Files, String)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    /// Canonical paths.
    Directory(PathBuf),
    File(PathBuf),
    /// What can be read only once.
    Memory(Arc<[u8]>),
    /// A gzipped archive of a chart.
    Chart(Arc<[u8]>),
    /// What was fetched or unpacked.
    Files(Files),
}

impl Source {
    /// A file, a directory, or `-` for standard input.
    pub fn local(argument: &str) -> Result<Self, Error> {
        let memory = |name: &str, bytes| Self::in_memory(name.into(), bytes);
        if argument == "-" {
            return Ok(memory(
                "stdin",
                read_limited("stdin", io::stdin(), MAX_INPUT_BYTES)?,
            ));
        }
        let path = Path::new(argument);
        let metadata = path.metadata().map_err(unreadable(argument))?;
        if !metadata.is_dir() && !metadata.is_file() {
            return Ok(memory(
                argument,
                read_limited(
                    argument,
                    File::open(path).map_err(unreadable(argument))?,
                    MAX_INPUT_BYTES,
                )?,
            ));
        }
        let path = path.canonicalize().map_err(unreadable(argument))?;
        let name = Some(argument.trim_end_matches('/'))
            .filter(|name| !name.is_empty())
            .unwrap_or(argument)
            .into();
        Ok(Self {
            name,
            content: if metadata.is_dir() {
                Content::Directory(path)
            } else {
                Content::File(path)
            },
            within: None,
        })
    }

    pub fn in_memory(name: String, bytes: Vec<u8>) -> Self {
        Self {
            name,
            content: Content::Memory(bytes.into()),
            within: None,
        }
    }

    pub fn of_files(name: String, files: Files) -> Self {
        Self {
            name,
            content: Content::Files(files),
            within: None,
        }
    }

    pub(crate) fn within(self, repository: Files, path: String) -> Self {
        let within = Some((repository, path));
        Self { within, ..self }
    }

    /// Its canonical path, if it is a directory that is read straight from the disk.
    pub fn directory_on_disk(&self) -> Option<&Path> {
        match &self.content {
            Content::Directory(path) => Some(path),
            _ => None,
        }
    }

    /// If this is a gzipped archive, its files. A chart stays packed, as its rules differ then.
    pub fn unpacked(self) -> Result<Self, Error> {
        let bytes: Arc<[u8]> = match &self.content {
            Content::Memory(bytes) if archive::is_gzip(&**bytes) => bytes.clone(),
            Content::File(path) if File::open(path).is_ok_and(archive::is_gzip) => {
                read_file(&self.name, path, &mut { MAX_INPUT_BYTES })?.into()
            }
            _ => return Ok(self),
        };
        let name = self.name.clone();
        let unpack = || {
            if archive::is_chart(&bytes)? {
                let content = Content::Chart(bytes);
                return Ok(Self { content, ..self });
            }
            let files = archive::unpack(&bytes)?.without_top_directory();
            Ok(Self::of_files(self.name, files))
        };
        unpack().map_err(|source| Error::Unpack { name, source })
    }

    /// To be put among an app's other files. An archive is unpacked.
    pub fn into_files(self) -> Result<Files, Error> {
        let Self { name, content, .. } = self.clone().unpacked()?;
        match content {
            Content::Directory(path) => {
                let snapshot = Snapshot::of_directory(&path).map_err(unreadable(&name))?;
                snapshot.source(&name, "", "")?.into_files()
            }
            Content::Files(files) => Ok(files),
            Content::Chart(bytes) => match archive::unpack(&bytes) {
                Ok(files) => Ok(files.without_top_directory()),
                Err(source) => Err(Error::Unpack { name, source }),
            },
            Content::File(_) | Content::Memory(_) => {
                let mut file = PathBuf::from(Path::new(&name).file_name().unwrap_or_default());
                if file.extension().is_none() {
                    file.set_extension("yaml");
                }
                let mut files = Files::default();
                for (_, bytes) in self.read(&mut { MAX_INPUT_BYTES })? {
                    let inserted = files.insert(&file.to_string_lossy(), bytes);
                    inserted
                        .map_err(io::Error::other)
                        .map_err(unreadable(&name))?;
                }
                Ok(files)
            }
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.content, Content::Directory(_) | Content::Files(_))
    }

    /// Whether this is a directory or a chart with a file of that name in it.
    pub fn has_file(&self, name: &str) -> bool {
        match &self.content {
            Content::Directory(path) => !name.contains('/') && path.join(name).is_file(),
            Content::Files(files) => !name.contains('/') && files.get(name).is_some(),
            Content::Chart(_) => name == archive::CHART_FILE,
            Content::File(_) | Content::Memory(_) => false,
        }
    }

    /// The source itself or, for a directory, the YAML and JSON files below it in name order,
    /// hidden ones aside.
    /// `room` is what is left of the limit on all input.
    pub fn read(&self, room: &mut usize) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let root = match &self.content {
            Content::Memory(bytes) | Content::Chart(bytes) => {
                return Ok(vec![(self.name.clone(), bytes.to_vec())]);
            }
            Content::File(path) => {
                return Ok(vec![(
                    self.name.clone(),
                    read_file(&self.name, path, room)?,
                )]);
            }
            Content::Files(files) => {
                let read = |(path, node): (&str, &Node)| {
                    let name = format!("{}/{path}", self.name);
                    let bytes =
                        (node.clone().map_err(io::Error::other)).map_err(unreadable(&name))?;
                    *room = (room.checked_sub(bytes.len()))
                        .ok_or_else(|| Error::TooLarge(name.clone()))?;
                    Ok((name, bytes.to_vec()))
                };
                return files.manifests().map(read).collect();
            }
            Content::Directory(root) => root,
        };
        self.walk(root, false, room)
    }

    /// The YAML and JSON files of a local directory that [`Self::read`] passes over as hidden.
    pub fn read_hidden(&self, room: &mut usize) -> Result<Vec<(String, Vec<u8>)>, Error> {
        match &self.content {
            Content::Directory(root) => self.walk(root, true, room),
            _ => Ok(Vec::new()),
        }
    }

    /// Reads either the hidden files, or the others.
    fn walk(
        &self,
        root: &Path,
        hidden: bool,
        room: &mut usize,
    ) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let is_hidden = |path: &Path| {
            let mut names = path.strip_prefix(root).unwrap_or(path).iter();
            names.any(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        let name_of = |path: &Path| {
            Path::new(&self.name)
                .join(path.strip_prefix(root).unwrap_or(path))
                .display()
                .to_string()
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| {
                !is_hidden(entry.path()) || (hidden && entry.file_name() != ".git")
            })
        {
            let entry = match entry {
                Ok(entry) => entry,
                // A dead link is a loss only if it would have been read.
                Err(error)
                    if error
                        .io_error()
                        .is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
                        && !error.path().is_some_and(is_manifest) =>
                {
                    continue;
                }
                Err(error) => {
                    return Err(Error::Read {
                        name: error.path().map_or_else(|| self.name.clone(), name_of),
                        source: error.into(),
                    });
                }
            };
            if entry.file_type().is_file()
                && is_manifest(entry.path())
                && is_hidden(entry.path()) == hidden
            {
                let name = name_of(entry.path());
                files.push((name.clone(), read_file(&name, entry.path(), room)?));
            }
        }
        Ok(files)
    }
}

pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

fn read_file(name: &str, path: &Path, room: &mut usize) -> Result<Vec<u8>, Error> {
    let file = File::open(path).map_err(unreadable(name))?;
    if file
        .metadata()
        .is_ok_and(|metadata| metadata.len() > *room as u64)
    {
        return Err(Error::TooLarge(name.into()));
    }
    let bytes = read_limited(name, file, *room)?;
    *room -= bytes.len();
    Ok(bytes)
}

fn read_limited(name: &str, reader: impl Read, limit: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    reader
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable(name))?;
    if bytes.len() > limit {
        return Err(Error::TooLarge(name.into()));
    }
    Ok(bytes)
}

pub(crate) fn unreadable(name: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Read {
        name: name.into(),
        source,
    }
}
