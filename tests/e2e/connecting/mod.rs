//! Reaching a cluster and logging in to it, wherever kubectl can.

mod kit;
mod kubectl;
mod oidc;
mod plugins;
mod sources;
mod tunnel;
