//! Takes the files of one directory of a commit, with its submodules, its LFS files, and what
//! its links lead to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use belay_manifest::MAX_INPUT_BYTES;
use gix_hash::ObjectId;
use gix_object::tree::EntryKind;
use gix_object::{Kind, ObjectRef};

use super::address::Address;
use super::config_file::{self, Sections};
use super::download::{Download, Extent};
use super::lfs::{self, Pointer};
use super::objects::Object;
use super::{Client, Opened, Received, signature};
use crate::ErrorKind::NotFound;
use crate::files::{Files, Need, Unpacking, Unreadable, clean_path, join};
use crate::pinned::off_thread;
use crate::{Credentials, Failure, web};

const MOST_ENTRIES: usize = 200_000;
const MOST_SUBMODULES: usize = 100;
const MOST_LINK_TARGETS: usize = 2000;
const MOST_LINKS_IN_A_ROW: usize = 32;
const MOST_TAGS_OF_TAGS: usize = 8;

#[derive(Clone, Default)]
pub struct GitOptions {
    /// Public keys of PGP or SSH, of which one must have signed the commit or the tag.
    pub signers: Option<String>,
    /// The paths of submodules that other sources take the place of.
    pub replaced: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Checkout {
    /// The ID, or the start of the ID, of a commit or a tag.
    pub commit: String,
    /// The name by which it was found.
    pub name: String,
    pub directory: String,
    pub keeps_lfs_pointers: bool,
    pub options: GitOptions,
    /// Whether a submodule that cannot be had is an error only for whoever reads it.
    pub is_lenient: bool,
}

/// What the repository, or one of its submodules, adds to the files.
struct Part {
    address: Address,
    credentials: Credentials,
    commit: String,
    directory: String,
    /// Where its root is in the outermost repository.
    place: String,
}

/// A commit whose signature has been checked.
struct Reading {
    download: Download,
    /// Of its shelf, before a helper gave a login.
    first_origin: String,
    extent: Extent,
    commit: ObjectId,
    root: ObjectId,
}

struct Entry {
    path: String,
    kind: EntryKind,
    id: ObjectId,
}

struct Walk<'a> {
    client: &'a Client<'a>,
    checkout: &'a Checkout,
    files: Unpacking,
    /// What is left of the limit for LFS files.
    room: usize,
    submodules: BTreeSet<String>,
    /// What is added for the sake of a link. None for the directory itself.
    need: Option<Need>,
    /// By their places, those that a link may lead back to.
    readings: HashMap<String, Reading>,
    /// Of the outermost repository.
    received: Option<&'a mut Received>,
}

impl Checkout {
    pub(super) async fn files(
        &self,
        client: &Client<'_>,
        address: Address,
        opened: Option<Opened>,
        received: Option<&mut Received>,
    ) -> Result<Files, Failure> {
        let mut walk = Walk {
            client,
            checkout: self,
            files: Unpacking::new(MOST_ENTRIES),
            room: MAX_INPUT_BYTES,
            submodules: BTreeSet::new(),
            need: None,
            readings: HashMap::new(),
            received,
        };
        let part = Part {
            credentials: client.credentials.with_login_in(&address),
            address,
            commit: self.commit.clone(),
            directory: clean_path(&self.directory)?,
            place: String::new(),
        };
        walk.add(&part, opened, self.options.signers.as_deref())
            .await?;
        let directory = part.directory.clone();
        if !directory.is_empty() {
            Box::pin(walk.follow_links(part)).await?;
        }
        let files = walk.files;
        off_thread(move || files.finish_below(&directory)).await
    }
}

