//! Gets a file's data key from its master keys.
//!
//! Age identities are tried here. Whatever needs a program or a server is the host's, which is
//! asked only for as long as shares are missing.

use std::collections::BTreeSet;

use belay_sdk::template::{Host, NamedBytes};
use serde::Deserialize;

use crate::keys::Identities;
use crate::metadata::{AGE, MasterKey, Metadata, PGP};
use crate::sealed::DataKey;
use crate::shamir;

/// Each may cost a request or a program's run.
const MOST_MASTER_KEYS: usize = 500;

pub struct Opener {
    identities: Identities,
}

/// From the cheapest, which also cannot ask for a passphrase or a touch.
#[derive(Clone, Copy)]
enum Way {
    GivenIdentities,
    HostsIdentities,
    HostsProgram,
    Server,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    #[serde(with = "hex")]
    key: Vec<u8>,
    /// Files of age identities, each with its name.
    identities: Vec<(String, String)>,
    problems: Vec<String>,
}

struct Group<'a> {
    keys: Vec<MasterKey<'a>>,
    share: Option<Vec<u8>>,
    problems: BTreeSet<String>,
}

impl Opener {
    pub fn new(secrets: &[NamedBytes], host: &mut dyn Host) -> Self {
        let mut identities = Identities::default();
        for NamedBytes { name, data } in secrets {
            let text = belay_yaml::decode(name, data).unwrap_or("?".into());
            identities.add(name, &text, host);
        }
        Self { identities }
    }

    /// The inner error says why none of the keys at hand will do.
    pub fn data_key(
        &mut self,
        metadata: &Metadata,
        host: &mut dyn Host,
    ) -> Result<Result<DataKey, String>, String> {
        let group = |keys| Group {
            keys,
            share: None,
            problems: BTreeSet::new(),
        };
        let mut groups = Vec::from_iter(metadata.groups().into_iter().map(group));
        match groups.iter().map(|it| it.keys.len()).sum() {
            0 if metadata.0.is_empty() => return Err("it has no `sops` section".into()),
            0 => return Err("its `sops` section names no key; encrypt it again".into()),
            1..=MOST_MASTER_KEYS => {}
            _ => return Err(format!("it names more than {MOST_MASTER_KEYS} keys")),
        }
        let threshold = (metadata.setting("shamir_threshold")).and_then(|it| it.parse().ok());
        let needed =
            (threshold.filter(|it| (2..=groups.len()).contains(it))).unwrap_or(groups.len());
        let mut missing = needed;
        for way in [
            Way::GivenIdentities,
            Way::HostsIdentities,
            Way::HostsProgram,
            Way::Server,
        ] {
            for group in groups.iter_mut().filter(|it| it.share.is_none()) {
                if missing > 0 {
                    let open = |key| self.share(way, key, host, &mut group.problems);
                    group.share = group.keys.iter().find_map(open);
                    missing -= usize::from(group.share.is_some());
                }
            }
        }
        if missing > 0 {
            return Ok(Err(self.why_not(&groups, needed)));
        }
        let mut shares = Vec::from_iter(groups.into_iter().filter_map(|it| it.share));
        let key = match needed {
            1 => shares.pop(),
            _ => shamir::combine(&shares),
        };
        (key.and_then(|it| DataKey::new(&it)).map(Ok))
            .ok_or("its data key is damaged; restore the file's `sops` section".into())
    }

    fn share(
        &mut self,
        way: Way,
        key: &MasterKey,
        host: &mut dyn Host,
        problems: &mut BTreeSet<String>,
    ) -> Option<Vec<u8>> {
        let call = match (way, key.kind) {
            (Way::GivenIdentities, AGE) => return self.identities.open(key.field("enc")),
            (Way::HostsIdentities, AGE) => "sops.identities",
            (Way::HostsProgram, AGE | PGP) => "sops.open",
            (Way::Server, kind) if ![AGE, PGP].contains(&kind) => "sops.open",
            _ => return None,
        };
        let answer = ask(host, call, key).unwrap_or_else(|problem| Answer {
            problems: vec![problem],
            ..Answer::default()
        });
        problems.extend(answer.problems);
        for (name, text) in &answer.identities {
            self.identities.add(name, text, host);
        }
        match answer.identities.is_empty() {
            true => Some(answer.key).filter(|it| !it.is_empty()),
            false => self.identities.open(key.field("enc")),
        }
    }

    fn why_not(&self, groups: &[Group], needed: usize) -> String {
        let why = |group: &Group| {
            let of_age = group.keys.iter().filter(|it| it.kind == AGE);
            let recipients = Vec::from_iter(of_age.map(|it| it.field("recipient")));
            let of_age = (!recipients.is_empty())
                .then(|| self.identities.why_none_is_for(&recipients.join(" or ")));
            Vec::from_iter(of_age.into_iter().chain(group.problems.clone())).join("; ")
        };
        if let [only] = groups {
            return why(only);
        }
        let closed = groups.iter().zip(1..).filter(|it| it.0.share.is_none());
        let closed =
            Vec::from_iter(closed.map(|(it, number)| format!("group {number}: {}", why(it))));
        format!(
            "it needs a key from {needed} of its {} key groups, and has one from {}; {}",
            groups.len(),
            groups.len() - closed.len(),
            closed.join("; ")
        )
    }
}

fn ask(host: &mut dyn Host, call: &str, key: &MasterKey) -> Result<Answer, String> {
    let argument = serde_json::to_string(key).map_err(|it| it.to_string())?;
    let answer = host.call(call, &argument).map_err(|it| it.message)?;
    serde_json::from_str(&answer).map_err(|_| format!("the answer to `{call}` is malformed"))
}
