//! A file that is read, from the disk or from git, when it is first asked for.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use belay_manifest::MAX_INPUT_BYTES;

use crate::directory::command;
use crate::files::{Node, Unreadable};
use crate::layer::Entry;

pub(crate) struct Deferred {
    place: Place,
    /// That of its blob, if git has one like it.
    pub(super) id: Option<String>,
    node: OnceLock<Node>,
}

pub(super) enum Place {
    Disk(PathBuf),
    Git(Arc<Blobs>),
}

impl Deferred {
    pub(super) fn entry(place: Place, id: Option<&str>) -> Entry {
        let (id, node) = (id.map(Into::into), OnceLock::new());
        Entry::Deferred(Arc::new(Self { place, id, node }))
    }

    pub fn node(&self) -> &Node {
        self.node.get_or_init(|| {
            let bytes = match &self.place {
                Place::Disk(path) => File::open(path).and_then(|file| {
                    let size = file.metadata()?.len();
                    read(file, size)
                }),
                Place::Git(blobs) => blobs.read(self.id.as_deref().unwrap_or_default()),
            };
            let reason = |error: io::Error| Unreadable::Unfetched(error.to_string().into());
            bytes.map(Into::into).map_err(reason)
        })
    }
}

fn read(from: impl Read, size: u64) -> io::Result<Vec<u8>> {
    if size > MAX_INPUT_BYTES as u64 {
        let limit = MAX_INPUT_BYTES >> 20;
        return Err(io::Error::other(format!("it has more than {limit} MiB")));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    from.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A repository's blobs, from one git process that starts when the first is needed.
pub(super) struct Blobs {
    root: PathBuf,
    reader: Mutex<Option<Reader>>,
}

struct Reader(Child, BufReader<ChildStdout>);

impl Blobs {
    pub fn of(root: &Path) -> Arc<Self> {
        let (root, reader) = (root.into(), Mutex::default());
        Arc::new(Self { root, reader })
    }

    pub fn read(&self, id: &str) -> io::Result<Vec<u8>> {
        let mut kept = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let mut reader = kept.take().map_or_else(|| Reader::start(&self.root), Ok)?;
        // After a failure it may be in the middle of an answer.
        reader.read(id).inspect(|_| *kept = Some(reader))
    }
}

impl Reader {
    fn start(root: &Path) -> io::Result<Self> {
        let mut git = command(root);
        git.args(["cat-file", "--batch"]).stderr(Stdio::null());
        let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self(child, BufReader::new(answers)))
    }

    fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let (Self(child, answers), mut header) = (self, String::new());
        let questions = child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        questions.write_all(format!("{id}\n").as_bytes())?;
        answers.read_line(&mut header)?;
        let size = header.trim_end().split_once(" blob ");
        let size = size.and_then(|it| it.1.parse().ok());
        let size = size.ok_or_else(|| io::Error::other(format!("git lacks its blob {id}")))?;
        let bytes = read(&mut *answers, size)?;
        answers.read_exact(&mut [0])?;
        Ok(bytes)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
