//! The servers that are reached directly: this machine, and what `NO_PROXY` lists.
//!
//! No name is resolved, so a range exempts only a URL that has an address in it.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

pub fn exempts(list: &str, url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::V4(address)),
        Some(Host::Ipv6(address)) => Some(address.to_canonical()),
        _ => None,
    };
    let (name, port) = (url.domain(), url.port_or_known_default());
    let matches = |entry: &str| {
        if let Ok(range) = entry.parse::<IpNet>() {
            return address.is_some_and(|it| range.contains(&it));
        }
        let (host, only_port) = split_port(entry);
        let is_same_host = match host.parse::<IpAddr>() {
            Ok(listed) => address == Some(listed.to_canonical()),
            Err(_) => name.is_some_and(|name| is_in_domain(name, host)),
        };
        entry == "*" || is_same_host && only_port.is_none_or(|it| it.parse().ok() == port)
    };
    // A proxy's loopback is not ours.
    name == Some("localhost")
        || address.is_some_and(|it| it.is_loopback())
        || list.split(',').map(str::trim).any(matches)
}

fn split_port(entry: &str) -> (&str, Option<&str>) {
    match entry.rsplit_once(':') {
        // Any other colon is part of an IPv6 address.
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (
            host.trim_matches(['[', ']']),
            Some(port).filter(|it| !it.is_empty()),
        ),
        _ => (entry, None),
    }
}

/// `.corp` and `*.corp` are the names below `corp`, and `corp` is those and itself.
fn is_in_domain(name: &str, entry: &str) -> bool {
    let below = entry.strip_prefix("*.").or(entry.strip_prefix('.'));
    // In lower case and in ASCII, as the name is.
    let Ok(Host::Domain(domain)) = Host::parse(below.unwrap_or(entry)) else {
        return false;
    };
    name.strip_suffix(&domain)
        .is_some_and(|rest| rest.ends_with('.') || rest.is_empty() && below.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exempts_what_go_exempts() {
        let cases = [
            ("nothing listed", "", "corp.x", false),
            ("this machine by name", "", "localhost:8", true),
            ("this machine by address", "", "127.9.9.9", true),
            ("this machine by IPv6", "", "[::1]", true),
            ("everything", "a.x, *", "10.1.1.1", true),
            ("the name itself", "corp.x", "corp.x", true),
            ("below a name", "corp.x", "api.corp.x", true),
            ("only a like ending", "corp.x", "mycorp.x", false),
            ("below a dot", ".corp.x", "api.corp.x", true),
            ("at a dot", ".corp.x", "corp.x", false),
            ("below a star", "*.corp", "a.b.corp", true),
            ("at a star", "*.corp", "corp", false),
            ("a star elsewhere", "10.*,api*", "api.x", false),
            ("capitals and spaces", " a.x , CORP.x ", "Corp.X", true),
            ("another script", "bücher.x", "xn--bcher-kva.x", true),
            ("a trailing comma", "corp.x,", "corp.x", true),
            ("empty entries", ",,:443,.", "corp.x", false),
            ("its port", "corp.x:6443", "api.corp.x:6443", true),
            ("the scheme's port", "corp.x:443", "corp.x", true),
            ("another port", "corp.x:6443", "corp.x", false),
            ("an address", "10.1.1.1", "10.1.1.1:8", true),
            ("an address and a port", "10.1.1.1:9", "10.1.1.1:8", false),
            ("the end of an address", ".1.1", "10.1.1.1", false),
            ("in a range", "10.0.0.1/8", "10.1.1.1", true),
            ("outside a range", "10.0.0.0/16", "10.1.1.1", false),
            ("IPv6", "fd00::1", "[fd00:0::1]:8", true),
            ("IPv6 and a port", "[fd00::1]:8", "[fd00::1]:8", true),
            ("an IPv6 range", "fd00::/8", "[fd00::1]", true),
        ];
        for (name, list, server, want) in cases {
            let url = format!("https://{server}").parse().unwrap();
            assert_eq!(exempts(list, &url), want, "{name}");
        }
    }
}
