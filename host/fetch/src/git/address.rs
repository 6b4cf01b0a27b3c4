//! Where a repository is. No I/O.

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::ErrorKind::Setting;
use crate::{Failure, web};

#[derive(Clone)]
pub enum Address {
    Http(Url),
    Ssh { server: SshServer, path: String },
}

/// As a URL names it. The user's configuration may say more.
#[derive(Clone, Debug, PartialEq)]
pub struct SshServer {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

fn unusable(problem: impl ToString) -> Failure {
    Setting.because(problem).advising(
        "write https://HOST/PATH, ssh://USER@HOST:PORT/PATH, or USER@HOST:PATH without a port",
    )
}

impl SshServer {
    /// From `user@host:port`. The names may come from a stranger's file and reach a `ProxyCommand`.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let url = Url::parse(&format!("ssh://{text}"));
        let url = url.map_err(|error| unusable(format!("it is not a URL: {error}")))?;
        let user = percent_decode_str(url.username()).decode_utf8_lossy();
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_plain = |name: &str| {
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || "._-:@+".contains(it);
            !name.starts_with('-') && name.chars().all(is_allowed)
        };
        if host.is_empty() || !is_plain(host) || !is_plain(&user) {
            return Err(unusable("its user or host is not a plain name"));
        }
        Ok(Self {
            user: Some(user.into_owned()).filter(|it| !it.is_empty()),
            host: host.into(),
            port: url.port(),
        })
    }
}

impl Address {
    /// Which repository it is, whoever signs in.
    pub fn place(&self) -> String {
        match self {
            Self::Http(url) => web::shown(url.as_str()),
            Self::Ssh { server, path } => format!("ssh {} {:?} {path}", server.host, server.port),
        }
    }

    pub fn parse(text: &str) -> Result<Self, Failure> {
        let text = text.trim();
        let (server, path) = match text.split_once("://") {
            Some(("ssh" | "git+ssh", rest)) => {
                let (server, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let path = percent_decode_str(path).decode_utf8_lossy();
                let in_home = path.strip_prefix("/~").map(|rest| format!("~{rest}"));
                (server, in_home.unwrap_or(path.into_owned()))
            }
            Some(_) => return web::parse(text).map(Self::Http).map_err(unusable),
            None => {
                let colon = text.find("]:").map(|at| at + 1).or(text.find(':'));
                let colon = colon.filter(|at| !text[..*at].contains('/'));
                let colon = colon.ok_or_else(|| unusable("it is not the URL of a server"))?;
                (&text[..colon], text[colon + 1..].into())
            }
        };
        let server = SshServer::parse(server)?;
        Ok(Self::Ssh { server, path })
    }

    pub fn host(&self) -> &str {
        match self {
            Self::Http(url) => url.host_str().unwrap_or_default(),
            Self::Ssh { server, .. } => &server.host,
        }
    }

    pub fn path(&self) -> &str {
        match self {
            Self::Http(url) => url.path(),
            Self::Ssh { path, .. } => path,
        }
    }

    /// Another repository on the same server.
    pub fn with_path(&self, new: &str) -> Self {
        let mut other = self.clone();
        match &mut other {
            Self::Http(url) => url.set_path(new),
            Self::Ssh { path, .. } => *path = new.into(),
        }
        other
    }

    /// What a submodule's `url` stands for, if that is relative. It cannot leave the server.
    pub fn join(&self, relative: &str) -> Option<Self> {
        if !relative.starts_with("./") && !relative.starts_with("../") {
            return None;
        }
        let mut parts = Vec::new();
        for part in self.path().split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        let root = if self.path().starts_with('/') {
            "/"
        } else {
            ""
        };
        Some(self.with_path(&format!("{root}{}", parts.join("/"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(address: Address) -> String {
        match address {
            Address::Http(url) => url.into(),
            Address::Ssh { server, path } => {
                let (user, port) = (server.user.unwrap_or_default(), server.port.unwrap_or(0));
                format!("{user} {} {port} {path}", server.host)
            }
        }
    }

    #[test]
    fn reads_each_form_of_address() {
        for (text, want) in [
            ("git@host:org/a.git\n", "git host 0 org/a.git"),
            ("ssh://m%40e@host:2222/a%20b", "m@e host 2222 /a b"),
            ("ssh://[::1]/~me/a", " ::1 0 ~me/a"),
            ("[::1]:a", " ::1 0 a"),
            ("https://host/a", "https://host/a"),
            ("./a:b", "it is not the URL of a server"),
            (
                "ssh://git@host:org/a",
                "it is not a URL: invalid port number",
            ),
            ("-oX=y:a", "its user or host is not a plain name"),
            ("ssh://a;b/c", "its user or host is not a plain name"),
            ("git://host/a", "the scheme `git` is not supported here"),
        ] {
            let got = Address::parse(text).map_or_else(|it| it.message, described);
            assert_eq!(got, want);
        }
    }

    #[test]
    fn a_relative_submodule_stays_on_its_server() {
        for (parent, relative, want) in [
            ("https://a.test/x/y.git/", "../z", "https://a.test/x/z"),
            ("https://a.test/x", "./z", "https://a.test/x/z"),
            (
                "https://a.test/x",
                "../../b.test/z",
                "https://a.test/b.test/z",
            ),
            ("git@a.test:x/y", "../../w/z", "git a.test 0 w/z"),
        ] {
            let joined = Address::parse(parent).unwrap().join(relative);
            assert_eq!(described(joined.unwrap()), want);
        }
    }
}
