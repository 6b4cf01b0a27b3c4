//! Stores a value of any size as immutable ConfigMaps or Secrets.

use std::collections::HashSet;
use std::io::{BufWriter, Read};
use std::time::Duration;

use base64::prelude::*;
use belay_manifest::Object;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use futures::future::{join_all, try_join_all};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format::{FORMAT, check_format};
use super::{App, Blob, nonce};
use crate::{Cluster, Error, Mode, Preconditions, Resource, Scope};

/// An object holds 1 MiB.
const PART_BYTES: usize = 768 << 10;
const MAX_PARTS: usize = 512;
const MAX_PLAIN_BYTES: u64 = 1 << 30;
/// Leaves half of the head to the history.
const MAX_INLINE_BYTES: usize = 384 << 10;
const MOST_CONFLICTS: u32 = 20;

/// One kind of stored value, and the kind of object that holds it.
#[derive(Clone, Copy)]
pub struct RecordKind {
    role: &'static str,
    kind: &'static str,
    plural: &'static str,
    field: &'static str,
}

pub const INVENTORIES: RecordKind = RecordKind {
    role: "inventory",
    kind: "ConfigMap",
    plural: "configmaps",
    field: "binaryData",
};
pub const REVISIONS: RecordKind = RecordKind {
    role: "revision",
    kind: "Secret",
    plural: "secrets",
    field: "data",
};

impl RecordKind {
    pub fn scope(self, app: &App) -> Scope {
        Scope::new(Resource::core(self.kind, self.plural), &app.namespace)
    }

    fn name(self, app: &App, blob: &Blob, index: usize) -> String {
        format!("belay-{}.{}.{}-{index}", self.role, app.name, blob.id)
    }

    /// The ID in the name of a part.
    pub fn blob_of(name: &str) -> Option<&str> {
        Some(name.rsplit_once('.')?.1.split_once('-')?.0)
    }

    pub fn names(self, app: &App, blob: &Blob) -> Vec<String> {
        let indexes = 0..blob.parts.min(MAX_PARTS);
        indexes.map(|index| self.name(app, blob, index)).collect()
    }

    pub fn pack(self, app: &App, value: &impl Serialize) -> Result<Parcel, Error> {
        let bytes = compress(value).map_err(|error| Error::Record {
            name: app.record_name(),
            problem: error.to_string(),
        })?;
        let blob = Blob {
            id: nonce(),
            parts: bytes.len().div_ceil(PART_BYTES),
            format: FORMAT,
            inline: String::new(),
        };
        let parts = bytes.chunks(PART_BYTES).enumerate().map(|(index, chunk)| {
            let mut part = app.record(self.kind, &self.name(app, &blob, index), self.role);
            part.set(&["immutable"], true);
            part.set(&[self.field, "part"], BASE64_STANDARD.encode(chunk));
            part
        });
        Ok(Parcel {
            record_kind: self,
            scope: self.scope(app),
            unsent: parts.collect(),
            blob,
            bytes,
        })
    }

    pub async fn get<T: DeserializeOwned>(
        self,
        cluster: &Cluster,
        app: &App,
        blob: &Blob,
    ) -> Result<T, Error> {
        let first = self.name(app, blob, 0);
        check_format(&first, blob.format)?;
        let scope = &self.scope(app);
        let reads = (0..blob.parts.min(MAX_PARTS)).map(|index| async move {
            let name = self.name(app, blob, index);
            let part = cluster.get(scope, &name).await?;
            let bytes = part.and_then(|part| {
                BASE64_STANDARD
                    .decode(part.text(&[self.field, "part"]))
                    .ok()
            });
            bytes.ok_or_else(|| app.damaged(&name, &format!("this {} is missing", self.kind)))
        });
        let refused = |refusal| Error::memory(&format!("read {first}"), refusal);
        // In base64, decoded, and joined.
        let taken = belay_budget::take(blob.parts.min(MAX_PARTS) * PART_BYTES * 4);
        let mut taken = taken.map_err(refused)?;
        let mut bytes = try_join_all(reads).await?.concat();
        bytes.extend(BASE64_STANDARD.decode(&blob.inline).unwrap_or_default());
        // gzip's checksum shows damage. The parser's message is left out, as it may quote a Secret.
        let unzipped = GzDecoder::new(bytes.as_slice()).take(MAX_PLAIN_BYTES);
        let plain = taken.read(unzipped).map_err(refused)?.ok();
        belay_budget::keep(plain.as_deref().map_or(0, belay_budget::json_bytes))
            .map_err(refused)?;
        plain
            .and_then(|plain| serde_json::from_slice(&plain).ok())
            .ok_or_else(|| app.damaged(&first, "it is damaged"))
    }

