//! `belay stack`: many apps with an order among them.

mod file;
