//! Compares the working tree's stack, the head, with that of an earlier commit, the base.
//!
//! The head may be a stranger's. So each side is read from a snapshot of what git keeps, and
//! through sources that hold nothing of this machine.

mod commit;
mod difference;
mod outline;
mod overlaps;
mod pairs;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use belay_engine::Events;
use belay_fetch::{Checkout, Snapshot, Source};
use belay_manifest::{Redactor, at_most};
use belay_pipeline::input::{Confinement, Sources};
use futures::{StreamExt, stream};

pub use commit::BaseCommit;
pub use difference::{Change, Difference};

use crate::repository::in_checkout;
use crate::{Request, Selector, Stack, renders_at_once};
use difference::Side;
use pairs::Pair;

const MOST_NAMED: usize = 10;

/// What is to be compared.
pub struct Question<'a> {
    pub request: &'a Request,
    pub reference: &'a str,
    pub selectors: &'a [Selector],
    pub with_needs: bool,
    pub allows_logins: bool,
}

pub struct Comparison {
    pub base: BaseCommit,
    /// Those of the head in their order, and then the removed ones.
    pub differences: Vec<Difference>,
    pub unchanged: usize,
    /// The titles of those among the unchanged that have done without something.
    pub incomplete: Vec<String>,
    /// A line for each object that two apps of the head render and cannot share.
    pub conflicts: Vec<String>,
    /// What makes it less than the whole truth. Safe to show.
    pub caveats: Vec<String>,
    /// For how many apps a templater has run, as the cache did not have its result.
    pub rendered: usize,
}

impl Comparison {
    pub async fn make(question: &Question<'_>, sources: &Sources, events: &Events) -> Result<Self> {
        let request = question.request;
        let (checkout, entry) = locate(&request.entry)?;
        let base = BaseCommit::find(&checkout, question.reference)?;
        let snapshots = tokio::task::block_in_place(|| snapshots(&checkout, &base.id))?;
        let directories = request.mappings.iter().flat_map(|it| &it.directory);
        for path in directories {
            let own = in_checkout(path).filter(|it| it.0.root == checkout.root);
            ensure!(
                own.is_none_or(|it| snapshots[1].real_path(&it.1).is_some()),
                "`{}` is a link that leads out of the checkout",
                path.display()
            );
        }
        let (sources, cache) = sources.guarded(question.allows_logins)?;
        let [earlier, present] = confinements(request, &checkout, &snapshots)?;
        let head = Arc::new(Stack::read(request, &sources.confined_to(present), events).await?);

        let (mut caveats, mut before) = (Vec::new(), None);
        let real = snapshots[0].real_path(&entry);
        if real.is_some_and(|it| snapshots[0].kind_of(&it).is_none()) {
            let entry = &request.entry;
            caveats.push(format!("the base has no `{entry}`, so all apps are new"));
        } else {
            // What is amiss there is not for this branch to hear.
            match Stack::read(request, &sources.confined_to(earlier), &Events::new(drop)).await {
                Ok(stack) => before = Some(Arc::new(stack)),
                Err(error) => caveats.push(format!(
                    "the stack cannot be read at the base, so all apps show as added: {error:#}"
                )),
            }
        }
        let mut comparison = Self {
            base,
            differences: Vec::new(),
            unchanged: 0,
            incomplete: Vec::new(),
            conflicts: Vec::new(),
            caveats,
            rendered: 0,
        };
        (comparison.add_apps([before.as_ref(), Some(&head)], question)).await?;
        comparison.rendered = cache.rendered().len();
        Ok(comparison)
    }

    async fn add_apps(&mut self, stacks: Stacks<'_>, question: &Question<'_>) -> Result<()> {
        let secrets = LazyLock::new(|| secrets_in(stacks));
        let [base_lock, lock] = stacks.map(|it| it?.inputs.lock.text());
        let has_same_pins = base_lock == lock;
        let apps = stacks[1].map_or(&[][..], |it| &it.apps[..]);
        let mut claims = Vec::from_iter(apps.iter().map(|app| {
            let placed = |it| overlaps::placed_claims(&app.member, it);
            app.rendered().map(placed).unwrap_or_default()
        }));
        let pairs = chosen(stacks, question)?;
        let places = HashSet::from_iter(pairs.iter().filter_map(|it| it[1]));
        let mut lacking = BTreeMap::<String, Vec<String>>::new();
        let renders = stream::iter(pairs)
            .map(|it| async move { (it[1], sides(stacks, it, has_same_pins).await) });
        let mut renders = std::pin::pin!(renders.buffered(renders_at_once()));
        while let Some((place, ([base, head], is_same))) = renders.next().await {
            if let Some((place, head)) = place.zip(head.as_ref()) {
                claims[place] = overlaps::placed_claims(&head.app.member, &head.rendered);
            }
            if !is_same
                && let Some(it) = difference::between(base.as_ref(), head.as_ref(), &secrets)
            {
                self.differences.push(it);
                continue;
            }
            let Some(head) = head else { continue };
            let (title, lacks) = (head.app.title(), head.lacks());
            if let Some(problem) = head.problem().filter(|_| !is_same) {
                self.caveats.push(format!(
                    "{title} is not compared, as neither side can be rendered: {problem}"
                ));
                continue;
            }
            self.unchanged += 1;
            if !lacks.is_empty() {
                self.incomplete.push(title.clone());
                lacking.entry(lacks.join("; ")).or_default().push(title);
            }
        }
        self.conflicts = overlaps::among(apps, &claims, &places);
        self.caveats
            .extend(lacking.into_iter().map(|(lacks, titles)| {
                let verb = if titles.len() == 1 { "is" } else { "are" };
                let titles = at_most(MOST_NAMED, titles).join(", ");
                format!("{titles} {verb} incomplete, so a change may not show: {lacks}")
            }));
        for (stack, change) in stacks.into_iter().zip([Change::Added, Change::Removed]) {
            let mut renders = (stack.iter().flat_map(|it| &it.apps)).filter_map(|it| it.rendered());
            if renders.any(|it| it.error.is_some())
                && self.differences.iter().any(|it| it.change == change)
            {
                self.caveats.push(format!(
                    "an app may show as {} only because the app that declares it cannot be rendered",
                    change.word()
                ));
            }
        }
        Ok(())
    }
}

