//! Unpacks a `.tgz` chart in memory.

use std::io::{self, Read};

use belay_go::path;
use belay_sdk::Failure;
use bstr::ByteSlice;
use flate2::bufread::MultiGzDecoder;
use tar::{Archive, EntryType};

use super::File;
use super::load::Budget;

/// Its files, without the directory that holds them all.
pub fn unpack(packed: &[u8], origin: &str, budget: &mut Budget) -> Result<Vec<File>, Failure> {
    if !packed.starts_with(&[0x1f, 0x8b]) {
        return Err(Failure::new(format!(
            "`{origin}` is not a chart: give a directory with a Chart.yaml, or a .tgz"
        )));
    }
    let damaged = |error: io::Error| Failure::new(format!("cannot unpack `{origin}`: {error}"));
    // Also bounds long names and the like, which the reader takes in before an entry shows.
    let mut archive = Archive::new(MultiGzDecoder::new(packed).take(budget.bytes_left() as u64));
    let mut files = Vec::new();
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let stored = entry.path_bytes().to_str_lossy().replace('\\', "/");
        let size = usize::try_from(entry.size()).unwrap_or(usize::MAX);
        budget.spend(
            size.saturating_add(stored.len()).saturating_add(PADDING),
            origin,
        )?;
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular => {}
            _ => {
                return Err(Failure::new(format!(
                    "`{stored}` in `{origin}` is a link or a device, not a file"
                )));
            }
        }
        let Some((_, below)) = stored.split_once('/') else {
            // macOS keeps the top directory's attributes in a file beside it.
            if stored.starts_with("._") {
                continue;
            }
            return Err(Failure::new(format!(
                "`{stored}` in `{origin}` is outside the chart's directory"
            )));
        };
        let name = path::clean(below);
        if stored.starts_with('/')
            || stored.starts_with("../")
            || name.starts_with('/')
            || matches!(name.split('/').next(), Some("." | ".."))
        {
            return Err(Failure::new(format!(
                "`{stored}` in `{origin}` leaves the chart"
            )));
        }
        let mut data = vec![0; size];
        entry.read_exact(&mut data).map_err(damaged)?;
        files.push(File::new(name, origin, &data));
    }
    Ok(files)
}

/// An entry's header and the most that rounding to blocks can add.
const PADDING: usize = 1024;
