//! Keeps the packs that one app was sent for the next, which takes another directory from them.

use super::download::Download;
use super::objects::Shelf;
use super::pack::Pack;
use crate::pins::Slots;

/// For all repositories together. What is dropped is fetched again.
const MOST_BYTES: usize = 128 << 20;

/// From one repository.
#[derive(Default)]
pub struct Received {
    /// The origin of the shelf at first, and after any helper had given a login.
    origins: (String, String),
    packs: Vec<Pack>,
    /// Its commits cannot be fetched whole.
    pub is_too_large: bool,
}

impl Received {
    /// Nothing for other credentials. For the same, `shelf` becomes the one that they led to.
    pub(super) fn for_login(&self, shelf: &mut Shelf) -> Vec<Pack> {
        if shelf.origin != self.origins.0 {
            return Vec::new();
        }
        shelf.origin.clone_from(&self.origins.1);
        self.packs.iter().map(Pack::afresh).collect()
    }

    pub(super) fn keep(&mut self, first_origin: &str, download: &Download) {
        self.origins = (first_origin.into(), download.shelf.origin.clone());
        self.packs.clone_from(&download.packs);
    }

    pub(super) fn trim(all: &Slots<Self>) {
        let mut room = MOST_BYTES;
        all.each_free(
            |it| match room.checked_sub(it.packs.iter().map(Pack::bytes).sum()) {
                Some(left) => room = left,
                None => it.packs.clear(),
            },
        );
    }
}
