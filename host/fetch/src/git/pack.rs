//! Reads the objects of a pack that is in memory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use gix_hash::{Kind::Sha1, ObjectId};
use gix_object::Kind;
use gix_pack::data::decode::entry::ResolvedBase;
use gix_pack::data::input::{BytesToEntriesIter, EntryDataMode, Mode};
use gix_pack::data::{File, Offset};

use super::objects::{Object, Shelf};
use crate::Failure;

const MAX_OBJECT_BYTES: usize = 128 << 20;
const USUAL_OBJECT_BYTES: usize = 4 << 20;
/// What the index takes for an object.
const ENTRY_BYTES: usize = 80;
/// Deltas let a small pack stand for any amount of work.
const MAX_DECODED_BYTES: u64 = 4 << 30;
const LONGEST_DELTA_CHAIN: u64 = 100;
/// Git writes a delta after its base, so one pass is the rule.
const MOST_PASSES: usize = 8;

#[derive(Clone)]
struct Bytes(Arc<Vec<u8>>);

impl std::ops::Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Clone)]
pub struct Pack {
    file: Arc<File<Bytes>>,
    entries: Arc<HashMap<ObjectId, (Offset, Kind)>>,
    /// For a thin pack, where the bases are that it leaves out.
    bases: Option<Shelf>,
    length: usize,
    decoded: u64,
}

fn bad(error: impl std::fmt::Display) -> Failure {
    format!("the server sent a bad pack: {error}").into()
}

impl Pack {
    /// Few packs have a large object, so a memory budget is asked for one only if need be.
    pub fn index(bytes: Vec<u8>, bases: Option<Shelf>) -> Result<Self, Failure> {
        let bytes = Bytes(bytes.into());
        if belay_budget::is_in_force()
            && let Ok(pack) = Self::index_within(&bytes, bases.clone(), USUAL_OBJECT_BYTES)
        {
            return Ok(pack);
        }
        Self::index_within(&bytes, bases, MAX_OBJECT_BYTES)
    }

    fn index_within(bytes: &Bytes, bases: Option<Shelf>, limit: usize) -> Result<Self, Failure> {
        // A delta is decoded beside its base and its result.
        let _room = belay_budget::take(limit * 3)?;
        let file = File::from_data(bytes.clone(), PathBuf::new(), Sha1).map_err(bad)?;
        let mut pack = Self {
            file: file.with_alloc_limit_bytes(Some(limit)).into(),
            entries: Arc::default(),
            length: bytes.len(),
            bases,
            decoded: 0,
        };
        let entries = BytesToEntriesIter::new_from_header(
            &**bytes,
            Mode::Verify,
            EntryDataMode::Ignore,
            Sha1,
        );
        let mut open = Vec::new();
        for entry in entries.map_err(bad)? {
            let entry = entry.map_err(bad)?;
            pack.spend(entry.decompressed_size)?;
            belay_budget::keep(ENTRY_BYTES)?;
            open.push(entry.pack_offset);
        }
        let (mut buffer, mut problem) = (Vec::new(), None);
        for _ in 0..MOST_PASSES {
            let count = open.len();
            problem = None;
            for offset in std::mem::take(&mut open) {
                match pack.decode(offset, &mut buffer) {
                    Ok(kind) => {
                        let id = gix_object::compute_hash(Sha1, kind, &buffer).map_err(bad)?;
                        Arc::make_mut(&mut pack.entries)
                            .entry(id)
                            .or_insert((offset, kind));
                    }
                    Err(error) => {
                        pack.spend(buffer.len() as u64)?;
                        problem = Some(error);
                        open.push(offset);
                    }
                }
            }
            if open.len() == count {
                break;
            }
        }
        // The bases of a thin pack's other directories have not been kept, and are not missed.
        problem
            .filter(|_| pack.bases.is_none())
            .map_or(Ok(pack), Err)
    }

    /// For another checkout, whose work is counted apart.
    pub fn afresh(&self) -> Self {
        let decoded = 0;
        Self {
            decoded,
            ..self.clone()
        }
    }

    pub fn bytes(&self) -> usize {
        self.length + self.entries.len() * ENTRY_BYTES
    }

    pub fn commits(&self) -> impl Iterator<Item = ObjectId> {
        let commits = (self.entries.iter()).filter(|(_, (_, kind))| *kind == Kind::Commit);
        commits.map(|(id, _)| *id)
    }

    pub fn read(&mut self, id: ObjectId) -> Result<Option<Object>, Failure> {
        let (Some(&(offset, _)), mut buffer) = (self.entries.get(&id), Vec::new()) else {
            return Ok(None);
        };
        let kind = match self.decode(offset, &mut buffer) {
            // The cache has lost the base since.
            Err(_) if self.bases.is_some() => return Ok(None),
            outcome => outcome?,
        };
        let data = buffer.into();
        Ok(Some(Object { kind, data }))
    }

    fn decode(&mut self, offset: Offset, buffer: &mut Vec<u8>) -> Result<Kind, Failure> {
        let entry = self.file.entry(offset).map_err(bad)?;
        let outcome = self.file.decode_entry(
            entry,
            buffer,
            &mut Default::default(),
            &|id, out| {
                if let Some((offset, _)) = self.entries.get(id) {
                    return Ok(Some(ResolvedBase::InPack(self.file.entry(*offset)?)));
                }
                let base = self.bases.as_ref().and_then(|it| it.object(id.to_owned()));
                Ok(base.map(|Object { kind, data }| {
                    *out = data.to_vec();
                    let end = out.len();
                    ResolvedBase::OutOfPack { kind, end }
                }))
            },
            &mut gix_pack::cache::Never,
        );
        let outcome = outcome.map_err(bad)?;
        let rounds = 1 + u64::from(outcome.num_deltas) / LONGEST_DELTA_CHAIN;
        self.spend(outcome.object_size.max(1024) * rounds)
            .map(|()| outcome.kind)
    }

    fn spend(&mut self, bytes: u64) -> Result<(), Failure> {
        self.decoded = self.decoded.saturating_add(bytes);
        match self.decoded > MAX_DECODED_BYTES {
            true => {
                Err(format!("its objects take more than {} GiB", MAX_DECODED_BYTES >> 30).into())
            }
            false => Ok(()),
        }
    }
}
