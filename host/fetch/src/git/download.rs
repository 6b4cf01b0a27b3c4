//! Gets objects of one commit, in the cheapest way that the server allows.

use std::collections::{HashMap, VecDeque};

use gix_hash::ObjectId;

use super::objects::{Object, Order, Shelf};
use super::pack::Pack;
use super::protocol::{Reply, Wish};
use super::refs::USUAL;
use super::repository::Repository;
use crate::ErrorKind::{NotFound, Setting};
use crate::Failure;
use crate::pinned::off_thread;

/// Leaves out all that was not asked for by its ID. Some hosts allow no other depth.
const NO_TREES: &str = "tree:0";
const NO_BLOBS: &str = "blob:none";
/// Keeps a request far below what proxies take.
const MOST_WANTS: usize = 5000;
const RECENT_COMMITS: u32 = 16;

type Objects = HashMap<ObjectId, Object>;

/// From the cheapest to the dearest. A way that fails is not tried again.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Each object by its ID.
    Filtered(&'static str),
    /// What the commit has and an earlier one lacks.
    Since(ObjectId),
    Commit,
    /// All commits without their files, to tell a wrong ID before the history is fetched for it.
    Search,
    /// Every branch and tag, to this depth.
    History(Option<u32>),
}

/// Whether an object that has to be fetched is fetched with all that is below it.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Alone,
    Whole,
}

pub struct Download {
    pub repository: Repository,
    pub shelf: Shelf,
    /// A commit or a tag.
    pub top: ObjectId,
    directory: String,
    pub packs: Vec<Pack>,
    /// None until the server has said what it can do.
    ways: Option<VecDeque<Way>>,
}

impl Download {
    /// `commit` is an ID or the start of one.
    pub async fn of(
        repository: Repository,
        shelf: Shelf,
        commit: &str,
        directory: &str,
    ) -> Result<Self, Failure> {
        let mut download = Self {
            repository,
            shelf,
            top: ObjectId::null(gix_hash::Kind::Sha1),
            directory: directory.into(),
            packs: Vec::new(),
            ways: None,
        };
        download.top = match commit.parse() {
            Ok(id) => id,
            Err(_) => download.complete(commit).await?,
        };
        Ok(download)
    }

    /// The commit from which this directory was last taken, so that most of it may be at hand.
    pub fn previous(&self) -> Option<ObjectId> {
        self.shelf.id(&format!("last {}", self.directory))
    }

    pub fn has_taken(&self, commit: ObjectId) {
        if self.previous() != Some(commit) {
            (self.shelf).put_id(&format!("last {}", self.directory), commit);
        }
    }

    /// A commit or a tag, without its history.
    pub async fn commit(&mut self, id: ObjectId, extent: Extent) -> Result<Object, Failure> {
        let object = self.get(vec![id], extent, Some(1)).await?.remove(&id);
        object.ok_or_else(|| self.lacking(id))
    }

    /// A tree or a blob.
    pub async fn one(&mut self, id: ObjectId) -> Result<Object, Failure> {
        let object = self.all(vec![id], Extent::Alone).await?.remove(&id);
        object.ok_or_else(|| self.lacking(id))
    }

    /// Trees and blobs.
    pub async fn all(&mut self, ids: Vec<ObjectId>, extent: Extent) -> Result<Objects, Failure> {
        self.get(ids, extent, None).await
    }

    async fn get(
        &mut self,
        ids: Vec<ObjectId>,
        extent: Extent,
        depth: Option<u32>,
    ) -> Result<Objects, Failure> {
        let mut order = self.fill(Order::new(ids)).await?;
        if !order.missing.is_empty() && self.connect().await? {
            order = self.fill(order).await?;
        }
        let mut refusal = None;
        while let Some(&first) = order.missing.first() {
            let Some(way) = self.ways.as_mut().and_then(VecDeque::pop_front) else {
                return Err(refusal.unwrap_or_else(|| self.lacking(first)));
            };
            let by_id = Wish {
                objects: order.missing.iter().take(MOST_WANTS).copied().collect(),
                depth,
                ..Wish::default()
            };
            let (wish, before) = (self.wish(way, by_id, extent).await?, order.missing.len());
            refusal = self.fetch(&wish).await?.err();
            if way == Way::Search && refusal.is_none() {
                let top = self.fill(Order::new(vec![self.top])).await?;
                (top.missing.is_empty().then_some(())).ok_or_else(|| self.lacking(self.top))?;
            }
            order = self.fill(order).await?;
            if matches!(way, Way::Filtered(_)) && order.missing.len() < before {
                self.ways.get_or_insert_default().push_front(way);
            }
        }
        Ok(order.found)
    }

