//! Pulls from and pushes to one repository.

use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, LINK, LOCATION};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::error::failed_to;
use super::manifest::{IMAGE_MANIFEST, null_is_empty};
use super::reference::is_tag;
use super::transport::{MAX_DOCUMENT_BYTES, Transport, parse_json};
use super::{Blob, Client, Descriptor, Digest, Error, Manifest, Problem, Reference};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";
const MOST_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 16 << 20;

/// Keeps its connection and its token from one request to the next.
pub struct Repository {
    /// `REGISTRY/REPOSITORY`.
    name: String,
    transport: Transport,
}

impl Repository {
    pub(super) async fn open(client: &Client, reference: &Reference) -> Result<Self, Error> {
        let transport = Transport::open(client, reference).await;
        Ok(Self {
            name: format!("{}/{}", reference.registry(), reference.repository()),
            transport: transport.map_err(failed_to(format!("reach {}", reference.registry())))?,
        })
    }

    /// `version` is a tag or a digest.
    pub(super) fn name_of(&self, version: &str) -> String {
        let separator = if version.contains(':') { '@' } else { ':' };
        format!("{}{separator}{version}", self.name)
    }

    /// The manifest under a tag or a digest, and the digest of its very bytes.
    pub async fn manifest(&self, version: &str) -> Result<(Digest, Manifest), Error> {
        let wanted = (version.contains(':').then(|| version.parse())).transpose()?;
        let pull = async {
            if wanted.is_none() {
                check_tag(version)?;
            }
            let url = self.transport.url(&format!("manifests/{version}"))?;
            let accept = |request: RequestBuilder| request.header(ACCEPT, MANIFEST_TYPES);
            let bytes = self
                .transport
                .send(Method::GET, url, accept, MAX_DOCUMENT_BYTES)
                .await?
                .body;
            Ok((checked(&bytes, wanted.as_ref())?, parse_json(&bytes)?))
        };
        (pull.await).map_err(failed_to(format!("pull {}", self.name_of(version))))
    }

    /// The manifest under a tag or a digest or, if that is an index, that of its first image.
    pub(crate) async fn image(&self, version: &str) -> Result<Manifest, Error> {
        let (_, manifest) = self.manifest(version).await?;
        let is_image = |it: &&Descriptor| !it.annotations.contains_key("vnd.docker.reference.type");
        match manifest.manifests.iter().find(is_image) {
            Some(first) => Ok(self.manifest(first.digest.as_str()).await?.1),
            None => Ok(manifest),
        }
    }

    /// Asks without pulling, which registries count against their limits.
    pub async fn digest_of(&self, version: &str) -> Result<Digest, Error> {
        let ask = async {
            if version.parse::<Digest>().is_err() {
                check_tag(version)?;
            }
            let url = self.transport.url(&format!("manifests/{version}"))?;
            let accept = |request: RequestBuilder| request.header(ACCEPT, MANIFEST_TYPES);
            let reply = match self
                .transport
                .send(Method::HEAD, url, accept, MAX_DOCUMENT_BYTES)
                .await
            {
                // Not every proxy in front of a registry knows HEAD.
                Err(Problem::Status { .. }) => return Ok(None),
                reply => reply?,
            };
            let stated = reply.headers.get("docker-content-digest");
            Ok(stated.and_then(|it| it.to_str().ok()?.parse().ok()))
        };
        match (ask.await).map_err(failed_to(format!("look up {}", self.name_of(version))))? {
            Some(digest) => Ok(digest),
            None => Ok(self.manifest(version).await?.0),
        }
    }

    /// Refuses one of more than `limit` bytes.
    pub async fn blob(&self, blob: &Descriptor, limit: usize) -> Result<Vec<u8>, Error> {
        let pull = async {
            if blob.size > limit as u64 {
                return Err(Problem::TooLarge(limit));
            }
            let url = self.transport.url(&format!("blobs/{}", blob.digest))?;
            let bytes = self
                .transport
                .send(Method::GET, url, |it| it, limit)
                .await?
                .body;
            checked(&bytes, Some(&blob.digest))?;
            Ok(bytes)
        };
        (pull.await).map_err(failed_to(format!("pull a layer of {}", self.name)))
    }

    pub async fn tags(&self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Page {
            #[serde(default, deserialize_with = "null_is_empty")]
            tags: Vec<String>,
        }

        let pages = self.pages::<Page>("tags/list").await;
        let pages = pages.map_err(failed_to(format!("list the tags of {}", self.name)))?;
        Ok(pages.into_iter().flat_map(|page| page.tags).collect())
    }

