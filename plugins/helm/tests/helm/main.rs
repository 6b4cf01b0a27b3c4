//! The plugin as a library, on charts held in memory.
//!
//! `expressions` and `model` read `tables/`, and hold the `helm` on `PATH` to the same rows.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod beyond;
mod dependencies;
mod expressions;
mod generated;
mod lifecycle;
mod model;
mod options;
mod support;
