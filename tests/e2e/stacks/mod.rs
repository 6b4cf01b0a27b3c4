//! `belay stack`: many apps with an order among them.

mod file;
mod lock;
mod offline;