/// At the base, if it can be read there, and at the head.
type Stacks<'a> = [Option<&'a Arc<Stack>>; 2];

/// Each rendered, unless it takes less to tell that they are the same, and whether it did.
async fn sides(
    stacks: Stacks<'_>,
    pair: Pair,
    has_same_pins: bool,
) -> ([Option<Side<'_>>; 2], bool) {
    let mut sides = [0, 1].map(|it| Some(Side::of(stacks[it]?, pair[it]?)));
    if matches!(&sides, [Some(base), Some(head)] if has_same_pins && head.fetches_same_as(base)) {
        return (sides, true);
    }
    // One after the other, so that the second finds the first one's work in the cache.
    for side in sides.iter_mut().flatten() {
        side.outline().await;
    }
    if matches!(&sides, [Some(base), Some(head)] if head.has_outline_of(base)) {
        return (sides, true);
    }
    for side in sides.iter_mut().flatten() {
        side.complete().await;
    }
    (sides, false)
}

fn locate(entry: &str) -> Result<(Checkout, String)> {
    ensure!(
        entry != "-",
        "--base needs a file or a directory, and cannot read standard input"
    );
    (Path::new(entry).symlink_metadata()).with_context(|| format!("cannot read `{entry}`"))?;
    in_checkout(entry.as_ref())
        .with_context(|| format!("--base needs a git checkout, and `{entry}` is in none"))
}

fn snapshots(checkout: &Checkout, commit: &str) -> Result<[Arc<Snapshot>; 2]> {
    let root = &checkout.root;
    let head = Snapshot::of_checkout(root);
    let head = head.with_context(|| format!("cannot read `{}`", root.display()))?;
    let base = Snapshot::of_commit(root, commit, &head);
    let base = base.with_context(|| format!("cannot read the commit {commit}"))?;
    Ok([base, head].map(Arc::new))
}

/// A file of values that git keeps is a part of each side. Any other is the user's own.
fn confinements(
    request: &Request,
    checkout: &Checkout,
    snapshots: &[Arc<Snapshot>; 2],
) -> Result<[Confinement; 2]> {
    let mut sides = snapshots.each_ref().map(|snapshot| Confinement {
        root: checkout.root.clone(),
        snapshot: snapshot.clone(),
        given: HashMap::new(),
    });
    for name in &request.values {
        let own = in_checkout(name.as_ref()).filter(|it| it.0.root == checkout.root);
        let [base, head] = snapshots.each_ref().map(|snapshot| {
            let path = &own.as_ref()?.1;
            (snapshot.kind_of(path)).map(|_| snapshot.source(name, "", path))
        });
        let head = head.unwrap_or_else(|| Source::local(name))?;
        let base = base.and_then(Result::ok).unwrap_or_else(|| head.clone());
        for (side, source) in sides.iter_mut().zip([base, head]) {
            side.given.insert(name.clone(), source);
        }
    }
    Ok(sides)
}

/// The apps that a selector selects on either side.
fn chosen(stacks: Stacks, question: &Question) -> Result<Vec<Pair>> {
    let select = |stack: &Arc<Stack>| stack.select(question.selectors, question.with_needs);
    let selected = match stacks.map(|it| it.map(select)) {
        [None | Some(Err(_)), Some(Err(error))] => return Err(error),
        sides => sides.map(|it| it.and_then(Result::ok).unwrap_or_default()),
    };
    let [base, head] = stacks.map(|stack| {
        Vec::from_iter((stack.into_iter().flat_map(|it| &it.apps)).map(|it| &*it.member))
    });
    let mut pairs = pairs::of([&base, &head]);
    pairs.retain(|pair| {
        let mut sides = pair.iter().zip(&selected);
        sides.any(|(place, selected)| place.is_some_and(|it| selected.binary_search(&it).is_ok()))
    });
    Ok(pairs)
}

/// Those that a reader has been shown.
fn secrets_in(stacks: Stacks) -> Redactor {
    let mut redactor = Redactor::default();
    let apps = stacks.into_iter().flatten().flat_map(|it| &it.apps);
    let documents = apps
        .filter_map(|it| it.rendered())
        .flat_map(|it| &it.documents);
    documents.for_each(|it| redactor.learn(&it.object));
    redactor
}
