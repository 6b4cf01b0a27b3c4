//! Registries, chart repositories and the clouds' logins, against servers on loopback.

mod charts;
mod clouds;
#[path = "../../../../tests/e2e/support/http.rs"]
mod http;
mod requests;
mod signatures;
mod support;