    /// Returns whether that has changed the login, and with it what is at hand.
    async fn connect(&mut self) -> Result<bool, Failure> {
        if self.ways.is_some() {
            return Ok(false);
        }
        let greeting = self.repository.greeting().await?;
        let (can_filter, by_id) = (greeting.can_filter(), greeting.serves_by_id());
        let origin = self.repository.origin();
        let has_changed = std::mem::replace(&mut self.shelf.origin, origin) != self.shelf.origin;
        let ways = [
            (can_filter && by_id).then_some(Way::Filtered(NO_TREES)),
            (can_filter && by_id).then_some(Way::Filtered(NO_BLOBS)),
            self.previous().filter(|it| *it != self.top).map(Way::Since),
            // Over HTTP, git sends any commit of a branch without claiming to.
            Some(Way::Commit),
            can_filter.then_some(Way::Search),
            Some(Way::History(Some(RECENT_COMMITS))),
            Some(Way::History(None)),
        ];
        self.ways = Some(ways.into_iter().flatten().collect());
        Ok(has_changed)
    }

    async fn wish(&mut self, way: Way, by_id: Wish, extent: Extent) -> Result<Wish, Failure> {
        let commit = Wish {
            objects: vec![self.top],
            depth: Some(1),
            ..Wish::default()
        };
        Ok(match way {
            Way::Filtered(filter) => Wish {
                filter: Some(filter).filter(|_| extent == Extent::Alone),
                ..by_id
            },
            Way::Since(known) => Wish {
                known: Some(known),
                ..commit
            },
            Way::Commit => commit,
            Way::Search => self.history(None, Some(NO_TREES)).await?,
            Way::History(depth) => self.history(depth, None).await?,
        })
    }

    async fn history(
        &mut self,
        depth: Option<u32>,
        filter: Option<&'static str>,
    ) -> Result<Wish, Failure> {
        let objects = self.repository.refs(&USUAL.map(Into::into)).await?.tips();
        if objects.is_empty() {
            return Err(NotFound.because("the repository is empty"));
        }
        Ok(Wish {
            objects,
            depth,
            filter,
            known: None,
        })
    }

    /// The inner error is the server's refusal.
    async fn fetch(&mut self, wish: &Wish) -> Result<Result<(), Failure>, Failure> {
        let bytes = match self.repository.fetch(wish).await? {
            Reply::Pack(bytes) => bytes,
            Reply::Refusal(failure) => return Ok(Err(failure)),
        };
        let bases = wish.known.map(|_| self.shelf.clone());
        let pack = off_thread(|| Pack::index(bytes, bases)).await?;
        self.packs.push(pack);
        Ok(Ok(()))
    }

    async fn fill(&mut self, mut order: Order) -> Result<Order, Failure> {
        let (mut packs, shelf) = (std::mem::take(&mut self.packs), self.shelf.clone());
        let fill = move || order.fill(&mut packs, &shelf).map(|()| (packs, order));
        let (packs, order) = off_thread(fill).await?;
        self.packs = packs;
        Ok(order)
    }

    /// No server looks up the start of an ID, so this takes all commits.
    async fn complete(&mut self, start: &str) -> Result<ObjectId, Failure> {
        let name = format!("start {start}");
        if let Some(id) = self.shelf.id(&name) {
            return Ok(id);
        }
        self.connect().await?;
        let mut outcome = Ok(());
        for filter in [Some(NO_TREES), Some(NO_BLOBS), None] {
            let wish = self.history(None, filter).await?;
            outcome = self.fetch(&wish).await?;
            if outcome.is_ok() {
                break;
            }
        }
        outcome?;
        let commits = self.packs.iter().flat_map(Pack::commits);
        match Vec::from_iter(commits.filter(|id| id.to_string().starts_with(start)))[..] {
            [id] => {
                self.shelf.put_id(&name, id);
                Ok(id)
            }
            [] => Err(NotFound.because(format!("it has no branch, tag or commit `{start}`"))),
            _ => Err(Setting
                .because(format!("several commits start with `{start}`"))
                .advising("give all 40 digits of the commit")),
        }
    }

    fn lacking(&self, id: ObjectId) -> Failure {
        match id == self.top {
            true => (NotFound.because(format!("it has no branch, tag or commit `{id}`")))
                .advising("check that the commit has been pushed, and is on a branch or tag"),
            false => format!("the server did not send the object {id}").into(),
        }
    }
}