impl Walk<'_> {
    /// Adds what the links of `part` lead to in the rest of the repository, and nothing else.
    async fn follow_links(&mut self, mut part: Part) -> Result<(), Failure> {
        let (mut taken, mut met) = (BTreeSet::from([part.directory.clone()]), BTreeSet::new());
        let signers = self.checkout.options.signers.as_deref();
        for _ in 0..MOST_LINKS_IN_A_ROW {
            let needs = &self.files.needs(&taken) - &met;
            if needs.is_empty() {
                return Ok(());
            }
            met.extend(needs.iter().cloned());
            if met.len() > MOST_LINK_TARGETS {
                let problem = format!("its links lead to more than {MOST_LINK_TARGETS} places");
                return Err(Failure::from(problem).advising("link directories, and not each file"));
            }
            // Where a `..` leads is known only when the way to it is.
            let first = needs.first().map(|it| it.0);
            for (need, path) in needs {
                if Some(need) != first {
                    met.remove(&(need, path));
                    continue;
                }
                taken.extend((need == Need::Content).then(|| path.clone()));
                (self.need, part.directory) = (Some(need), path);
                self.add(&part, None, signers).await?;
            }
        }
        Err("too many of its links lead to further links".into())
    }

    async fn open(
        &mut self,
        part: &Part,
        opened: Option<Opened>,
        signers: Option<&str>,
    ) -> Result<Reading, Failure> {
        let received = self.received.as_deref().filter(|_| part.place.is_empty());
        if let Some(reading) = self.readings.remove(&part.place) {
            return Ok(reading);
        }
        let (repository, mut shelf) = match opened {
            Some(Opened(repository)) => self.client.with_shelf(repository),
            None => self.client.open(&part.address, &part.credentials).await?,
        };
        let first_origin = shelf.origin.clone();
        let packs = received.map(|it| it.for_login(&mut shelf));
        let mut download = Download::of(repository, shelf, &part.commit, &part.directory).await?;
        download.packs.splice(0..0, packs.unwrap_or_default());
        // The first time, one pack brings it all. Later, only what has changed is asked for.
        let extent = download.previous().map_or(Extent::Whole, |_| Extent::Alone);
        let at_top = if part.directory.is_empty() || received.is_some_and(|it| !it.is_too_large) {
            extent
        } else {
            Extent::Alone
        };
        let (commit, root) = self.commit(&mut download, at_top, signers).await?;
        Ok(Reading {
            download,
            first_origin,
            extent,
            commit,
            root,
        })
    }

    async fn add(
        &mut self,
        part: &Part,
        opened: Option<Opened>,
        signers: Option<&str>,
    ) -> Result<(), Failure> {
        let mut reading = self.open(part, opened, signers).await?;
        let (download, root) = (&mut reading.download, reading.root);
        let (mut submodules, mut pointers) = (Vec::new(), Vec::new());
        match (descend(download, root, &part.directory).await?, self.need) {
            (Some((start, rest)), Some(Need::Way))
                if rest.is_empty() && start.kind != EntryKind::Link => {}
            (Some((start, rest)), _) if start.kind == EntryKind::Commit => {
                submodules.push((start, Some(rest)));
            }
            (Some((start, _)), need) if start.kind == EntryKind::Tree || need.is_some() => {
                let found = self.tree(download, start, reading.extent, &part.place, &mut pointers);
                submodules.extend(found.await?.into_iter().map(|it| (it, None)));
            }
            // The link dangles.
            (_, Some(_)) => {}
            (_, None) => {
                return Err(NotFound
                    .because(format!("it has no directory `{}`", part.directory))
                    .advising("name a directory of that commit, from the repository's root"));
            }
        }
        let modules = match submodules.is_empty() {
            true => Sections::new(),
            false => settings(download, root, ".gitmodules").await?,
        };
        self.large_files(download, root, part, pointers).await?;
        download.has_taken(reading.commit);
        (self.client).as_last_online(&part.address.place(), download.shelf.origin.clone());
        if let Some(received) = self.received.as_mut().filter(|_| part.place.is_empty()) {
            received.keep(&reading.first_origin, download);
        }
        download.repository.leave().await;
        match self.files.has_links() && !self.checkout.directory.is_empty() {
            true => drop(self.readings.insert(part.place.clone(), reading)),
            false => drop(reading),
        }
        for (entry, directory) in submodules {
            self.submodule(part, &modules, entry, directory).await?;
        }
        Ok(())
    }

    /// The commit and its tree.
    async fn commit(
        &self,
        download: &mut Download,
        extent: Extent,
        signers: Option<&str>,
    ) -> Result<(ObjectId, ObjectId), Failure> {
        let (mut id, mut signed) = (download.top, Vec::new());
        for _ in 0..MOST_TAGS_OF_TAGS {
            let object = download.commit(id, extent).await?;
            match object.parse()? {
                ObjectRef::Tag(tag) => {
                    // An old release's tag must not pass under the name of a new one.
                    if tag.name == self.checkout.name || self.checkout.name.is_empty() {
                        signed.push((format!("the tag `{}`", tag.name), object.clone()));
                    }
                    id = tag.target();
                }
                ObjectRef::Commit(commit) => {
                    signed.push((format!("the commit {id}"), object.clone()));
                    signers.map_or(Ok(()), |keys| signature::require(&signed, keys))?;
                    return Ok((id, commit.tree()));
                }
                _ => break,
            }
        }
        Err(NotFound.because(format!("`{}` is not a commit", download.top)))
    }

    /// Adds the files below `top`, a level at a time, and returns the submodules.
    async fn tree(
        &mut self,
        download: &mut Download,
        top: Entry,
        extent: Extent,
        place: &str,
        pointers: &mut Vec<(Pointer, String)>,
    ) -> Result<Vec<Entry>, Failure> {
        let (mut level, mut submodules) = (vec![top], Vec::new());
        while !level.is_empty() {
            submodules.extend(level.extract_if(.., |it| it.kind == EntryKind::Commit));
            let ids = level.iter().map(|it| it.id).collect();
            let objects = download.all(ids, extent).await?;
            for entry in std::mem::take(&mut level) {
                let object = objects.get(&entry.id).ok_or("an object is missing")?;
                if entry.kind == EntryKind::Tree {
                    self.files.count(0)?;
                    level.extend(entries(object, &entry.path)?);
                } else {
                    let path = clean_path(&join(place, &entry.path))?;
                    pointers.extend(self.file(path, entry.kind, object)?);
                }
                if level.len() + submodules.len() > MOST_ENTRIES {
                    return Err(format!("it has more than {MOST_ENTRIES} entries").into());
                }
            }
        }
        Ok(submodules)
    }

    /// Returns it instead if it is kept in LFS.
    fn file(
        &mut self,
        path: String,
        kind: EntryKind,
        object: &Object,
    ) -> Result<Option<(Pointer, String)>, Failure> {
        if object.kind != Kind::Blob {
            return Err("a file is not a blob".into());
        }
        let data = &object.data;
        self.files.count(data.len() as u64)?;
        match Pointer::parse(data).filter(|_| !self.checkout.keeps_lfs_pointers) {
            _ if kind == EntryKind::Link => {
                (self.files).add_link(path, String::from_utf8_lossy(data).into());
            }
            Some(Ok(pointer)) => return Ok(Some((pointer, path))),
            Some(Err(failure)) => self.files.add(path, Err(not_in_lfs(&failure))),
            None => self.files.add(path, Ok(data.clone())),
        }
        Ok(None)
    }

    /// One that cannot be had is an error only for whoever reads it, as most are not manifests.
    async fn large_files(
        &mut self,
        download: &mut Download,
        root: ObjectId,
        part: &Part,
        pointers: Vec<(Pointer, String)>,
    ) -> Result<(), Failure> {
        let (mut contents, mut wanted) = (HashMap::new(), Vec::new());
        // The smallest first.
        for pointer in BTreeSet::from_iter(pointers.iter().map(|it| it.0.clone())) {
            match self.make_room(pointer.size) {
                Ok(()) => wanted.push(pointer),
                Err(failure) => drop(contents.insert(pointer, Err(failure))),
            }
        }
        if !wanted.is_empty() {
            let settings = settings(download, root, ".lfsconfig").await?;
            let url = (settings.get(&("lfs".into(), String::new()))).and_then(|it| it.get("url"));
            let (repository, shelf) = (&mut download.repository, &download.shelf);
            let url = url.map(String::as_str);
            contents.extend(lfs::download(repository, url, &part.credentials, shelf, wanted).await);
        }
        for (pointer, path) in pointers {
            let content = contents.get(&pointer).ok_or("an LFS file is missing")?;
            self.files
                .add(path, content.clone().map_err(|it| not_in_lfs(&it)));
        }
        Ok(())
    }

    fn make_room(&mut self, bytes: usize) -> Result<(), Failure> {
        let too_large = || Failure::too_large(MAX_INPUT_BYTES).advising("take a smaller directory");
        self.room = self.room.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(belay_budget::keep(bytes)?)
    }

    /// Adds the `directory` of it that was asked for, or else all of one that was come across.
    async fn submodule(
        &mut self,
        parent: &Part,
        modules: &Sections,
        entry: Entry,
        directory: Option<String>,
    ) -> Result<(), Failure> {
        self.files.count(0)?;
        let is_it = |path: &String| clean_path(path).is_ok_and(|it| it == entry.path);
        let settings = (modules.values()).find(|it| it.get("path").is_some_and(is_it));
        let root = join(&parent.place, &entry.path);
        let place = join(&root, directory.as_deref().unwrap_or_default());
        let top = clean_path(&self.checkout.directory)?;
        let is_replaced = (self.checkout.options.replaced.iter()).any(|it| join(&top, it) == place);
        let is_off = settings
            .and_then(|it| it.get("update"))
            .is_some_and(|it| it == "none");
        if is_off && !is_replaced && directory.is_none() {
            return Ok(());
        }
        // What a link leads to may be of no use to anyone.
        let is_lenient = self.checkout.is_lenient || self.need.is_some();
        let url = match settings.and_then(|it| it.get("url")) {
            Some(url) if !is_replaced => url,
            _ if is_replaced || is_lenient => {
                self.files.add(place, Err(Unreadable::Submodule));
                return Ok(());
            }
            _ => {
                let problem = format!("`{}` is a git submodule without a URL", entry.path);
                return Err(Failure::from(problem)
                    .advising("add it to `.gitmodules`, or remove it with `git rm --cached`"));
            }
        };
        self.submodules.insert(root.clone());
        if self.submodules.len() > MOST_SUBMODULES {
            return Err(format!("it has more than {MOST_SUBMODULES} submodules").into());
        }
        let added = async {
            if is_off {
                return Err(NotFound
                    .because("`.gitmodules` has `update = none` for it")
                    .advising("remove that line, or fetch it as a source of its own"));
            }
            let address = self.client.submodule_address(&parent.address, url).await?;
            let part = Part {
                credentials: (parent.credentials).for_submodule(&parent.address, &address),
                address,
                commit: entry.id.to_string(),
                directory: directory.unwrap_or_default(),
                place: root,
            };
            Box::pin(self.add(&part, None, None)).await
        };
        let Err(failure) = added.await else {
            return Ok(());
        };
        let (path, url) = (entry.path, web::shown(url));
        let failure = failure.reworded(|it| format!("the submodule `{path}` from {url}: {it}"));
        if !is_lenient {
            return Err(failure);
        }
        self.files.remove(&place);
        let reason = Unreadable::UnfetchedDirectory(unfetched("cannot fetch", &failure));
        self.files.add(place, Err(reason));
        Ok(())
    }
}

