//! Fetches from the real git, behind servers on loopback.

mod gitea;
mod links;
mod logins;
mod parts;
mod signatures;
mod ssh;
mod support;
mod traffic;
