//! Which addresses may be dialled for someone who is not this machine's user.
//!
//! Names are judged by the very addresses that are then dialled, so a second answer
//! from DNS cannot lead elsewhere.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use crate::ErrorKind::{Policy, Unavailable};
use crate::Failure;

/// What trusts a caller for being on this machine.
const DENIED: [&str; 13] = [
    // Loopback, with its sidecars and, on the host's network, the node's own services.
    "127.0.0.0/8",
    "0.0.0.0/8",
    "::1/128",
    // Link-local, where most clouds serve a node's credentials.
    "169.254.0.0/16",
    "fe80::/10",
    // Where the others do.
    "fd00:ec2::/32",          // AWS, with EKS Pod Identity
    "fd20:ce::254/128",       // Google
    "168.63.129.16/32",       // Azure
    "100.100.100.200/32",     // Alibaba
    "192.0.0.192/32",         // Oracle
    "fd00:c1::a9fe:a9fe/128", // Oracle
    "fd00:42::42/128",        // Scaleway
    "fd00:a9fe:a9fe::1/128",  // Akamai
];

/// Of the ranges that hold an address the narrowest decides, and `deny` wins a tie.
/// Loopback and metadata services are denied unless `allow` names them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AddressPolicy {
    #[serde(deserialize_with = "ranges")]
    deny: Vec<IpNet>,
    #[serde(deserialize_with = "ranges")]
    allow: Vec<IpNet>,
}

fn ranges<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<IpNet>, D::Error> {
    let range = |text: &String| {
        let parsed = text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(Into::into));
        let problem = || format!("`{text}` is neither an address nor a range such as 10.0.0.0/8");
        parsed.map_err(|_| serde::de::Error::custom(problem()))
    };
    Vec::<String>::deserialize(from)?
        .iter()
        .map(range)
        .collect()
}

impl AddressPolicy {
    /// For a user's own machine, whose registry or git server may well be on loopback.
    pub fn with_loopback() -> Self {
        let ranges = ["127.0.0.0/8", "::1/128"].into_iter();
        Self {
            allow: ranges.filter_map(|it| it.parse().ok()).collect(),
            deny: Vec::new(),
        }
    }

    pub fn check(&self, address: IpAddr) -> Result<(), Failure> {
        let reached = reached_by(address);
        let built_in = DENIED.iter().filter_map(|range| range.parse().ok());
        // Of equals, the last is the maximum.
        let rules = (built_in.map(|range: IpNet| (range, false)))
            .chain(self.allow.iter().map(|range| (*range, true)))
            .chain(self.deny.iter().map(|range| (*range, false)));
        let fitting = rules.filter(|(range, _)| range.contains(&reached));
        match fitting.max_by_key(|(range, _)| range.prefix_len()) {
            Some((range, false)) => {
                Err(Policy.because(format!("the address policy denies {address} ({range})")))
            }
            _ => Ok(()),
        }
    }

    /// Checks a host that is an address, as a URL writes it. A name passes.
    pub fn check_literal(&self, host: &str) -> Result<(), Failure> {
        let literal = host.trim_matches(['[', ']']).split('%').next();
        (literal.and_then(|it| it.parse().ok())).map_or(Ok(()), |address| self.check(address))
    }

    /// Those of a name's addresses that may be dialled. Fails if that leaves none.
    pub fn filter(
        &self,
        found: impl IntoIterator<Item = SocketAddr>,
    ) -> Result<Vec<SocketAddr>, Failure> {
        let (permitted, denied): (Vec<_>, Vec<_>) =
            (found.into_iter()).partition(|it| self.check(it.ip()).is_ok());
        match denied.first() {
            Some(first) if permitted.is_empty() => self.check(first.ip()).map(|()| permitted),
            _ => Ok(permitted),
        }
    }

    /// The addresses to dial for `host`, which is a name or an address.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, Failure> {
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        self.filter(found.map_err(|error| Unavailable.because(error))?)
    }
}

