//! `belay stack`: many apps with an order among them.

mod argo;
mod base;
mod clusters;
mod deploying;
mod faults;
mod file;
mod flux;
mod helmfile;
mod kit;
mod lock;
mod offline;
mod ownership;
mod presence;
mod pruning;
