//! End-to-end tests: the `belay` binary against a real control plane and real pods.
//!
//! They are modules of one binary, so that they link once and share one pool of threads. Run them
//! with `./dev test [FILTER]`, or keep a cluster with `./dev cluster up` and run
//! `cargo build && cargo test -p belay-tests`.
//!
//! A test starts with [`support::Test::new`]. If it needs pods to run, mark it
//! `#[cfg_attr(no_node, ignore = "needs a node")]`.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod archive;
mod catalog;
mod chains;
mod changes;
mod charts;
mod commands;
mod conformance;
mod connecting;
mod data;
mod deploying;
mod docs;
mod history;
mod hooks;
mod kapp;
mod kapp_rules;
mod kustomize;
mod kustomize_charts;
mod logs;
mod operator;
mod packages;
mod plans;
mod plugins;
mod recipes;
mod released;
mod safety;
mod size;
mod stacks;
mod support;
mod waiting;
mod ytt;
