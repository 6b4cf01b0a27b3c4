//! `belay stack`: many apps with an order among them.

mod base;
mod file;
mod lock;
mod offline;
