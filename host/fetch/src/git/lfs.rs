//! Downloads the files that a commit keeps in Git LFS.
//!
//! A link gets the headers that came with it. The repository's login goes to its own server alone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Url};
use serde::Deserialize;
use serde_json::json;

use super::http::{Http, as_git};
use super::objects::Shelf;
use super::repository::{Repository, Transport};
use crate::ErrorKind::{NotFound, Policy};
use crate::fetcher::check_digest;
use crate::{Credentials, Failure, web};

const START: &[u8] = b"version https://git-lfs.github.com/spec/";
const MAX_POINTER_BYTES: usize = 1024;
const MAX_ANSWER_BYTES: usize = 4 << 20;
const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// The most that hosts take in one request.
const BATCH: usize = 100;

/// What a commit holds in place of a file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pointer {
    pub size: usize,
    oid: String,
}

pub type Content = Result<Arc<[u8]>, Failure>;

impl Pointer {
    /// None for an ordinary file.
    pub fn parse(data: &[u8]) -> Option<Result<Self, Failure>> {
        if !data.starts_with(START) || data.len() > MAX_POINTER_BYTES {
            return None;
        }
        let text = String::from_utf8_lossy(data);
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
        let pointer = || {
            let oid = field("oid sha256:").filter(|it| it.len() == 64)?.into();
            let size = field("size ")?.parse().ok()?;
            Some(Self { size, oid })
        };
        Some(pointer().ok_or("its pointer is damaged".into()))
    }

