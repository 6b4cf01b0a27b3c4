//! Enqueues an App when an object changes that is not its own, and that a verdict rests on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use belay_cluster::{Detail, Follower, News};
use belay_engine::Relation;

use super::identity::Connection;
use crate::runtime::{Background, Cause, Tracked, is_newer};

const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// Watches until it is dropped.
#[derive(Default)]
pub struct Relatives {
    has_moved: Arc<AtomicBool>,
    is_blind: Arc<AtomicBool>,
    tasks: Vec<Background>,
}

impl Relatives {
    pub fn watch(app: &Arc<Tracked>, connection: &Connection, relations: &[Relation]) -> Self {
        let (mut relatives, mut by_scope) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for relation in relations {
            let same_scope = by_scope.entry(relation.scope.clone()).or_default();
            same_scope.push(relation.clone());
        }
        for (scope, relations) in by_scope {
            let follower = Follower {
                scope,
                detail: Detail::Metadata,
                longest_pause: LONGEST_PAUSE,
            };
            let (has_moved, is_blind) = (relatives.has_moved.clone(), relatives.is_blind.clone());
            let app = app.clone();
            let task = follower.run(connection.cluster(), move |news| {
                if matches!(news, News::Unreadable(_)) {
                    is_blind.store(true, Ordering::SeqCst);
                } else if relations.iter().any(|it| is_news(it, &news))
                    && !has_moved.swap(true, Ordering::SeqCst)
                {
                    app.enqueue(Cause::Drift);
                }
            });
            relatives.tasks.push(Background::spawn(task));
        }
        relatives
    }

    pub fn has_moved(&self) -> bool {
        self.has_moved.load(Ordering::SeqCst)
    }

    /// Whether a watch has failed, so that a change may have gone unseen.
    pub fn is_blind(&self) -> bool {
        self.is_blind.load(Ordering::SeqCst)
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Starts no further reconcile.
    pub fn stand_down(&self) {
        self.has_moved.store(true, Ordering::SeqCst);
    }
}

fn is_news(relation: &Relation, news: &News) -> bool {
    let found = &relation.found;
    let key = |it: &belay_manifest::Object| (it.namespace().to_owned(), it.name().to_owned());
    match news {
        News::Present(object) => match found.get(&key(object)) {
            Some(judged) => is_newer(object.resource_version(), judged),
            None => relation.takes_in(object),
        },
        News::Deleted(object) => found.contains_key(&key(object)),
        News::Listed(present) => found.keys().any(|it| !present.contains(it)),
        News::Unreadable(_) => false,
    }
}
