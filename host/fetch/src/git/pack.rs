//! Reads the objects of a pack that is in memory.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;

use gix_hash::{Kind::Sha1, ObjectId};
use gix_object::{Kind, ObjectRef};
use gix_pack::data::decode::entry::ResolvedBase;
use gix_pack::data::input::{BytesToEntriesIter, EntryDataMode, Mode};
use gix_pack::data::{File, Offset};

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

pub struct Pack<'a> {
    file: File<&'a [u8]>,
    offsets: HashMap<ObjectId, Offset>,
    decoded: Cell<u64>,
}

fn bad(error: impl std::fmt::Display) -> Failure {
    format!("the server sent a bad pack: {error}").into()
}

impl<'a> Pack<'a> {
    /// Few packs have a large object, so a memory budget is asked for one only if need be.
    pub fn index(bytes: &'a [u8]) -> Result<Self, Failure> {
        if belay_budget::is_in_force()
            && let Ok(pack) = Self::index_within(bytes, USUAL_OBJECT_BYTES)
        {
            return Ok(pack);
        }
        Self::index_within(bytes, MAX_OBJECT_BYTES)
    }

    fn index_within(bytes: &'a [u8], object_bytes: usize) -> Result<Self, Failure> {
        let keep = belay_budget::keep;
        // A delta is decoded beside its base and its result.
        keep(object_bytes * 3)?;
        let file = File::from_data(bytes, PathBuf::new(), Sha1).map_err(bad)?;
        let mut pack = Self {
            file: file.with_alloc_limit_bytes(Some(object_bytes)),
            offsets: HashMap::new(),
            decoded: Cell::new(0),
        };
        let entries =
            BytesToEntriesIter::new_from_header(bytes, Mode::Verify, EntryDataMode::Ignore, Sha1);
        let mut open = Vec::new();
        for entry in entries.map_err(bad)? {
            let entry = entry.map_err(bad)?;
            pack.spend(entry.decompressed_size)?;
            keep(ENTRY_BYTES)?;
            open.push(entry.pack_offset);
        }
        let (mut buffer, mut problem) = (Vec::new(), bad("it is incomplete"));
        for _ in 0..MOST_PASSES {
            for offset in std::mem::take(&mut open) {
                match pack.decode(offset, &mut buffer) {
                    Ok(kind) => {
                        let id = gix_object::compute_hash(Sha1, kind, &buffer).map_err(bad)?;
                        pack.offsets.entry(id).or_insert(offset);
                    }
                    Err(error) => {
                        pack.spend(buffer.len() as u64)?;
                        problem = error;
                        open.push(offset);
                    }
                }
            }
        }
        if open.is_empty() {
            Ok(pack)
        } else {
            Err(problem)
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.offsets.keys().copied()
    }

    pub fn read<'b>(
        &self,
        id: ObjectId,
        buffer: &'b mut Vec<u8>,
    ) -> Result<ObjectRef<'b>, Failure> {
        let offset = self.offsets.get(&id);
        let offset = offset.ok_or_else(|| format!("the server did not send the object {id}"))?;
        let kind = self.decode(*offset, buffer)?;
        ObjectRef::from_bytes(buffer, kind, Sha1)
            .map_err(|error| format!("the object {id} is damaged: {error}").into())
    }

    fn decode(&self, offset: Offset, buffer: &mut Vec<u8>) -> Result<Kind, Failure> {
        let entry = self.file.entry(offset).map_err(bad)?;
        let outcome = self.file.decode_entry(
            entry,
            buffer,
            &mut Default::default(),
            &|id, _| {
                let base = self.offsets.get(id).map(|offset| self.file.entry(*offset));
                Ok(base.transpose()?.map(ResolvedBase::InPack))
            },
            &mut gix_pack::cache::Never,
        );
        let outcome = outcome.map_err(bad)?;
        let rounds = 1 + u64::from(outcome.num_deltas) / LONGEST_DELTA_CHAIN;
        self.spend(outcome.object_size.max(1024) * rounds)
            .map(|()| outcome.kind)
    }

    fn spend(&self, bytes: u64) -> Result<(), Failure> {
        self.decoded.set(self.decoded.get().saturating_add(bytes));
        match self.decoded.get() > MAX_DECODED_BYTES {
            true => {
                Err(format!("its objects take more than {} GiB", MAX_DECODED_BYTES >> 30).into())
            }
            false => Ok(()),
        }
    }
}