    fn name(&self) -> String {
        format!("lfs {} {}", self.oid, self.size)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Link {
    href: String,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<Offer>,
}

#[derive(Deserialize)]
struct Offer {
    oid: String,
    actions: Option<HashMap<String, Link>>,
    error: Option<serde_json::Value>,
}

/// `configured` is the URL in the commit's `.lfsconfig`.
pub async fn download(
    repository: &mut Repository,
    configured: Option<&str>,
    credentials: &Credentials,
    shelf: &Shelf,
    mut pointers: Vec<Pointer>,
) -> HashMap<Pointer, Content> {
    let (mut shelf, mut elsewhere) = (shelf.clone(), None);
    let mut contents = HashMap::new();
    let outcome = async {
        let configured = configured.map(web::parse).transpose()?;
        let is_own = |url: &Url| matches!(&repository.transport, Transport::Http(it) if it.url.origin() == url.origin());
        if let Some(url) = configured.as_ref().filter(|it| !is_own(it)) {
            // What it sends depends on the login for it, and not on the repository's.
            shelf.origin = elsewhere.insert(Http::new(url, credentials).await).origin();
        }
        pointers.retain(|pointer| {
            let kept = shelf.get(&pointer.name());
            (kept.map(|it| contents.insert(pointer.clone(), Ok(it.into())))).is_none()
        });
        if pointers.is_empty() {
            return Ok(());
        }
        let mut endpoint = Link::default();
        let (url, http) = match (configured, &mut repository.transport, &mut elsewhere) {
            (Some(url), _, Some(http)) => (url, http),
            (url, Transport::Http(http), _) => {
                (url.unwrap_or_else(|| beside(&http.url)), &mut **http)
            }
            (_, Transport::Ssh(ssh), elsewhere) => {
                endpoint = serde_json::from_slice(&ssh.lfs_login().await?)
                    .map_err(|_| "git-lfs-authenticate gave no link")?;
                let (url, network) = (web::parse(&endpoint.href)?, credentials.network.clone());
                // The key is the login, so none for HTTP goes along.
                let bare = Credentials {
                    network,
                    user: credentials.user.clone(),
                    ..Credentials::default()
                };
                let http = elsewhere.insert(Http::new(&url, &bare).await);
                (url, http)
            }
        };
        let origin = http.origin();
        for pointers in pointers.chunks(BATCH) {
            let offers = offers(http, &url, &endpoint, pointers).await;
            let offers = offers.map_err(at(&url))?;
            for pointer in pointers {
                let offer = offers.iter().find(|it| it.oid == pointer.oid);
                let content = content(http, &url, offer, pointer).await;
                // Not if a helper has given another login on the way.
                if let Some(content) = content.as_ref().ok().filter(|_| http.origin() == origin) {
                    shelf.put(&pointer.name(), content);
                }
                contents.insert(pointer.clone(), content);
            }
        }
        Ok::<_, Failure>(())
    };
    if let Err(failure) = outcome.await {
        for pointer in pointers {
            contents
                .entry(pointer)
                .or_insert_with(|| Err(failure.clone()));
        }
    }
    contents
}

/// Where a repository's LFS server is unless something says otherwise.
fn beside(repository: &Url) -> Url {
    let (mut url, path) = (repository.clone(), repository.path().trim_end_matches('/'));
    url.set_path(&format!("{}.git/info/lfs", path.trim_end_matches(".git")));
    url
}

/// Names only the server, since the rest of a link may be its password.
fn at(url: &Url) -> impl Fn(Failure) -> Failure {
    let server = url.origin().ascii_serialization();
    move |failure| failure.reworded(|it| format!("{server}: {it}"))
}

async fn offers(
    http: &mut Http,
    url: &Url,
    endpoint: &Link,
    pointers: &[Pointer],
) -> Result<Vec<Offer>, Failure> {
    let objects = Vec::from_iter(
        pointers
            .iter()
            .map(|it| json!({"oid": it.oid, "size": it.size})),
    );
    let body = json!({"operation": "download", "transfers": ["basic"], "objects": objects});
    let complete = |it: RequestBuilder| {
        let it = it
            .header(ACCEPT, MEDIA_TYPE)
            .header(CONTENT_TYPE, MEDIA_TYPE);
        it.body(body.to_string())
    };
    let url = web::below(url, "objects/batch");
    let answer = send(
        http,
        Method::POST,
        &url,
        endpoint,
        complete,
        MAX_ANSWER_BYTES,
    )
    .await?;
    let batch = serde_json::from_slice::<Batch>(&answer);
    Ok(batch.map_err(|_| "it is no LFS server")?.objects)
}

async fn content(
    http: &mut Http,
    endpoint: &Url,
    offer: Option<&Offer>,
    pointer: &Pointer,
) -> Content {
    let Some(link) = offer.and_then(|it| it.actions.as_ref()?.get("download")) else {
        let said = offer.and_then(|it| it.error.as_ref()?["message"].as_str());
        let problem = format!("it lacks the file: {:.200}", said.unwrap_or("no link"));
        let failure = NotFound
            .because(problem)
            .advising("run `git lfs push --all`");
        return Err(at(endpoint)(failure));
    };
    let url = web::without_user(&web::parse(&link.href)?);
    let checked = async {
        if endpoint.scheme() == "https" && url.scheme() != "https" {
            return Err(Policy.because("the link leads from HTTPS to plain HTTP"));
        }
        let bytes = send(http, Method::GET, &url, link, |it| it, pointer.size).await;
        let bytes = bytes.map_err(
            |failure| match failure == Failure::too_large(pointer.size) {
                true => format!(
                    "it has more than the {} bytes that its pointer states",
                    pointer.size
                )
                .into(),
                false => failure,
            },
        )?;
        check_digest(&bytes, Some(&format!("sha256:{}", pointer.oid)))?;
        Ok(bytes.into())
    };
    checked.await.map_err(at(&url))
}

async fn send(
    http: &mut Http,
    method: Method,
    url: &Url,
    link: &Link,
    complete: impl Fn(RequestBuilder) -> RequestBuilder,
    limit: usize,
) -> Result<Vec<u8>, Failure> {
    let headers = || link.header.iter().flatten();
    let complete = |request| {
        headers().fold(complete(request), |it, (name, value)| {
            it.header(name, value)
        })
    };
    let has_own_login = headers().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    let answer = if has_own_login || url.origin() != http.url.origin() {
        let web = http.without_login(url)?;
        web.send(method, url, |it| complete(as_git(it)), limit)
            .await
    } else {
        http.send(method, url, complete, limit).await
    };
    Ok(answer?.1)
}
