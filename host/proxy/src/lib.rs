//! Chooses the proxy for a URL, for clusters and sources alike.
//!
//! The rules are Go's, because people have set their variables up for kubectl and Helm.

mod no_proxy;

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

const SOCKS_PORT: u16 = 1080;

/// As the variables `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. Empty is none.
#[derive(Clone, Default)]
pub struct Proxies {
    pub http: String,
    pub https: String,
    pub except: String,
}

/// It shows without its login.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proxy(Url);

/// It does not quote the URL, which may hold a password anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the proxy in {setting} is not an http://, https:// or socks5:// URL")]
pub struct InvalidProxy {
    setting: &'static str,
}

impl Proxies {
    pub fn from_environment() -> Self {
        let variable = |name: &str| {
            let spellings = [name.into(), name.to_lowercase()].into_iter();
            let mut values = spellings.filter_map(|it| std::env::var(it).ok());
            values.find(|it| !it.is_empty()).unwrap_or_default()
        };
        Self {
            http: variable("HTTP_PROXY"),
            https: variable("HTTPS_PROXY"),
            except: variable("NO_PROXY"),
        }
    }

    /// None if `url` is to be reached directly.
    pub fn choose(&self, url: &Url) -> Result<Option<Proxy>, InvalidProxy> {
        match no_proxy::exempts(&self.except, url) {
            true => Ok(None),
            false => self.of_scheme(url.scheme()),
        }
    }

    /// Those that are set.
    pub fn all(&self) -> impl Iterator<Item = Result<Proxy, InvalidProxy>> {
        let both = [self.of_scheme("http"), self.of_scheme("https")];
        both.into_iter().filter_map(Result::transpose)
    }

    fn of_scheme(&self, scheme: &str) -> Result<Option<Proxy>, InvalidProxy> {
        match scheme {
            "http" => Proxy::parse(&self.http, "HTTP_PROXY"),
            "https" => Proxy::parse(&self.https, "HTTPS_PROXY"),
            _ => Ok(None),
        }
    }
}

impl Proxy {
    /// None if `text` is empty. `setting` says where it is from.
    pub fn parse(text: &str, setting: &'static str) -> Result<Option<Self>, InvalidProxy> {
        let (text, invalid) = (text.trim(), InvalidProxy { setting });
        if text.is_empty() {
            return Ok(None);
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let scheme = match scheme.to_lowercase().as_str() {
            "http" => "http",
            "https" => "https",
            // Go leaves names to the proxy under either spelling.
            "socks5" | "socks5h" => "socks5h",
            _ => return Err(invalid),
        };
        let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(|_| invalid)?;
        // A `/`, `?` or `#` in a password would make the user the host.
        if !url.has_host() || url[url::Position::BeforePath..].contains('@') {
            return Err(invalid);
        }
        if url.port_or_known_default().is_none() {
            url.set_port(Some(SOCKS_PORT)).map_err(|()| invalid)?;
        }
        Ok(Some(Self(url)))
    }

    /// With its login. The scheme is `http`, `https` or `socks5h`.
    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn is_socks(&self) -> bool {
        self.0.scheme() == "socks5h"
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = &self.0[url::Position::BeforeHost..url::Position::AfterPort];
        write!(f, "{}://{server}", self.0.scheme())
    }
}

/// The user and the password that a URL carries.
pub fn login_in(url: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (user, password) = (url.username(), url.password().unwrap_or_default());
    (!user.is_empty() || !password.is_empty()).then(|| (decode(user), decode(password)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_read_as_go_reads_it_and_shown_without_its_login() {
        let cases = [
            ("a URL", "https://p.test:8/", Some("https://p.test:8")),
            ("no scheme", "p.test:3128", Some("http://p.test:3128")),
            ("a login", "me:secret@p.test:8", Some("http://p.test:8")),
            ("SOCKS", "SOCKS5://p.test", Some("socks5h://p.test:1080")),
            ("IPv6", "socks5h://[::1]:9", Some("socks5h://[::1]:9")),
            ("another scheme", "socks4://p.test", None),
            ("no host", "socks5://", None),
            ("a password that is not escaped", "me:12/3@p.test", None),
        ];
        for (name, text, want) in cases {
            let got = Proxy::parse(text, "it").ok().flatten();
            assert_eq!(got.map(|it| it.to_string()).as_deref(), want, "{name}");
        }
        let proxy = Proxy::parse("me:a%40b@p.test", "it").unwrap().unwrap();
        assert_eq!(login_in(proxy.url()), Some(("me".into(), "a@b".into())));
    }

    #[test]
    fn each_scheme_has_its_own_proxy_and_an_unused_one_may_be_wrong() {
        let proxies = Proxies {
            http: "ftp://p.test".into(),
            https: "p.test".into(),
            except: "direct.test".into(),
        };
        let choose = |url: &str| proxies.choose(&url.parse().unwrap()).map(|it| it.is_some());
        assert_eq!(choose("https://a.test"), Ok(true));
        assert_eq!(choose("http://direct.test"), Ok(false));
        assert_eq!(choose("http://a.test").unwrap_err().setting, "HTTP_PROXY");
    }
}
