//! The objects at hand: those in the packs of this fetch, and those that earlier ones have kept.
//!
//! Each object is an entry of its own in the cache, named by its hash. So processes need no lock,
//! and an entry that is lost costs only itself. Only objects that were used are kept.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::Arc;

use belay_manifest::MAX_INPUT_BYTES;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use gix_hash::{Kind::Sha1, ObjectId};
use gix_object::{Kind, ObjectRef};

use super::pack::Pack;
use crate::{Cache, Failure};

const KINDS: [Kind; 4] = [Kind::Commit, Kind::Tree, Kind::Blob, Kind::Tag];

#[derive(Clone)]
pub struct Object {
    pub kind: Kind,
    pub data: Arc<[u8]>,
}

impl Object {
    pub fn parse(&self) -> Result<ObjectRef<'_>, Failure> {
        ObjectRef::from_bytes(&self.data, self.kind, Sha1)
            .map_err(|error| format!("a {} is damaged: {error}", self.kind).into())
    }
}

/// The part of the cache that belongs to one repository and one set of credentials.
#[derive(Clone)]
pub struct Shelf {
    pub cache: Option<Arc<dyn Cache>>,
    pub origin: String,
}

impl Shelf {
    fn identity(&self, name: &str) -> String {
        format!("git {:?} {name:?}", self.origin)
    }

    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        self.cache.as_ref()?.get(&self.identity(name))
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        if let Some(cache) = &self.cache {
            cache.put(&self.identity(name), bytes);
        }
    }

    pub fn id(&self, name: &str) -> Option<ObjectId> {
        ObjectId::from_hex(&self.get(name)?).ok()
    }

    pub fn put_id(&self, name: &str, id: ObjectId) {
        self.put(name, id.to_string().as_bytes());
    }

    pub fn object(&self, id: ObjectId) -> Option<Object> {
        let (entry, mut data) = (self.get(&id.to_string())?, Vec::new());
        let (kind, packed) = entry.split_first()?;
        DeflateDecoder::new(packed).read_to_end(&mut data).ok()?;
        let (kind, data) = (*KINDS.get(usize::from(*kind))?, data.into());
        Some(Object { kind, data })
    }

    fn put_object(&self, id: ObjectId, object: &Object) -> Option<()> {
        self.cache.as_ref()?;
        let kind = KINDS.iter().position(|it| *it == object.kind)? as u8;
        let mut entry = DeflateEncoder::new(vec![kind], Compression::fast());
        entry.write_all(&object.data).ok()?;
        self.put(&id.to_string(), &entry.finish().ok()?);
        Some(())
    }
}

/// Objects that are wanted together, as they turn up.
#[derive(Default)]
pub struct Order {
    pub missing: Vec<ObjectId>,
    pub found: HashMap<ObjectId, Object>,
    bytes: usize,
    memory: Vec<belay_budget::Taken>,
}

impl Order {
    pub fn new(mut missing: Vec<ObjectId>) -> Self {
        missing.sort();
        missing.dedup();
        Self {
            missing,
            ..Self::default()
        }
    }

    pub fn fill(&mut self, packs: &mut [Pack], shelf: &Shelf) -> Result<(), Failure> {
        for id in std::mem::take(&mut self.missing) {
            let mut sent = packs.iter_mut().rev().map(|it| it.read(id));
            let sent = sent.find_map(Result::transpose).transpose()?;
            if let Some(object) = &sent {
                shelf.put_object(id, object);
            }
            let Some(object) = sent.or_else(|| shelf.object(id)) else {
                self.missing.push(id);
                continue;
            };
            self.bytes += object.data.len();
            if self.bytes > MAX_INPUT_BYTES {
                let problem = format!("it unpacks to more than {} MiB", MAX_INPUT_BYTES >> 20);
                return Err(Failure::from(problem).advising("take a smaller directory of it"));
            }
            self.memory.push(belay_budget::take(object.data.len())?);
            self.found.insert(id, object);
        }
        Ok(())
    }
}
