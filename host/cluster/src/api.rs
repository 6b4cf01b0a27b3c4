//! The verbs of the Kubernetes API, on objects of any kind.

use belay_manifest::{Object, ObjectId};
use futures::{Stream, StreamExt, TryStreamExt};
use http::Method;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;

use crate::client::Request;
use crate::error::found;
use crate::transport::Body;
use crate::{Cluster, Error, MANAGER, Refusal, Resource, Scope};

const PAGE: &str = "1000";
const NO_LIMIT: &str = "0";
const MOST_CONFLICTS: u32 = 5;
pub(crate) const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// Above the largest object that a server stores, as JSON.
const MAX_LINE_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    DryRun,
    Write,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub objects: Vec<Object>,
    /// Where a watch can go on from; none if the objects were read one by one.
    pub version: Option<String>,
}

/// What an object must still be for a delete to go ahead.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preconditions {
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

impl Preconditions {
    /// It has not been replaced by another of its name.
    pub fn same(object: &Object) -> Self {
        Self {
            resource_version: None,
            ..Self::unchanged(object)
        }
    }

    pub fn unchanged(object: &Object) -> Self {
        Self {
            uid: Some(object.uid().into()),
            resource_version: Some(object.resource_version().into()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct LogRequest {
    pub pod: ObjectId,
    pub container: String,
    pub previous: bool,
    pub follow: bool,
    /// How many of the last lines; none for all.
    pub tail: Option<u32>,
    pub since: Option<Since>,
}

/// Where a log starts. A span is counted by the node's own clock.
#[derive(Clone, Copy, Debug)]
pub enum Since {
    Ago(std::time::Duration),
    Time(jiff::Timestamp),
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Object>>,
}

impl Cluster {
    pub async fn get(&self, scope: &Scope, name: &str) -> Result<Option<Object>, Error> {
        let request = Request::get(scope.object_url(&[name], &[]), scope.action("get", name));
        found(self.json(request).await)
    }

    pub async fn list(&self, scope: &Scope) -> Result<Listing, Error> {
        self.pages(scope, JSON).await
    }

    pub async fn list_metadata(&self, scope: &Scope) -> Result<Vec<Object>, Error> {
        Ok(self.pages(scope, METADATA_ONLY).await?.objects)
    }

    /// Lists `scope` or, for a user who may get but not list, reads `names` from it.
    pub async fn list_or_get(&self, scope: &Scope, names: &[String]) -> Result<Listing, Error> {
        match self.list(scope).await {
            Err(error) if error.has_code(403) && !names.is_empty() => {
                let reads: Vec<_> = names.iter().map(|name| self.get(scope, name)).collect();
                let objects: Vec<_> = futures::stream::iter(reads)
                    .buffer_unordered(16)
                    .try_collect()
                    .await?;
                Ok(Listing {
                    objects: objects.into_iter().flatten().collect(),
                    version: None,
                })
            }
            other => other,
        }
    }

    async fn pages(&self, scope: &Scope, accept: &'static str) -> Result<Listing, Error> {
        match self.pages_of(scope, accept, PAGE).await {
            // The version of the first page has been compacted away. One page cannot expire.
            Err(error) if error.has_code(410) => self.pages_of(scope, accept, NO_LIMIT).await,
            other => other,
        }
    }

    async fn pages_of(
        &self,
        scope: &Scope,
        accept: &'static str,
        limit: &str,
    ) -> Result<Listing, Error> {
        let (mut objects, mut token) = (Vec::new(), String::new());
        let mut taken = belay_budget::Taken::nothing();
        loop {
            let page = self.page(scope, accept, limit, &mut token).await?;
            let bytes = page
                .objects
                .iter()
                .map(|it| belay_budget::value_bytes(&it.0));
            (taken.grow(bytes.sum())).map_err(|it| Error::memory(&scope.action("list", ""), it))?;
            objects.extend(page.objects);
            if token.is_empty() {
                return Ok(Listing { objects, ..page });
            }
        }
    }

    /// `token` is empty before the first page and after the last.
    pub(crate) async fn page(
        &self,
        scope: &Scope,
        accept: &'static str,
        limit: &str,
        token: &mut String,
    ) -> Result<Listing, Error> {
        let url = scope.collection_url(&[("limit", limit), ("continue", token)]);
        let page: Page = self
            .json(Request {
                accept,
                ..Request::get(url, scope.action("list", ""))
            })
            .await?;
        let (mut objects, api_version) =
            (page.items.unwrap_or_default(), scope.resource.api_version());
        // The items of a built-in kind's list do not repeat their kind.
        for object in &mut objects {
            object.set(&["apiVersion"], api_version.as_str());
            object.set(&["kind"], scope.resource.kind.as_str());
        }
        *token = page.metadata["continue"]
            .as_str()
            .unwrap_or_default()
            .into();
        let version = page.metadata["resourceVersion"].as_str().map(Into::into);
        Ok(Listing { objects, version })
    }

    /// A forced server-side apply.
    pub async fn apply(&self, scope: &Scope, object: &Object, mode: Mode) -> Result<Object, Error> {
        let url = scope.object_url(&[object.name()], &write_query(mode, &[("force", "true")]));
        let action = scope.action("patch", object.name());
        let request = write(Method::PATCH, url, APPLY, &object.0, action, mode);
        match self.json(request).await {
            Err(error) if error.refusal().is_some_and(Refusal::is_version_on_create) => {
                Box::pin(self.create_as_applied(scope, object, mode)).await
            }
            other => other,
        }
    }

    /// An apply without its version could overwrite an object that has just appeared, and a create cannot.
    async fn create_as_applied(
        &self,
        scope: &Scope,
        object: &Object,
        mode: Mode,
    ) -> Result<Object, Error> {
        let mut object = object.clone();
        object.remove(&["metadata", "resourceVersion"]);
        let mut live = self.create(scope, &object, mode).await?;
        let mut conflicts = 0;
        while let Some(patch) = as_applied(&live).filter(|_| mode == Mode::Write) {
            match self.merge_patch(scope, live.name(), &patch).await {
                Err(error) if error.has_code(409) && conflicts < MOST_CONFLICTS => {
                    conflicts += 1;
                    let now = self.get(scope, live.name()).await?;
                    live = now.filter(|it| it.uid() == live.uid()).ok_or(error)?;
                }
                other => return other,
            }
        }
        Ok(live)
    }

    pub async fn create(
        &self,
        scope: &Scope,
        object: &Object,
        mode: Mode,
    ) -> Result<Object, Error> {
        let url = scope.object_url(&[], &write_query(mode, &[]));
        let action = scope.action("create", object.name());
        let request = write(Method::POST, url, JSON, &object.0, action, mode);
        self.json(request).await
    }

    pub async fn update(
        &self,
        scope: &Scope,
        object: &Object,
        mode: Mode,
    ) -> Result<Object, Error> {
        let url = scope.object_url(&[object.name()], &write_query(mode, &[]));
        let action = scope.action("update", object.name());
        let request = write(Method::PUT, url, JSON, &object.0, action, mode);
        self.json(request).await
    }

    pub async fn merge_patch(
        &self,
        scope: &Scope,
        name: &str,
        patch: &Value,
    ) -> Result<Object, Error> {
        let url = scope.object_url(&[name], &write_query(Mode::Write, &[]));
        let action = scope.action("patch", name);
        let request = write(Method::PATCH, url, MERGE_PATCH, patch, action, Mode::Write);
        self.json(request).await
    }

    /// Replaces the whole status of `object`, and of no later object of its name.
    pub async fn replace_status(
        &self,
        scope: &Scope,
        object: &Object,
        status: &Value,
    ) -> Result<Object, Error> {
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let url = scope.object_url(&[object.name(), "status"], &[("fieldManager", MANAGER)]);
        let action = scope.action("patch the status of", object.name());
        let request = write(Method::PATCH, url, JSON_PATCH, &patch, action, Mode::Write);
        self.json(request).await
    }

    /// Deletes in the background. Returns the object if something still holds it.
    pub async fn delete(
        &self,
        scope: &Scope,
        name: &str,
        preconditions: &Preconditions,
        mode: Mode,
    ) -> Result<Option<Object>, Error> {
        let dry_run: &[&str] = if mode == Mode::DryRun { &["All"] } else { &[] };
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions, "dryRun": dry_run});
        // The server reads only the body, but the audit log shows only the query.
        let query: Vec<_> = dry_run.iter().map(|all| ("dryRun", *all)).collect();
        let url = scope.object_url(&[name], &query);
        let action = scope.action("delete", name);
        let request = write(Method::DELETE, url, JSON, &options, action, mode);
        match self.json::<Object>(request).await {
            Err(error) if error.refusal().is_some_and(Refusal::is_absence) => Ok(None),
            answer => Ok(Some(answer?).filter(Object::is_being_deleted)),
        }
    }

    /// Deletes `object`, and fails if it has changed since it was read.
    pub async fn delete_unchanged(&self, scope: &Scope, object: &Object) -> Result<(), Error> {
        let seen = Preconditions::unchanged(object);
        let deleted = self.delete(scope, object.name(), &seen, Mode::Write);
        deleted.await.map(drop)
    }

    pub async fn log(
        &self,
        log: &LogRequest,
    ) -> Result<impl Stream<Item = std::io::Result<String>> + use<>, Error> {
        let scope = Scope::new(Resource::core("Pod", "pods"), &log.pod.namespace);
        let (previous, follow) = (log.previous.to_string(), log.follow.to_string());
        let tail = log.tail.map(|lines| lines.to_string());
        let mut query = vec![
            ("container", log.container.as_str()),
            ("previous", &previous),
            ("follow", &follow),
        ];
        query.extend(tail.as_deref().map(|lines| ("tailLines", lines)));
        let since = log.since.map(|since| match since {
            // The server counts whole seconds, and refuses none.
            Since::Ago(span) => ("sinceSeconds", span.as_secs().max(1).to_string()),
            Since::Time(time) => ("sinceTime", format!("{time:.0}")),
        });
        query.extend(since.as_ref().map(|(key, value)| (*key, value.as_str())));
        let request = Request::get(
            scope.object_url(&[&log.pod.name, "log"], &query),
            scope.action("get the log of", &log.pod.name),
        );
        let body = self
            .stream(Request {
                accept: "*/*",
                ..request
            })
            .await?;
        Ok(lines(body).map_ok(|line| String::from_utf8_lossy(&line).trim_end_matches('\r').into()))
    }
}

/// The patch after which the fields of our create count as applied, so that a later apply can remove them.
fn as_applied(live: &Object) -> Option<Value> {
    let mut entries = live.items(&["metadata", "managedFields"]).to_vec();
    let ours = entries.iter_mut().find(|it| it["manager"] == MANAGER)?;
    ours["operation"] = "Apply".into();
    Some(
        json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}}),
    )
}

