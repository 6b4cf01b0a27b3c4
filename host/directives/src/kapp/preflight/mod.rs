//! Checks that run on a plan before it is confirmed.

mod definitions;
mod permissions;

use std::fmt;
use std::str::FromStr;

use belay_cluster::Cluster;
use belay_engine::{Plan, Write};
use serde::Deserialize;

use crate::Error;

const MOST_FINDINGS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Check {
    PermissionValidation,
    #[serde(rename = "CRDUpgradeSafety")]
    CrdUpgradeSafety,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PermissionValidation => "PermissionValidation",
            Self::CrdUpgradeSafety => "CRDUpgradeSafety",
        })
    }
}

impl FromStr for Check {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.into())
    }
}

pub async fn preflight(checks: &[Check], plan: &Plan, cluster: &Cluster) -> Result<(), Error> {
    for &check in checks {
        let mut findings = Vec::new();
        let mut reviewer = permissions::Reviewer::new(cluster, plan);
        for write in plan.writes() {
            let found = match (check, write.live.zip(write.wanted)) {
                (Check::PermissionValidation, _) => reviewer.lacking(&write).await?,
                (Check::CrdUpgradeSafety, Some((live, wanted))) if live.is_definition() => {
                    definitions::unsafe_changes(live, wanted)
                }
                (Check::CrdUpgradeSafety, _) => Vec::new(),
            };
            findings.extend(found.iter().map(|it| format!("{}: {it}", place(&write))));
        }
        let findings = belay_manifest::at_most(MOST_FINDINGS, findings);
        if !findings.is_empty() {
            return Err(Error::Preflight { check, findings });
        }
    }
    Ok(())
}

fn place(write: &Write) -> String {
    write.origin.map_or_else(
        || write.id.to_string(),
        |origin| format!("{origin}: {}", write.id),
    )
}
