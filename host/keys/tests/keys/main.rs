//! Keys that the real `sops`, `gpg`, `age` and Vault have sealed, and stand-ins for the clouds.
#![cfg(test)]

mod age;
mod clouds;
mod pgp;
mod support;
mod vault;
