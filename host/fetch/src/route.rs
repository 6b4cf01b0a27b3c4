//! Sends a request, and follows its redirects.
//!
//! They are followed here and not by the client, since each hop needs a decision of its own: is
//! its address allowed, is its certificate checked, and may it see the credentials?

use std::time::Instant;

use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Client, Method, Request, RequestBuilder, Response, StatusCode, Url};

use crate::ErrorKind::Policy;
use crate::Failure;
use crate::network::{Network, Tls};
use crate::web::{server, without_user};

const MOST_REDIRECTS: usize = 10;

/// The way to one server, and to wherever that one points.
pub struct Route {
    network: Network,
    server: Url,
    tls: Tls,
    client: Client,
}

pub struct Answer {
    pub response: Response,
    /// A redirect led to where the credentials do not belong.
    pub has_strayed: bool,
}

impl Route {
    pub fn new(network: Network, server: Url, tls: Tls) -> Result<Self, Failure> {
        Ok(Self {
            client: network.client(&server, tls.clone())?,
            network,
            server,
            tls,
        })
    }

    /// To be completed and given to [`Self::send`].
    pub fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        self.client.request(method, without_user(url))
    }

    /// The request's `Authorization` goes only as far as each redirect `is_trusted`.
    pub async fn send(
        &self,
        request: RequestBuilder,
        is_trusted: impl Fn(&Url) -> bool,
    ) -> Result<Answer, Failure> {
        let mut request = request.build()?;
        self.network.admit(request.url())?;
        let mut has_strayed = false;
        for _ in 0..=MOST_REDIRECTS {
            let (began, copy) = (Instant::now(), request.try_clone());
            let client = self
                .network
                .client(request.url(), self.tls_for(request.url()))?;
            let url = request.url().clone();
            let response = client.execute(request).await;
            let response = response.map_err(|error| {
                self.network
                    .blame(&url, error)
                    .reworded(|it| it + &self.place(&url))
            })?;
            let Some((copy, to)) = copy.zip(destination(&response)) else {
                return Ok(Answer {
                    response,
                    has_strayed,
                });
            };
            has_strayed |= !is_trusted(&to);
            request = redirected(copy, response.status(), to, has_strayed)?;
            let admitted = self.network.admit(request.url());
            admitted.map_err(|refusal| refusal.reworded(|it| format!("it redirects, and {it}")))?;
            if let Some(left) = request.timeout_mut() {
                *left = left.saturating_sub(began.elapsed());
            }
        }
        Err("it redirects too often".into())
    }

    /// For a message: where an answer came from, if that is not the server itself.
    pub fn place(&self, url: &Url) -> String {
        match server(url) == server(&self.server) {
            true => String::new(),
            false => format!(" at {}", server(url)),
        }
    }

    /// A private authority also signs the server's storage and token service. The rest is for it alone.
    fn tls_for(&self, url: &Url) -> Tls {
        match url.origin() == self.server.origin() {
            true => self.tls.clone(),
            false => Tls {
                authorities: self.tls.authorities.clone(),
                ..Tls::default()
            },
        }
    }
}

impl Network {
    /// A client for the service at `url`, if its address is allowed. It follows no redirect.
    pub fn service(&self, url: &Url, authorities: Option<&str>) -> Result<Client, Failure> {
        self.admit(url)?;
        let tls = Tls {
            authorities: authorities.map(Into::into),
            ..Tls::default()
        };
        self.client(url, tls)
    }
}

fn destination(response: &Response) -> Option<Url> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let location = response.headers().get(LOCATION).filter(|_| is_redirect)?;
    let location = str::from_utf8(location.as_bytes()).ok()?;
    Some(without_user(&response.url().join(location).ok()?))
}

fn redirected(
    mut request: Request,
    status: StatusCode,
    to: Url,
    has_strayed: bool,
) -> Result<Request, Failure> {
    match (request.url().scheme(), to.scheme()) {
        (_, "https") | ("http", "http") => {}
        (_, "http") => return Err(Policy.because("it redirects from HTTPS to plain HTTP")),
        (_, other) => return Err(Policy.because(format!("it redirects to the scheme `{other}`"))),
    }
    let becomes_get = match status.as_u16() {
        301 | 302 => request.method() == Method::POST,
        303 => request.method() != Method::HEAD,
        _ => false,
    };
    if becomes_get {
        (*request.method_mut(), *request.body_mut()) = (Method::GET, None);
        request.headers_mut().remove(CONTENT_TYPE);
        request.headers_mut().remove(CONTENT_LENGTH);
    }
    if has_strayed {
        request.headers_mut().remove(AUTHORIZATION);
    }
    // A form for a token service holds the login itself.
    if request.method() == Method::POST
        && request.body().is_some()
        && to.origin() != request.url().origin()
    {
        return Err(Policy.because("it redirects what was posted to another server"));
    }
    *request.url_mut() = to;
    Ok(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    #[test]
    fn a_redirect_carries_on_only_what_its_destination_may_see() {
        let cases = [
            ("at home", "GET", 302, "https://a.test/b", "GET login body"),
            ("elsewhere", "GET", 302, "https://b.test", "GET body"),
            ("no TLS", "GET", 302, "http://a.test", "plain HTTP"),
            ("a file", "GET", 302, "file:///a", "the scheme `file`"),
            ("a form", "POST", 307, "https://a.test/b", "POST login body"),
            (
                "a form, away",
                "POST",
                307,
                "https://b.test",
                "another server",
            ),
            ("a form, done", "POST", 303, "https://b.test", "GET"),
            ("an upload", "PUT", 307, "https://b.test", "PUT body"),
        ];
        for (name, method, status, to, want) in cases {
            let mut request = Request::new(method.parse().unwrap(), url("https://a.test"));
            let login = "login".parse().unwrap();
            request.headers_mut().insert(AUTHORIZATION, login);
            *request.body_mut() = Some("body".into());
            let (status, has_strayed) = (status.try_into().unwrap(), to.contains("b.test"));
            let describe = |it: Request| {
                let login = it.headers().get(AUTHORIZATION).map_or("", |_| " login");
                format!(
                    "{}{login}{}",
                    it.method(),
                    it.body().map_or("", |_| " body")
                )
            };
            let got = redirected(request, status, url(to), has_strayed);
            let got = got.map_or_else(|it| it.message, describe);
            assert!(got.ends_with(want), "{name}: {got}");
        }
    }
}
