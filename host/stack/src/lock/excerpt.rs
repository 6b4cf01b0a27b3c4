//! One member's part of a lock file, for an App that has only the member.

use std::sync::Arc;

use anyhow::Result;
use belay_fetch::{Floating, Ledger};
use belay_spec::Member;
use serde::{Deserialize, Serialize};

use super::{Lock, LockFile, Page, User};
use crate::{Repository, order};

#[derive(Serialize, Deserialize)]
pub(crate) struct Excerpt {
    name: String,
    environment: String,
    text: String,
    /// The URLs that it does not cover.
    own: Vec<String>,
}

impl Lock {
    /// It leaves out other apps' pins, so that their change is none to this one.
    pub fn excerpt(&self, member: &Member, repository: &Repository) -> Option<Excerpt> {
        let whole = self.file.as_ref()?;
        let user = User {
            environment: self.environment.clone(),
            app: order::title(member),
        };
        let urls = Vec::from_iter(member.spec.sources.iter().filter_map(|it| it.origin.url()));
        let is_named = |source: &Floating| {
            let place = belay_dialects::checkouts::place;
            urls.iter()
                .any(|it| place(&source.url).starts_with(&place(it)))
        };
        let mut file = LockFile::default();
        for (source, users) in &whole.0 {
            if let Ok(pinned) = whole.find(source, &user)
                && (users.contains_key(&user) || is_named(source))
            {
                file.insert(source, &user, pinned.clone());
            }
        }
        Some(Excerpt {
            name: self.name.clone(),
            environment: user.environment,
            text: file.text(),
            own: self.own_sources(member, repository),
        })
    }
}

impl Excerpt {
    pub fn ledger(&self, member: &Member) -> Result<Arc<dyn Ledger>> {
        let lock = Lock {
            name: self.name.clone(),
            file: Some(LockFile::parse(&self.name, &self.text)?),
            environment: self.environment.clone(),
            survey: None,
            remotes: Default::default(),
        };
        let user = User {
            environment: self.environment.clone(),
            app: order::title(member),
        };
        let (lock, own) = (lock.into(), self.own.clone());
        Ok(Arc::new(Page { lock, user, own }))
    }
}
