//! Helm's own records: a Secret or a ConfigMap for each revision of a release.

use std::io::{Read, Write};

use base64::prelude::*;
use belay_cluster::records::{Predecessor, Store};
use belay_cluster::{Cluster, Mode, Resource, Scope};
use belay_manifest::{MAX_INPUT_BYTES, Object, Reader};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use super::ReleaseRef;
use crate::Error;

const PREFIX: &str = "sh.helm.release.v1.";
/// The label `owner` of the records that Helm sees, and of those that a takeover has hidden.
pub const SEEN: &str = "helm";
pub const HIDDEN: &str = "belay";

/// One revision's Secret or ConfigMap, without its data.
pub struct Record {
    scope: Scope,
    metadata: Object,
}

impl Record {
    pub fn revision(&self) -> u32 {
        let label = self.metadata.label("version").unwrap_or_default();
        label.parse().unwrap_or_default()
    }

    pub fn status(&self) -> &str {
        self.metadata.label("status").unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace()
    }

    pub fn damaged(&self, problem: impl ToString) -> Error {
        Error::Release {
            name: self.metadata.name().into(),
            problem: problem.to_string(),
        }
    }

    pub async fn read(&self, cluster: &Cluster) -> Result<Value, Error> {
        let record = cluster.get(&self.scope, self.metadata.name()).await?;
        let record = record.ok_or_else(|| self.damaged("it has just been deleted"))?;
        unpack(&record).map_err(|problem| self.damaged(problem))
    }

    async fn patch(&self, cluster: &Cluster, patch: Value) -> Result<(), Error> {
        let patched = cluster.merge_patch(&self.scope, self.metadata.name(), &patch);
        Ok(patched.await.map(drop)?)
    }

    pub async fn reveal(&self, cluster: &Cluster) -> Result<(), Error> {
        let patch = json!({"metadata": {"labels": {"owner": SEEN}, "ownerReferences": null}});
        self.patch(cluster, patch).await
    }

    pub async fn supersede(&self, cluster: &Cluster) -> Result<(), Error> {
        let mut content = self.read(cluster).await?;
        content["info"]["status"] = "superseded".into();
        let data = pack(&content, &self.scope).map_err(|error| self.damaged(error))?;
        let patch = json!({"metadata": {"labels": {"status": "superseded"}}, "data": data});
        self.patch(cluster, patch).await
    }
}

/// Whoever may write a Secret can make a record, and a small one unpacks to any size.
fn unpack(record: &Object) -> Result<Value, String> {
    const DAMAGED: &str = "it is damaged";
    let mut bytes = BASE64_STANDARD.decode(record.text(&["data", "release"]));
    if record.is_secret() {
        bytes = bytes.and_then(|it| BASE64_STANDARD.decode(it));
    }
    let bytes = bytes.map_err(|_| DAMAGED)?;
    let unzipped = GzDecoder::new(bytes.as_slice()).take(MAX_INPUT_BYTES as u64 + 1);
    let mut taken = belay_budget::Taken::nothing();
    let json = taken.read(unzipped).map_err(|it| it.to_string())?;
    let json = json.map_err(|_| DAMAGED)?;
    let weight = belay_budget::weigh_json(&json);
    if json.len() > MAX_INPUT_BYTES || weight > Reader::MAX_PARSED_BYTES {
        return Err(format!(
            "it takes more than the limit of {} MiB unpacked, or {} MiB parsed",
            MAX_INPUT_BYTES >> 20,
            Reader::MAX_PARSED_BYTES >> 20
        ));
    }
    belay_budget::keep(weight).map_err(|it| it.to_string())?;
    let content = serde_json::from_slice::<Value>(&json).ok();
    Ok(content.filter(|it| it["info"].is_object()).ok_or(DAMAGED)?)
}

/// The `data` of a record in `scope`.
fn pack(content: &Value, scope: &Scope) -> std::io::Result<Value> {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::best());
    zipped.write_all(content.to_string().as_bytes())?;
    let mut text = BASE64_STANDARD.encode(zipped.finish()?);
    if scope.resource.kind == "Secret" {
        text = BASE64_STANDARD.encode(text);
    }
    Ok(json!({"release": text}))
}