fn unfetched(lead: &str, failure: &Failure) -> Arc<str> {
    format!("{lead} {failure}; {}", failure.hint()).into()
}

fn not_in_lfs(failure: &Failure) -> Unreadable {
    Unreadable::Unfetched(unfetched(
        "it is kept in Git LFS, and cannot be fetched:",
        failure,
    ))
}

/// Those of a tree that is at `directory`.
fn entries(tree: &Object, directory: &str) -> Result<Vec<Entry>, Failure> {
    let tree = tree
        .parse()?
        .into_tree()
        .ok_or("a directory is not a tree")?;
    let entry = |entry: gix_object::tree::EntryRef| {
        let name = String::from_utf8_lossy(entry.filename);
        if name.contains('/') || matches!(&*name, "" | "." | "..") {
            return Err(format!("it has a file named `{name}`").into());
        }
        Ok(Entry {
            path: clean_path(&join(directory, &name))?,
            kind: entry.mode.kind(),
            id: entry.oid.to_owned(),
        })
    };
    tree.entries.into_iter().map(entry).collect()
}

/// What is at `directory`, or else a submodule or a link on the way there and the rest of the way.
async fn descend(
    download: &mut Download,
    root: ObjectId,
    directory: &str,
) -> Result<Option<(Entry, String)>, Failure> {
    let mut names = directory.split_terminator('/');
    let mut here = Entry {
        path: String::new(),
        kind: EntryKind::Tree,
        id: root,
    };
    while here.kind == EntryKind::Tree
        && let Some(name) = names.next()
    {
        let (tree, path) = (download.one(here.id).await?, join(&here.path, name));
        let mut entries = entries(&tree, &here.path)?.into_iter();
        match entries.find(|it| it.path == path) {
            Some(entry) => here = entry,
            None => return Ok(None),
        }
    }
    let rest = Vec::from_iter(names).join("/");
    let leads_on = matches!(here.kind, EntryKind::Commit | EntryKind::Link);
    Ok((rest.is_empty() || leads_on).then_some((here, rest)))
}

/// What the file `name` at the commit's root says, if there is one.
async fn settings(
    download: &mut Download,
    root: ObjectId,
    name: &str,
) -> Result<Sections, Failure> {
    let entries = entries(&download.one(root).await?, "")?;
    match entries
        .iter()
        .find(|it| it.path == name && it.kind != EntryKind::Commit)
    {
        Some(file) => Ok(config_file::parse(&download.one(file.id).await?.data)),
        None => Ok(Sections::new()),
    }
}
