//! Which Kubernetes a cluster runs, and whether Belay can work with it.
//!
//! Before 1.22, `managedFields` does not record who scaled a workload, and does not tell a write
//! to the status from one to the object. Belay would then take or drop fields that are another's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::Mutex;

use crate::client::Request;
use crate::{Cluster, Discovery, Error};

pub(crate) const OLDEST_MINOR: u32 = 22;
const LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct KnownVersion {
    read: Mutex<Option<(String, Instant)>>,
    is_supported: AtomicBool,
}

impl KnownVersion {
    /// `autoscaling/v2` came with 1.23, so a server that has it need not be asked.
    pub fn learn_from(&self, discovery: &Discovery) {
        let recent = discovery.exact("autoscaling", "HorizontalPodAutoscaler", "v2");
        (self.is_supported).fetch_or(recent.is_some(), Ordering::Relaxed);
    }
}

/// The 34 of `v1.34.3-eks-1` or `1.34`.
pub fn minor_version(version: &str) -> Option<u32> {
    let rest = version.trim_start_matches('v').strip_prefix("1.")?;
    rest.split(['.', '-', '+']).next()?.parse().ok()
}

impl Cluster {
    /// As in `v1.34.3`.
    pub async fn version(&self) -> Result<String, Error> {
        let known = &self.known().version.read;
        if let Some((version, read)) = &*known.lock().await
            && read.elapsed() < LASTS
        {
            return Ok(version.clone());
        }
        let info: Value = self
            .json(Request::get("/version".into(), "read its version".into()))
            .await?;
        let version = info["gitVersion"].as_str().unwrap_or_default().to_owned();
        *known.lock().await = Some((version.clone(), Instant::now()));
        Ok(version)
    }

    /// Fails if the cluster is too old. After [`Self::discover`] it seldom needs a request.
    pub async fn check_version(&self) -> Result<(), Error> {
        let is_supported = &self.known().version.is_supported;
        if is_supported.load(Ordering::Relaxed) {
            return Ok(());
        }
        let version = self.version().await?;
        if minor_version(&version).is_none_or(|minor| minor < OLDEST_MINOR) {
            let server = self.server().into();
            return Err(Error::TooOld { server, version });
        }
        is_supported.store(true, Ordering::Relaxed);
        Ok(())
    }
}