/// Stores `content` in the same kind of object as `sibling`, or else in a Secret.
pub async fn create(
    cluster: &Cluster,
    storage: &str,
    sibling: Option<&Record>,
    content: &Value,
) -> Result<(), Error> {
    let secrets = || Scope::new(Resource::core("Secret", "secrets"), storage);
    let scope = sibling.map_or_else(secrets, |it| it.scope.clone());
    let release = content["name"].as_str().unwrap_or_default();
    let version = &content["version"];
    let name = format!("{PREFIX}{release}.v{version}");
    let data = pack(content, &scope).map_err(|error| Error::Release {
        name: name.clone(),
        problem: error.to_string(),
    })?;
    let labels = json!({"name": release, "owner": SEEN, "status": content["info"]["status"], "version": version.to_string()});
    let fields = json!({"metadata": {"labels": labels}, "data": data});
    let mut record = Object::new("v1", &scope.resource.kind, storage, &name, fields);
    if record.is_secret() {
        record.set(&["type"], "helm.sh/release.v1");
    }
    cluster.create(&scope, &record, Mode::Write).await?;
    Ok(())
}

/// In `namespace`, or in all if it is empty; the newest first. Someone who may not list them finds none.
pub async fn list(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    owner: &str,
) -> Result<Vec<Record>, Error> {
    if !is_release_name(name) {
        return Ok(Vec::new());
    }
    let list = async |kind, plural| {
        let scope = |namespace: &str| Scope::new(Resource::core(kind, plural), namespace);
        let labelled = scope(namespace).labelled(format!("owner={owner},name={name}"));
        let found = match cluster.list_metadata(&labelled).await {
            Err(error) if error.has_code(403) => Vec::new(),
            other => other?,
        };
        let records = found.into_iter().map(|metadata| Record {
            scope: scope(metadata.namespace()),
            metadata,
        });
        Ok::<_, Error>(Vec::from_iter(records))
    };
    let (mut records, config_maps) =
        futures::try_join!(list("Secret", "secrets"), list("ConfigMap", "configmaps"))?;
    records.extend(config_maps);
    records.retain(|record| record.metadata.name().starts_with(PREFIX));
    records.sort_by_key(|record| std::cmp::Reverse(record.revision()));
    Ok(records)
}

pub fn is_release_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 53
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}

/// Hides the release from Helm, which could otherwise still delete the app.
///
/// Its records stay for Helm to have back, and go when the app's own record does. Nothing in
/// another namespace can be tied to that, so there they are deleted, as they are if the app has gone.
pub async fn retire(store: &Store, predecessor: &Predecessor) -> Result<(), Error> {
    let (cluster, app) = (&store.cluster, &store.app);
    let heads = Scope::new(Resource::core("ConfigMap", "configmaps"), &app.namespace);
    let head = cluster.get(&heads, &app.record_name()).await?;
    let Some(wanted) = ReleaseRef::marked_by(predecessor) else {
        return Ok(());
    };
    // The oldest first: if this is cut short, what is left still describes the release.
    let records = list(cluster, &wanted.storage, &wanted.name, SEEN).await?;
    for record in records.iter().rev() {
        if let Some(head) = head.as_ref().filter(|_| wanted.storage == app.namespace) {
            let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": head.name(), "uid": head.uid()});
            let patch =
                json!({"metadata": {"labels": {"owner": HIDDEN}, "ownerReferences": [owner]}});
            record.patch(cluster, patch).await?;
        } else {
            let delete = cluster.delete_unchanged(&record.scope, &record.metadata);
            delete.await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_record_of_many_nodes_is_refused_unparsed() {
        let record = |maps| {
            let json = format!(r#"{{"info":{{}},"x":[{}1]}}"#, r#"{"a":1},"#.repeat(maps));
            let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
            zipped.write_all(json.as_bytes()).unwrap();
            let release = BASE64_STANDARD.encode(zipped.finish().unwrap());
            Object(json!({"kind": "ConfigMap", "data": {"release": release}}))
        };
        assert!(unpack(&record(1000)).is_ok());
        assert!(unpack(&record(700_000)).is_err_and(|it| it.contains("512 MiB parsed")));
    }
}
