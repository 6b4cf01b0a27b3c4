//! Decides whether a plan may be carried out now, or has to wait for a person or a time. No I/O.

use anyhow::Result;
use belay_manifest::Object;
use belay_spec::schema::parse;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::windows::{WindowSpec, Windows};

// Belay's App and Stack share these fields.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GateSpec {
    /// What to do about changes that others make. By default, `Repair`.
    drift: Option<OnDrift>,
    /// A new plan waits for `belay app approve`.
    pub require_approval: Option<bool>,
    /// When deploys and repairs may start.
    #[schemars(length(max = 32))]
    windows: Option<Vec<WindowSpec>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
enum OnDrift {
    Repair,
    Report,
}

#[derive(Clone, Default)]
pub struct Gate {
    pub requires_approval: bool,
    only_reports_drift: bool,
    windows: Windows,
}

/// What a plan that changes objects is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// A new revision, or the deletion of the app.
    Change,
    /// A change that someone has approved.
    Approved,
    /// The rest of a revision that has not gone through.
    Retry,
    Repair,
    /// A rollback that someone has asked for.
    Rollback,
    /// The rollback that ends a failed deploy.
    Undo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Barrier {
    Approval,
    Window,
    /// Drift is only reported.
    Drift,
}

impl Barrier {
    pub const ALL: [Self; 3] = [Self::Approval, Self::Window, Self::Drift];

    pub fn reason(self) -> &'static str {
        match self {
            Self::Approval => "AwaitingApproval",
            Self::Window => "OutsideWindow",
            Self::Drift => "Drifted",
        }
    }
}

impl Gate {
    pub fn of(object: &Object) -> Result<Self> {
        let spec: GateSpec = parse("spec", object.at(&["spec"]))?;
        Ok(Self {
            requires_approval: spec.require_approval.unwrap_or_default(),
            only_reports_drift: spec.drift == Some(OnDrift::Report),
            windows: Windows::new(&spec.windows.unwrap_or_default())?,
        })
    }

    pub fn may_hold(&self) -> bool {
        self.requires_approval || self.only_reports_drift || !self.windows.is_empty()
    }

    /// What is in the way, and when a window opens if none is open. `is_kicked` is for a run that
    /// someone has asked for.
    pub fn barrier(
        &self,
        purpose: Purpose,
        is_kicked: bool,
        now: Timestamp,
    ) -> Option<(Barrier, Option<Timestamp>)> {
        let is_manual = is_kicked || matches!(purpose, Purpose::Approved | Purpose::Rollback);
        let opening = self.windows.next_opening(now, is_manual);
        let later = opening.filter(|it| *it > now);
        match purpose {
            Purpose::Undo => None,
            Purpose::Change if self.requires_approval => Some((Barrier::Approval, later)),
            Purpose::Repair if self.only_reports_drift && !is_kicked => {
                Some((Barrier::Drift, None))
            }
            _ => (opening != Some(now)).then_some((Barrier::Window, later)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn each_barrier_holds_only_what_it_is_for() {
        use Barrier::{Approval, Drift, Window};
        use Purpose::{Approved, Change, Repair, Retry, Rollback, Undo};
        let (approval, report) = ("requireApproval: true", "drift: Report");
        let closed = "windows: [{kind: deny, schedule: '@daily', duration: 2h}]";
        let ajar = "windows: [{kind: deny, schedule: '@daily', duration: 2h, manualSync: true}]";
        let both = &format!("{approval}, {closed}");
        let cases = [
            ("", Change, false, None),
            (approval, Change, false, Some(Approval)),
            (approval, Change, true, Some(Approval)),
            (approval, Approved, false, None),
            (approval, Repair, false, None),
            (approval, Rollback, false, None),
            (report, Repair, false, Some(Drift)),
            (report, Repair, true, None),
            (report, Change, false, None),
            (report, Retry, false, None),
            (closed, Repair, false, Some(Window)),
            (closed, Retry, false, Some(Window)),
            (closed, Change, true, Some(Window)),
            (closed, Undo, false, None),
            (ajar, Change, false, Some(Window)),
            (ajar, Change, true, None),
            (both, Change, false, Some(Approval)),
            (both, Approved, false, Some(Window)),
        ];
        let now = "2026-03-27T01:00:00.5Z".parse().unwrap();
        for (fields, purpose, is_kicked, want) in cases {
            let gate = Gate::of(&Object(yaml(&format!("spec: {{{fields}}}")))).unwrap();
            let got = gate.barrier(purpose, is_kicked, now).map(|it| it.0);
            assert_eq!(got, want, "{fields}, {purpose:?}, {is_kicked}");
        }
    }
}
