//! Requests over HTTP with one login, which no other server gets to see.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use reqwest::header::{DATE, ETAG, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};

use crate::ErrorKind::Setting;
use crate::network::Tls;
use crate::route::{Answer, Route};
use crate::{Failure, Login, Offer, retry};

const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Web {
    route: Route,
    login: Login,
}

impl Web {
    pub fn new(login: Login) -> Result<Self, Failure> {
        let parts = login.identity.iter().map(|path| read_pem(path));
        let identity = parts.collect::<Result<Vec<_>, _>>()?.join(&b'\n');
        let tls = Tls {
            authorities: login.authorities.as_deref().map(read_pem).transpose()?,
            identity: Some(identity).filter(|pem| !pem.is_empty()),
            skip_verification: login.skip_verification,
        };
        let route = Route::new(login.network.clone(), parse(&login.url)?, tls)?;
        Ok(Self { route, login })
    }

    pub async fn get(&self, url: &Url, limit: usize) -> Result<Vec<u8>, Failure> {
        Ok(self.send(Method::GET, url, |it| it, limit).await?.1)
    }

    /// The file and its `ETag` or else its date, unless that is still `tag`.
    pub async fn get_unless(
        &self,
        url: &Url,
        tag: Option<String>,
        limit: usize,
    ) -> Result<Option<(Option<String>, Vec<u8>)>, Failure> {
        let unless = |request: RequestBuilder| match &tag {
            Some(date) if date.ends_with(" GMT") => request.header(IF_MODIFIED_SINCE, date),
            Some(tag) => request.header(IF_NONE_MATCH, tag),
            None => request,
        };
        let reply = self.ask(Method::GET, url, unless, limit).await?;
        if reply.status == StatusCode::NOT_MODIFIED {
            return Ok(tag.map(|_| None).ok_or("the server sent nothing")?);
        }
        let headers = reply.headers;
        // A file from this very second may change again and keep its date.
        let date = (headers.get(LAST_MODIFIED))
            .filter(|it| headers.get(DATE).is_some_and(|now| now != it));
        let tag = (headers.get(ETAG).or(date)).and_then(|it| Some(it.to_str().ok()?.into()));
        Ok(Some((tag, reply.body)))
    }

    /// Stands for `url` as this login sees it.
    pub fn origin(&self, url: &Url) -> String {
        format!("{url} {}", self.login.fingerprint())
    }

    /// Where the redirects led, and at most `limit` bytes from there. `complete` adds headers and the body.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
        limit: usize,
    ) -> Result<(Url, Vec<u8>), Failure> {
        let reply = self.ask(method, url, complete, limit).await?;
        match reply.status.is_success() {
            true => Ok((reply.url, reply.body)),
            false => Err(format!("the server answered {}", reply.status).into()),
        }
    }

    async fn ask(
        &self,
        method: Method,
        url: &Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
        limit: usize,
    ) -> Result<Reply, Failure> {
        let attempt =
            || async { Reply::read(self.attempt(&method, url, &complete).await?, limit).await };
        retry::persist(attempt).await
    }

    async fn attempt(
        &self,
        method: &Method,
        url: &Url,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let login = &self.login;
        let has_login = login.has_user() && login.is_for(url);
        let mut is_sent = has_login && login.is_offered();
        loop {
            let mut request = complete(self.route.request(method.clone(), url).timeout(TIMEOUT));
            if is_sent {
                request = request.basic_auth(&login.username, Some(&login.password));
            }
            let Answer {
                response,
                has_strayed,
            } = self.route.send(request, |to| login.is_for(to)).await?;
            let (status, fits) = (response.status(), has_login && !has_strayed);
            if fits && !is_sent && login.is_called_for_by(status) {
                is_sent = true;
                continue;
            }
            let advice = match status.as_u16() {
                200..=299 | 304 => return Ok(response),
                401 | 403 | 404 if fits && login.offer == Offer::Never => {
                    "; the stored credentials are not sent without TLS, so use https:// or pass --plain-http"
                }
                401 | 403 if !login.has_user() => "; there are no credentials for it",
                401 | 403 if !fits => "; the credentials are for another server or path",
                401 | 403 if is_sent => "; it did not accept the credentials",
                _ => "",
            };
            let place = self.route.place(response.url());
            let words = format!("the server answered {status}{place}");
            let mut failure = retry::refusal(&response, words).reworded(|it| it + advice);
            if response.url().origin() != url.origin() {
                let mut elsewhere = response.url().clone();
                elsewhere.set_query(None);
                failure.refused_at = Some(elsewhere.into());
            }
            return Err(failure);
        }
    }
}

