//! Reads tar and zip archives, within limits.

use std::io::{self, Cursor, Read};
use std::path::{Component, Path, PathBuf};

use belay_manifest::MAX_INPUT_BYTES;
use flate2::read::MultiGzDecoder;

use crate::Failure;
use crate::files::{Files, Unpacking, clean_path, join};

/// The file that makes an archive a chart, which stays packed.
pub const CHART_FILE: &str = "Chart.yaml";
const MOST_ENTRIES: usize = 50_000;
const ZIP: &[u8] = b"PK\x03\x04";
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
/// In a layer, these remove a file, or all in a directory, of the layers below.
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..opq";

pub fn is_gzip(mut content: impl Read) -> bool {
    let mut start = [0; 2];
    content.read_exact(&mut start).is_ok() && start == [0x1f, 0x8b]
}

pub fn is_chart(bytes: &[u8]) -> io::Result<bool> {
    let mut archive = open(bytes);
    for entry in archive.entries()?.take(MOST_ENTRIES) {
        let path = relative(&entry?.path()?)?;
        if path.iter().count() == 2 && path.ends_with(CHART_FILE) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn is_archive(bytes: &[u8]) -> bool {
    is_tar(bytes) || bytes.starts_with(ZIP)
}

fn is_tar(bytes: &[u8]) -> bool {
    is_gzip(bytes) || bytes.get(257..262) == Some(b"ustar")
}

/// A tar, tgz or zip archive, which must have no path or link that leaves it.
pub fn unpack(bytes: &[u8]) -> io::Result<Files> {
    let mut files = Unpacking::new(MOST_ENTRIES);
    match bytes.starts_with(ZIP) {
        true => unzip(bytes, &mut files)?,
        false => untar(bytes, &mut files, false)?,
    }
    files.finish().map_err(io::Error::other)
}

/// An image's files, as far as its layers have been added.
pub struct Layers(Unpacking);

impl Default for Layers {
    fn default() -> Self {
        Self(Unpacking::new(MOST_ENTRIES))
    }
}

impl Layers {
    /// A layer that is no archive is the file that its `title` names.
    pub fn with(mut self, layer: &[u8], title: Option<&str>) -> io::Result<Self> {
        match title.filter(|_| !is_tar(layer)) {
            Some(title) => {
                self.0.count(layer.len() as u64).map_err(io::Error::other)?;
                self.0.add(inside(title.as_ref())?, Ok(layer.into()));
            }
            None if layer.starts_with(ZSTD) => {
                return Err(io::Error::other(
                    "layers compressed with zstd are not supported",
                ));
            }
            None => {
                // First, since they do not apply to what this layer adds.
                self.white_out(layer)?;
                untar(layer, &mut self.0, true)?;
            }
        }
        Ok(self)
    }

    fn white_out(&mut self, layer: &[u8]) -> io::Result<()> {
        for entry in open(layer).entries()?.take(MOST_ENTRIES) {
            let path = in_image(&entry?.path()?)?;
            let (directory, name) = path.rsplit_once('/').unwrap_or(("", &path));
            match name.strip_prefix(WHITEOUT) {
                Some(OPAQUE) => self.0.remove(directory),
                Some(name) => self.0.remove(&join(directory, name)),
                None => {}
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Files, Failure> {
        self.0.finish()
    }
}

/// A layer is of a whole file system, so it may have absolute paths and links, and devices.
fn untar(bytes: &[u8], files: &mut Unpacking, is_layer: bool) -> io::Result<()> {
    let place = if is_layer { in_image } else { inside };
    for entry in open(bytes).entries()? {
        let mut entry = entry?;
        let (path, kind) = (place(&entry.path()?)?, entry.header().entry_type());
        files.count(entry.size()).map_err(io::Error::other)?;
        let is_whiteout = is_layer
            && path
                .rsplit('/')
                .next()
                .is_some_and(|it| it.starts_with(WHITEOUT));
        let target = entry.link_name()?.map(|it| it.into_owned());
        match target {
            _ if is_whiteout || kind.is_dir() || kind.is_pax_global_extensions() => {}
            _ if kind.is_file() => files.add(path, Ok(read(entry.size(), &mut entry)?.into())),
            Some(target) if kind.is_hard_link() => {
                let to_root = "../".repeat(path.matches('/').count());
                files.add_link(path, to_root + &place(&target)?);
            }
            Some(target) if is_layer => files.add_link(path, target.to_string_lossy().into()),
            Some(target) => add_link(files, path, target.to_string_lossy().into())?,
            None if is_layer => {}
            None => {
                return Err(io::Error::other(format!(
                    "`{path}` is a link or a special file"
                )));
            }
        }
    }
    Ok(())
}

fn unzip(bytes: &[u8], files: &mut Unpacking) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let path = inside(entry.name()?.replace('\\', "/").as_ref())?;
        files.count(entry.size()).map_err(io::Error::other)?;
        let content = read(entry.size(), &mut entry)?;
        if entry.is_symlink() {
            add_link(files, path, String::from_utf8_lossy(&content).into())?;
        } else if !entry.is_dir() && !path.starts_with("__MACOSX/") {
            files.add(path, Ok(content.into()));
        }
    }
    Ok(())
}

fn read(size: u64, entry: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    match entry.take(size + 1).read_to_end(&mut content)? as u64 == size {
        true => Ok(content),
        false => Err(io::Error::other(
            "an entry is not of the size that it states",
        )),
    }
}

fn add_link(files: &mut Unpacking, path: String, target: String) -> io::Result<()> {
    if target.starts_with('/') || clean_path(&format!("{path}/../{target}")).is_err() {
        return Err(io::Error::other(format!(
            "`{path}` is a link that leaves the archive"
        )));
    }
    files.add_link(path, target);
    Ok(())
}

fn inside(path: &Path) -> io::Result<String> {
    clean_path(&relative(path)?.to_string_lossy()).map_err(io::Error::other)
}

fn in_image(path: &Path) -> io::Result<String> {
    inside(path.strip_prefix("/").unwrap_or(path))
}

fn open(bytes: &[u8]) -> tar::Archive<impl Read> {
    let plain: Box<dyn Read> = match is_gzip(bytes) {
        true => Box::new(MultiGzDecoder::new(bytes)),
        false => Box::new(bytes),
    };
    tar::Archive::new(plain.take(MAX_INPUT_BYTES as u64).chain(TooLarge))
}

/// Stands at the limit. A whole archive marks its own end, so no reader of one gets here.
struct TooLarge;

impl Read for TooLarge {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(format!(
            "it is cut short, or unpacks to more than {} MiB",
            MAX_INPUT_BYTES >> 20
        )))
    }
}

fn relative(path: &Path) -> io::Result<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| match part {
            Component::Normal(name) => Ok(name),
            _ => Err(io::Error::other(format!(
                "the path `{}` leaves the archive",
                path.display()
            ))),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};
    use tar::EntryType;

    use super::*;

    fn archive(entries: &[(&str, EntryType, u64)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, kind, size) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(*size);
            header.set_cksum();
            builder.append(&header, io::repeat(0).take(*size)).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn a_chart_is_known_by_the_file_in_its_top_directory() {
        for (path, want) in [
            ("db/Chart.yaml", true),
            ("./db/Chart.yaml", true),
            ("repo/db/Chart.yaml", false),
        ] {
            let bytes = archive(&[(path, EntryType::Regular, 1)]);
            assert_eq!(is_chart(&bytes).unwrap(), want, "{path}");
        }
    }

    #[test]
    fn a_layer_removes_only_from_those_below_it() {
        let layer = |paths: &[&str]| {
            archive(&Vec::from_iter(
                paths.iter().map(|it| (*it, EntryType::Regular, 1)),
            ))
        };
        let lower = layer(&["/a/old", "b/gone", "b/kept", "c/d/e"]);
        let upper = layer(&["a/new", "a/.wh..wh..opq", "b/.wh.gone", ".wh.c"]);
        let layers = Layers::default()
            .with(&lower, None)
            .unwrap()
            .with(&upper, None)
            .unwrap();
        let files = layers
            .with(b"a: 1", Some("plain.yaml"))
            .unwrap()
            .finish()
            .unwrap();
        assert_eq!(format!("{files:?}"), r#"["a/new", "b/kept", "plain.yaml"]"#);
    }

    #[test]
    fn what_could_do_harm_is_refused() {
        let huge = MAX_INPUT_BYTES as u64 + 1;
        for (entry, want) in [
            (("a/../../b", EntryType::Regular, 1), "leaves the archive"),
            (("/b", EntryType::Regular, 1), "leaves the archive"),
            (("link", EntryType::Symlink, 0), "is a link"),
            (("bomb", EntryType::Regular, huge), "more than 128 MiB"),
        ] {
            let error = unpack(&archive(&[entry])).unwrap_err().to_string();
            assert!(error.contains(want), "{}: {error}", entry.0);
        }
    }
}
