//! Filters that limit a run to some changes.

use belay_engine::Op;
use belay_manifest::Object;
use belay_spec::ObjectFilter;
use jiff::Timestamp;
use serde::Deserialize;

use crate::versioned::base_name;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ChangeFilter {
    And(Vec<ChangeFilter>),
    Or(Vec<ChangeFilter>),
    Not(Box<ChangeFilter>),
    Ops(Vec<ChangeOp>),
    NewResource(Box<ObjectFilter>),
    ExistingResource(Box<ObjectFilter>),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeOp {
    #[serde(alias = "create")]
    Add,
    Update,
    Delete,
    /// These three write nothing, so there is nothing for a filter to hold back.
    #[serde(alias = "exists", alias = "noop")]
    Keep,
}

impl ChangeFilter {
    pub(crate) fn selects(
        &self,
        op: Op,
        wanted: Option<&Object>,
        live: Option<&Object>,
        now: Timestamp,
    ) -> bool {
        let selects = |filter: &Self| filter.selects(op, wanted, live, now);
        match self {
            Self::And(all) => all.iter().all(selects),
            Self::Or(any) => any.iter().any(selects),
            Self::Not(filter) => !selects(filter),
            Self::Ops(ops) => ops.contains(&match op {
                Op::Create | Op::Run => ChangeOp::Add,
                op if op.is_removal() => ChangeOp::Delete,
                _ => ChangeOp::Update,
            }),
            Self::NewResource(filter) => {
                wanted.is_some_and(|wanted| filter.selects(wanted, base_name(wanted), live, now))
            }
            Self::ExistingResource(filter) => {
                live.is_some_and(|object| filter.selects(object, base_name(object), live, now))
            }
        }
    }
}