    /// The manifests that name `subject` as theirs, such as signatures.
    pub(super) async fn referrers(&self, subject: &Digest) -> Result<Vec<Descriptor>, Error> {
        match self
            .pages::<Manifest>(&format!("referrers/{subject}"))
            .await
        {
            Ok(pages) => Ok(pages.into_iter().flat_map(|page| page.manifests).collect()),
            // Where a registry keeps no such list, clients keep one under a tag.
            Err(
                Problem::NotFound
                | Problem::Status {
                    status: 400 | 405 | 406,
                    ..
                },
            ) => {
                let index = self.tagged(&format!("sha256-{}", subject.hex())).await?;
                Ok(index.map(|index| index.manifests).unwrap_or_default())
            }
            Err(problem) => Err(failed_to(format!("list referrers in {}", self.name))(
                problem,
            )),
        }
    }

    pub(super) async fn tagged(&self, tag: &str) -> Result<Option<Manifest>, Error> {
        match self.manifest(tag).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => Ok(Some(result?.1)),
        }
    }

    async fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Problem> {
        let (mut pages, mut room) = (Vec::new(), MAX_LIST_BYTES);
        let mut url = self.transport.url(path)?;
        while pages.len() < MOST_PAGES {
            let reply = self
                .transport
                .send(Method::GET, url, |it| it, MAX_LIST_BYTES)
                .await?;
            let (next, bytes) = (next_page(&reply.headers), reply.body);
            room = (room.checked_sub(bytes.len())).ok_or(Problem::TooLarge(MAX_LIST_BYTES))?;
            pages.push(parse_json(&bytes)?);
            match next {
                Some(next) => url = self.transport.url(&next)?,
                None => return Ok(pages),
            }
        }
        Err(Problem::Unusable(format!(
            "the list has more than {MOST_PAGES} pages"
        )))
    }

    /// Pushes an image manifest and its blobs, and returns the manifest's digest.
    pub async fn push(
        &self,
        tag: &str,
        config: Blob<'_>,
        layers: &[Blob<'_>],
    ) -> Result<Digest, Error> {
        let push = async {
            check_tag(tag)?;
            let mut descriptors = Vec::new();
            for layer in layers {
                descriptors.push(self.upload(layer).await?);
            }
            let manifest = json!({
                "schemaVersion": 2,
                "mediaType": IMAGE_MANIFEST,
                "config": self.upload(&config).await?,
                "layers": descriptors,
            });
            let manifest = manifest.to_string().into_bytes();
            let url = self.transport.url(&format!("manifests/{tag}"))?;
            let body = with_body(IMAGE_MANIFEST, &manifest);
            self.transport
                .send(Method::PUT, url, body, MAX_DOCUMENT_BYTES)
                .await?;
            Ok(Digest::of(&manifest))
        };
        (push.await).map_err(failed_to(format!("push {}", self.name_of(tag))))
    }

    async fn upload(&self, blob: &Blob<'_>) -> Result<Descriptor, Problem> {
        let (transport, descriptor) = (&self.transport, blob.descriptor());
        let url = transport.url(&format!("blobs/{}", descriptor.digest))?;
        match transport
            .send(Method::HEAD, url, |it| it, MAX_DOCUMENT_BYTES)
            .await
        {
            Ok(_) => return Ok(descriptor),
            // Some registries deny a look into a repository that the upload will create.
            Err(Problem::NotFound | Problem::Denied { .. }) => {}
            Err(problem) => return Err(problem),
        }
        let empty = |request: RequestBuilder| request.header(CONTENT_LENGTH, 0);
        let started = transport.send(
            Method::POST,
            transport.url("blobs/uploads/")?,
            empty,
            MAX_DOCUMENT_BYTES,
        );
        let started = started.await?;
        let location = started.headers.get(LOCATION);
        let location = (location.and_then(|value| value.to_str().ok()))
            .ok_or_else(|| Problem::Unusable("the registry gave no place to upload to".into()))?;
        let mut url = transport.url(location)?;
        (url.query_pairs_mut()).append_pair("digest", descriptor.digest.as_str());
        let body = with_body("application/octet-stream", blob.bytes);
        transport
            .send(Method::PUT, url, body, MAX_DOCUMENT_BYTES)
            .await?;
        Ok(descriptor)
    }
}

fn with_body(media_type: &str, bytes: &[u8]) -> impl Fn(RequestBuilder) -> RequestBuilder {
    move |request| (request.header(CONTENT_TYPE, media_type)).body(bytes.to_vec())
}

fn check_tag(tag: &str) -> Result<(), Problem> {
    (is_tag(tag).then_some(())).ok_or_else(|| Problem::Unusable("that is not a valid tag".into()))
}

fn checked(bytes: &[u8], wanted: Option<&Digest>) -> Result<Digest, Problem> {
    let found = Digest::of(bytes);
    match wanted.cloned() {
        Some(wanted) if wanted != found => Err(Problem::WrongDigest { wanted, found }),
        _ => Ok(found),
    }
}

fn next_page(headers: &HeaderMap) -> Option<String> {
    let values = headers.get_all(LINK).iter();
    let mut links = (values.filter_map(|value| value.to_str().ok())).flat_map(|it| it.split('<'));
    links.find_map(|link| {
        let (location, parameters) = link.split_once('>')?;
        parameters.contains("next").then(|| location.to_owned())
    })
}