    /// The metadata of all the app's parts.
    pub async fn list(self, cluster: &Cluster, app: &App) -> Result<Vec<Object>, Error> {
        let scope = self.scope(app).labelled(app.records_selector(self.role));
        cluster.list_metadata(&scope).await
    }

    /// Deletes every part but those of `kept`: the replaced ones, and those that a crash left.
    pub async fn sweep<'a>(
        self,
        cluster: &Cluster,
        app: &App,
        kept: impl IntoIterator<Item = &'a Blob>,
    ) -> Result<(), Error> {
        let kept = kept.into_iter().flat_map(|blob| self.names(app, blob));
        let kept: HashSet<String> = kept.collect();
        let parts = self.list(cluster, app).await?;
        let mut names: Vec<String> = parts.iter().map(|part| part.name().into()).collect();
        names.retain(|name| !kept.contains(name));
        self.delete(cluster, app, &names).await
    }

    pub async fn delete(self, cluster: &Cluster, app: &App, names: &[String]) -> Result<(), Error> {
        let (scope, any) = (self.scope(app), Preconditions::default());
        let delete = |name| cluster.delete(&scope, name, &any, Mode::Write);
        let deletes: Vec<_> = names.iter().map(String::as_str).map(delete).collect();
        try_join_all(deletes).await.map(drop)
    }
}

/// A value on its way to being stored.
pub struct Parcel {
    pub record_kind: RecordKind,
    pub blob: Blob,
    pub unsent: Vec<Object>,
    scope: Scope,
    bytes: Vec<u8>,
}

impl Parcel {
    /// After a failure, another call sends only the parts that are still missing.
    pub async fn send(&mut self, cluster: &Cluster) -> Result<(), Error> {
        let scope = &self.scope;
        let creates = self.unsent.iter().map(|part| create(cluster, scope, part));
        let results = join_all(creates.collect::<Vec<_>>()).await;
        let mut failed = results.iter().map(Result::is_err);
        self.unsent.retain(|_| failed.next().unwrap_or(true));
        results.into_iter().collect()
    }

    /// The value in a form that the head can hold, if it is small enough.
    pub fn inline(&self) -> Option<Blob> {
        (self.bytes.len() <= MAX_INLINE_BYTES).then(|| Blob {
            parts: 0,
            inline: BASE64_STANDARD.encode(&self.bytes),
            ..self.blob.clone()
        })
    }
}

async fn create(cluster: &Cluster, scope: &Scope, part: &Object) -> Result<(), Error> {
    let mut contention = Contention::default();
    loop {
        let Err(error) = cluster.create(scope, part, Mode::Write).await else {
            return Ok(());
        };
        // The name is random, so if it is there, an attempt whose answer was lost made it.
        if error.has_code(409) && cluster.get(scope, part.name()).await?.is_some() {
            return Ok(());
        }
        contention.outwait(error).await?;
    }
}

/// A ResourceQuota answers 409 when too many write at once, though nothing is wrong with the write.
#[derive(Default)]
pub struct Contention(u32);

impl Contention {
    /// Pauses before another attempt, or gives up with `error`.
    pub async fn outwait(&mut self, error: Error) -> Result<(), Error> {
        if !error.has_code(409) || self.0 == MOST_CONFLICTS {
            return Err(error);
        }
        self.0 += 1;
        let pause = fastrand::u64(..10 << self.0.min(6));
        tokio::time::sleep(Duration::from_millis(pause)).await;
        Ok(())
    }
}

fn compress(value: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(3)));
    serde_json::to_writer(&mut writer, value)?;
    writer.into_inner()?.finish()
}
