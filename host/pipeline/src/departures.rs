//! Waiting for the pods of deleted workloads, which scripts written for another tool may count on.

use anyhow::Result;
use belay_engine::Departures;

use crate::planning::Planned;
use crate::{Deployer, Options};

impl Deployer {
    /// Pods that cannot be read are no reason to keep an app, so that is only a warning.
    pub(crate) async fn departures(&self, planned: &Planned, options: &Options) -> Departures {
        let Planned { engine, plan, .. } = planned;
        let predecessor = plan.baseline().head.state.predecessor.as_ref();
        let by_default = plan.deletes_app() && belay_takeover::habits_of(predecessor).awaits_pods;
        if !(options.run.wait.enabled && options.await_pods.unwrap_or(by_default)) {
            return Departures::default();
        }
        let found = engine.departures(plan).await;
        found
            .inspect_err(|error| self.cannot_follow(error))
            .unwrap_or_default()
    }

    pub(crate) async fn await_departures(
        &self,
        departures: Departures,
        options: &Options,
    ) -> Result<()> {
        if departures.is_empty() {
            return Ok(());
        }
        let gone = departures.finish(&self.store.cluster);
        let in_time = tokio::time::timeout(options.run.wait.timeout, gone);
        let Some(Ok(gone)) = self.cancel.run_until_cancelled(in_time).await else {
            anyhow::bail!("the objects are deleted, but not all of their pods have gone");
        };
        if let Err(error) = gone {
            self.cannot_follow(&error);
        }
        Ok(())
    }

    fn cannot_follow(&self, error: &belay_engine::Error) {
        self.events
            .warn(format!("not waiting for pods to go: {error}"));
    }
}
