//! The `format` keyword, which drafts 4 to 7 enforce.

use std::net::{Ipv4Addr, Ipv6Addr};

use belay_go::url::is_scheme;
use belay_gotemplate::Patterns;
use belay_gotemplate::time::Time;

/// A format that is not known fits anything, as the standard says.
pub fn fits(format: &str, text: &str) -> bool {
    let is_time = |layout| Time::parse(layout, &text.to_ascii_uppercase()).is_some();
    match format {
        "date-time" => is_time("2006-01-02T15:04:05Z07:00"),
        "date" => is_time("2006-01-02"),
        "time" => is_time("15:04:05Z07:00"),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "hostname" => is_host_name(text),
        "email" => text.rsplit_once('@').is_some_and(|(user, host)| {
            !user.is_empty() && (is_host_name(host) || host.starts_with('['))
        }),
        "uri" | "iri" => text
            .split_once(':')
            .is_some_and(|(scheme, _)| is_scheme(scheme)),
        "uuid" => {
            text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
                && text
                    .bytes()
                    .all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
        }
        "regex" => Patterns::default().get(text.as_bytes()).is_ok(),
        _ => true,
    }
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    name.len() <= 254
        && name
            .strip_suffix('.')
            .unwrap_or(name)
            .split('.')
            .all(is_label)
}