pub(crate) fn lines(
    body: Body,
) -> impl Stream<Item = std::io::Result<bytes::Bytes>> + Unpin + Send {
    let reader = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    FramedRead::with_capacity(
        reader,
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES),
        // There may be thousands of watches that see little but bookmarks.
        512,
    )
    .map_err(std::io::Error::other)
}

fn write_query<'a>(mode: Mode, more: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let mut query = vec![("fieldManager", MANAGER), ("fieldValidation", "Strict")];
    query.extend((mode == Mode::DryRun).then_some(("dryRun", "All")));
    query.extend(more);
    query
}

pub(crate) fn write(
    method: Method,
    path: String,
    content_type: &'static str,
    body: &Value,
    action: String,
    mode: Mode,
) -> Request {
    Request {
        method,
        body: Some((content_type, for_yaml_parsers(body).into())),
        writes: mode == Mode::Write,
        ..Request::get(path, action)
    }
}

/// JSON that also reads as YAML, which is how the server parses an apply: YAML refuses
/// some raw characters that JSON allows, and folds others as line breaks.
fn for_yaml_parsers(body: &Value) -> String {
    let json = body.to_string();
    let troubles = |c: char| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(troubles) {
        return json;
    }
    json.chars().fold(String::new(), |mut out, c| {
        if troubles(c) {
            out += &format!("\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
        out
    })
}
