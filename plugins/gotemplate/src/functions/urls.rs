//! URLs, split and joined as Go's `net/url` does, which normalises next to nothing.

use belay_go::url::{IN_FRAGMENT, IN_HOST, IN_PATH, IN_USER, escape, is_kept, is_scheme, unescape};
use bstr::ByteSlice;

use super::call::{Call, text};
use super::{Function, Outcome, fixed};
use crate::template::Param::{Dict, Str};
use crate::value::{Map, Value};

pub const FUNCTIONS: &[Function] = &[
    // The message leaves the URL out: it may hold a password.
    fixed("urlParse", &[Str], |c| {
        parse(&c.str(0)).map_err(|reason| format!("unable to parse url: {reason}"))
    }),
    fixed("urlJoin", &[Dict], join),
];

fn user_info(text: &str) -> Result<String, &'static str> {
    if !text.bytes().all(|byte| is_kept(byte, b":!$&'()*+,;=%@")) {
        return Err("invalid userinfo");
    }
    let parts = text
        .splitn(2, ':')
        .map(|part| unescape(part).map(|raw| escape(&raw, IN_USER)));
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join(":"))
}

fn host_name(host: &str) -> Result<&str, &'static str> {
    if !host
        .bytes()
        .all(|byte| !byte.is_ascii() || byte == b'%' || is_kept(byte, IN_HOST))
    {
        return Err("invalid character in host name");
    }
    let (name, port) = match host.strip_prefix('[') {
        Some(rest) => rest.rsplit_once(']').ok_or("missing ']' in host")?,
        None => host.split_at(host.rfind(':').unwrap_or(host.len())),
    };
    let is_port = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit());
    if port.is_empty() || port.strip_prefix(':').is_some_and(is_port) {
        Ok(name)
    } else {
        Err("invalid port after host")
    }
}

fn parse(url: &str) -> Result<Value, &'static str> {
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    if url.contains(|character: char| character.is_ascii_control()) {
        return Err("invalid control character in URL");
    }
    let (scheme, rest) = url
        .split_once(':')
        .filter(|(name, _)| is_scheme(name))
        .unwrap_or(("", url));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (opaque, authority, path) = match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() || !rest.starts_with('/') => {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            ("", authority, path)
        }
        _ if !scheme.is_empty() && !rest.starts_with('/') => (rest, "", ""),
        _ if has_leading_colon(rest) => {
            return Err("first path segment in URL cannot contain colon");
        }
        _ => ("", "", rest),
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let parts = [
        ("scheme", Value::text(scheme.to_ascii_lowercase())),
        ("hostname", Value::text(unescape(host_name(host)?)?)),
        ("host", Value::text(unescape(host)?)),
        ("path", Value::text(unescape(path)?)),
        ("query", Value::text(query)),
        ("opaque", Value::text(opaque)),
        ("fragment", Value::text(unescape(fragment)?)),
        ("userinfo", Value::text(user_info(user)?)),
    ];
    Ok(Map::of(parts).into())
}

fn has_leading_colon(path: &str) -> bool {
    path.split('/')
        .next()
        .is_some_and(|first| first.contains(':'))
}

fn join(c: &mut Call) -> Outcome {
    let part = |name: &str| match c.dict(0).get(name) {
        Some(Value::Str(text)) => Ok(text.to_str_lossy().into_owned()),
        Some(other) => Err(format!(
            "the URL's `{name}` must be a string, but is a {}",
            other.type_name()
        )),
        None => Ok(String::new()),
    };
    let around = |before: &str, text: &str, after: &str| {
        if text.is_empty() {
            String::new()
        } else {
            [before, text, after].concat()
        }
    };
    let (host, user) = (
        escape(part("host")?.as_bytes(), IN_HOST),
        user_info(&part("userinfo")?)?,
    );
    let path = escape(part("path")?.as_bytes(), IN_PATH);
    let mut url = around("", &part("scheme")?, ":");
    if part("opaque")?.is_empty() {
        if !host.is_empty() || !user.is_empty() || !url.is_empty() && !path.is_empty() {
            url += &["//", &around("", &user, "@"), &host].concat();
        }
        url += if !host.is_empty() && !path.is_empty() && !path.starts_with('/') {
            "/"
        } else {
            ""
        };
        url += if url.is_empty() && has_leading_colon(&path) {
            "./"
        } else {
            ""
        };
        url += &path;
    }
    url += &part("opaque")?;
    url += &around("?", &part("query")?, "");
    text(url + &around("#", &escape(part("fragment")?.as_bytes(), IN_FRAGMENT), ""))
}