/// Where a connection to `address` ends up.
fn reached_by(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(v6) if v6.is_unspecified() => std::net::Ipv6Addr::LOCALHOST.into(),
        IpAddr::V6(v6) if v6.is_loopback() => v6.into(),
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64's two prefixes, and the older forms that end in an IPv4 address.
            [0x64, 0xff9b, 0 | 1, ..] | [0, 0, 0, 0, 0 | 0xffff, 0, ..] => {
                Ipv4Addr::from_bits(v6.to_bits() as u32).into()
            }
            // 6to4.
            [0x2002, ..] => Ipv4Addr::from_bits((v6.to_bits() >> 80) as u32).into(),
            _ => v6.into(),
        },
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_narrowest_range_decides() {
        let closed = json!({"deny": ["10.0.0.0/8", "127.0.0.0/8", "::1"], "allow": ["10.1.0.0/16", "169.254.7.7"]});
        let open = json!({"allow": ["0.0.0.0/0"]});
        let local = json!({"allow": ["127.0.0.0/8", "::1"]});
        let cases = [
            ("public", &json!({}), "192.0.2.1", true),
            ("private", &json!({}), "10.0.0.1", true),
            ("private in IPv6", &json!({}), "[fd00:1::1]", true),
            ("a carrier's range", &json!({}), "100.100.100.201", true),
            (
                "public, translated",
                &json!({}),
                "[64:ff9b::c000:201]",
                true,
            ),
            ("loopback, allowed", &local, "127.0.0.1", true),
            ("the same in IPv6", &local, "[::1]", true),
            ("link-local", &json!({}), "169.254.1.1", false),
            ("link-local in IPv6", &json!({}), "[fe80::1]", false),
            ("with a zone", &json!({}), "[fe80::1%eth0]", false),
            ("mapped", &json!({}), "[::ffff:169.254.1.1]", false),
            ("translated", &json!({}), "[64:ff9b::a9fe:101]", false),
            ("a wide allowance", &open, "169.254.1.1", false),
            ("denied", &closed, "10.2.0.1", false),
            ("excepted", &closed, "10.1.0.1", true),
            ("link-local excepted", &closed, "169.254.7.7", true),
            ("loopback by another name", &closed, "0.0.0.0", false),
            ("likewise", &closed, "[::]", false),
        ];
        for (name, policy, host, want) in cases {
            let policy = AddressPolicy::deserialize(policy).unwrap();
            assert_eq!(policy.check_literal(host).is_ok(), want, "{name}");
        }
        let error = AddressPolicy::deserialize(json!({"deny": ["10/8"]})).unwrap_err();
        assert!(error.to_string().contains("`10/8` is neither"));
    }

    #[test]
    fn this_machine_and_metadata_services_are_denied_unless_named() {
        let wide = json!({"allow": ["0.0.0.0/0", "::/0", "100.64.0.0/10", "fc00::/7"]});
        let hosts = "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 ::1 :: ::ffff:127.0.0.1 ::127.0.0.1 \
            169.254.169.254 fd00:ec2::254 fd00:ec2::23 fd20:ce::254 168.63.129.16 100.100.100.200 \
            192.0.0.192 fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1 \
            64:ff9b:1::a9fe:a9fe ::ffff:0:a9fe:a9fe 2002:a9fe:a9fe::1";
        for policy in [json!({}), wide] {
            let policy = AddressPolicy::deserialize(policy).unwrap();
            for host in hosts.split(' ') {
                assert!(policy.check(host.parse().unwrap()).is_err(), "{host}");
            }
        }
    }

    #[test]
    fn a_name_keeps_only_the_addresses_that_are_permitted() {
        let [good, bad] = ["192.0.2.1:1", "169.254.1.1:1"].map(|it| it.parse().unwrap());
        let policy = AddressPolicy::default();
        assert_eq!(policy.filter([bad, good]), Ok(vec![good]));
        assert!(
            policy
                .filter([bad])
                .unwrap_err()
                .message
                .contains("denies 169.254.1.1")
        );
    }
}