/// An answer, read to its end.
pub struct Reply {
    pub status: StatusCode,
    /// Where the redirects led.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub async fn read(mut response: Response, limit: usize) -> Result<Self, Failure> {
        Ok(Self {
            status: response.status(),
            url: response.url().clone(),
            headers: std::mem::take(response.headers_mut()),
            body: read(response, limit).await?,
        })
    }
}

pub async fn read(mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
    if response.content_length() > Some(limit as u64) {
        return Err(Failure::too_large(limit));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        keep_download(chunk.len())?;
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(Failure::too_large(limit));
        }
    }
    Ok(bytes)
}

/// Asks the memory budget for more of a download, and for the copy that decoding it makes.
pub fn keep_download(bytes: usize) -> Result<(), Failure> {
    Ok(belay_budget::keep(bytes * 2)?)
}

pub fn read_pem(path: &Path) -> Result<Vec<u8>, Failure> {
    belay_budget::read_file(path)
        .map_err(|error| Setting.because(format!("cannot read `{}`: {error}", path.display())))
}

pub fn parse(url: &str) -> Result<Url, Failure> {
    let url =
        Url::parse(url).map_err(|error| Setting.because(format!("it is not a URL: {error}")))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        other => Err(Setting.because(format!("the scheme `{other}` is not supported here"))),
    }
}

/// `url` with one more part to its path, and its query kept.
pub fn below(url: &Url, tail: &str) -> Url {
    let mut below = url.clone();
    below.set_path(&format!("{}/{tail}", url.path().trim_end_matches('/')));
    below
}

pub fn without_user(url: &Url) -> Url {
    let mut bare = url.clone();
    // Both fail only for a URL that cannot hold a user.
    let _ = (bare.set_username(""), bare.set_password(None));
    bare
}

/// `HOST` or `HOST:PORT`.
pub fn server(url: &Url) -> String {
    without_user(url).authority().into()
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// A URL as it may be shown: credentials travel in its user, password and query.
pub fn shown(url: &str) -> String {
    let (scheme, mut rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    if let Some((before, after)) = rest.rsplit_once('@') {
        // A password with an unescaped `/`, `?` or `#` leaves no host, or one with a bad port.
        if before.contains(':') && Url::parse(&format!("http://{rest}")).is_err() {
            rest = after;
        }
    }
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    match authority.rsplit_once('@') {
        Some((user, host)) if !scheme.is_empty() || user.contains(':') => {
            format!("{scheme}{host}{path}")
        }
        _ => format!("{scheme}{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_shown_without_credentials_even_if_it_is_malformed() {
        for (url, want) in [
            ("https://me:pw@a.test/x?token=t", "https://a.test/x"),
            ("https://token@a.test/x@1", "https://a.test/x@1"),
            ("https://me:p/w@a.test/x", "https://a.test/x"),
            ("https://me:p#w@a.test/x", "https://a.test/x"),
            ("https://me:p?w@a.test", "https://a.test"),
            ("me:pw@a.test/x?token=t", "a.test/x"),
            ("oci://a.test:1/x@sha256:1", "oci://a.test:1/x@sha256:1"),
            ("git@a.test:team/x.git", "git@a.test:team/x.git"),
        ] {
            assert_eq!(shown(url), want);
        }
    }
}
