//! Ways in which a change could lose, leak or churn something, and the refusals that prevent them.

mod aggregated;
mod apply;
mod cascade;
mod defaults;
mod discovery;
pub mod kit;
mod moves;
mod ordering;
mod pruning;
mod refusals;
mod renaming;
mod replacing;
mod rights;
mod secrets;
mod settling;
mod writers;
mod yaml;
