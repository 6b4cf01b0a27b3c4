//! Flux's sources of files as an app's.

use std::rc::Rc;

use belay_sdk::{Value, json};

use super::draft::Draft;
use super::tree::{Key, Resource, SYSTEM, inside, title};
use super::{fields, range};
use crate::value::Loose;

/// Of sources that include sources.
const MOST_SOURCES: usize = 32;

#[derive(Default)]
pub struct Files {
    pub sources: Vec<Value>,
    /// What Flux leaves out of them: `ignore` and `sparseCheckout`.
    pub filter: Value,
    /// Of sources that have been looked at.
    count: usize,
}

impl Files {
    pub fn of_checkout() -> Self {
        Self {
            sources: vec![json!({"local": {"path": "."}, "path": ""})],
            ..Self::default()
        }
    }
}

impl Draft<'_> {
    /// What the field `reference` of `from` names.
    pub fn files(&mut self, from: &Resource, reference: &Value) -> Result<Files, String> {
        let mut files = Files::default();
        let key = from.key_of(reference["kind"].text(), reference);
        self.mount(from, &key, ["", ""], &mut files)?;
        Ok(files)
    }

    pub fn source(&mut self, from: &Resource, key: &Key) -> Result<Rc<Resource>, String> {
        let found = self.find(key)?.ok_or_else(|| {
            from.blame(format!(
                "its source, {}, is not in the repository, and no cluster has given it",
                title(key)
            ))
        })?;
        found.check()?;
        match found.kind() == "HelmChart" || !found.spec()["url"].text().is_empty() {
            true => Ok(found),
            false => Err(found.blame("it has no `spec.url`")),
        }
    }

    /// Puts the source's `directory` at `path` of the app's files.
    fn mount(
        &mut self,
        from: &Resource,
        key: &Key,
        [directory, path]: [&str; 2],
        files: &mut Files,
    ) -> Result<(), String> {
        files.count += 1;
        if files.count > MOST_SOURCES {
            return Err(from.blame(format!(
                "it has more than {MOST_SOURCES} sources, or they include each other"
            )));
        }
        let (_, kind, _, name) = key;
        match kind.as_str() {
            "GitRepository" | "OCIRepository" => {}
            "ExternalArtifact" => return self.mount_artifact(from, key, files),
            "" => return Err(from.blame("it names no source")),
            _ => {
                return Err(
                    from.blame(format!("a source of the kind {kind} is not supported here"))
                );
            }
        }
        if name == SYSTEM && !self.tree.objects.contains_key(key) {
            self.made.is_local = true;
            if !self.has(directory) {
                return Err(from.blame(format!("its source has no `{directory}`")));
            }
            files
                .sources
                .push(json!({"local": {"path": format!("./{directory}")}, "path": path}));
            return Ok(());
        }
        let source = self.source(from, key)?;
        let spec = source.spec();
        if files.count == 1 {
            files.filter =
                json!({"ignore": spec["ignore"], "sparseCheckout": spec["sparseCheckout"]});
        }
        let (field, mut mounted) = match kind.as_str() {
            "GitRepository" => ("git", json!({"git": self.git(&source)?})),
            _ => ("image", self.image(&source)?),
        };
        (mounted[field]["subPath"], mounted["path"]) = (directory.into(), path.into());
        files.sources.push(mounted);
        for include in spec["include"].items() {
            let key = source.key_of("GitRepository", &include["repository"]);
            let to = inside(include["toPath"].text_or(&key.3));
            let below = match directory {
                "" => Some(&*to),
                _ => to.strip_prefix(&format!("{directory}/")),
            };
            if let Some(below) = below {
                let places = [include["fromPath"].text(), &format!("{path}/{below}")].map(inside);
                self.mount(&source, &key, [&places[0], &places[1]], files)?;
            }
        }
        Ok(())
    }

    fn git(&mut self, source: &Resource) -> Result<Value, String> {
        let (spec, reference) = (source.spec(), &source.spec()["ref"]);
        let mut git = json!({"url": spec["url"]});
        let given = |field| Some(reference[field].text()).filter(|it: &&str| !it.is_empty());
        match (
            given("commit").or(given("name")),
            given("semver"),
            given("tag"),
        ) {
            (Some(exact), ..) => git["ref"] = exact.into(),
            (_, Some(range), _) => {
                git["refSelection"] = range::selection(range).map_err(|it| source.blame(it))?
            }
            (.., Some(tag)) => git["ref"] = format!("refs/tags/{tag}").into(),
            _ => git["ref"] = format!("refs/heads/{}", given("branch").unwrap_or("master")).into(),
        }
        let mut roots = self
            .tree
            .nodes
            .iter()
            .take_while(|it| it.is_root())
            .map(|it| &it.resource);
        let is_own = source.name() == SYSTEM
            || roots.any(|it| it.key_of("GitRepository", &it.spec()["sourceRef"]) == source.key());
        if is_own {
            self.made.own_repositories.push(spec["url"].text().into());
        }
        if !spec["secretRef"].is_null() {
            let key = source.key_of("Secret", &spec["secretRef"]);
            // Whoever has a checkout has a login of their own.
            let login = match is_own {
                true => self.data(&key, true).ok().flatten(),
                false => self.needed(&key, false),
            };
            if let Some(mut login) = login {
                for (theirs, ours) in [
                    ("identity", "ssh-privatekey"),
                    ("known_hosts", "ssh-knownhosts"),
                ] {
                    let value = login.remove(theirs);
                    login.extend(value.map(|it| (ours.into(), it)));
                }
                git["secretRef"] = self.pass_on(&key, &login);
            }
        }
        if !spec["verify"].is_null() {
            let key = source.key_of("Secret", &spec["verify"]["secretRef"]);
            if let Some(keys) = self.needed(&key, false) {
                git["verification"] = json!({"publicKeysSecretRef": self.pass_on(&key, &keys)});
            }
        }
        Ok(git)
    }

    /// One that an ArtifactGenerator puts together from whole directories.
    fn mount_artifact(
        &mut self,
        from: &Resource,
        key: &Key,
        files: &mut Files,
    ) -> Result<(), String> {
        let found = self.tree.generators.iter().find_map(|generator| {
            let mut artifacts = generator.spec()["artifacts"].items().iter();
            Some((
                generator,
                artifacts.find(|it| generator.key_of(&key.1, it) == *key)?,
            ))
        });
        let Some((generator, artifact)) = found else {
            let problem = format!(
                "{} is not supported, as no ArtifactGenerator of the repository makes it",
                title(key)
            );
            return Err(from.blame(problem));
        };
        generator.check()?;
        fields::check(artifact, "Artifact", "spec.artifacts[]")
            .map_err(|it| generator.blame(it))?;
        for copy in artifact["copy"].items() {
            let (pattern, to) = (copy["from"].text(), copy["to"].text());
            let aliases = generator.spec()["sources"].items();
            let planned = copied(pattern, to).and_then(|(alias, places)| {
                let source = aliases.iter().find(|it| it["alias"] == alias)?;
                (source["kind"] != "ExternalArtifact").then_some((source, places))
            });
            let Some((source, [directory, path])) = planned else {
                let problem = format!(
                    "copying `{pattern}` is not supported; only `@SOURCE/DIRECTORY/**` and `@SOURCE/DIRECTORY/` are"
                );
                return Err(generator.blame(problem));
            };
            let key = generator.key_of(source["kind"].text(), source);
            self.mount(generator, &key, [&directory, &path], files)?;
        }
        Ok(())
    }
}

/// The source's alias, its directory, and where the files in that go.
fn copied<'a>(pattern: &'a str, to: &str) -> Option<(&'a str, [String; 2])> {
    let (alias, rest) = pattern.strip_prefix('@')?.split_once('/')?;
    let to = to.strip_prefix("@artifact/")?;
    let (directory, path) = match rest.strip_suffix("**") {
        Some(directory) => (directory, to.into()),
        None => (rest, format!("{to}/{}", belay_go::path::base(rest))),
    };
    let is_whole = (directory.is_empty() || directory.ends_with('/'))
        && !directory.contains(['*', '?', '[', '{']);
    is_whole.then(|| (alias, [inside(directory), inside(&path)]))
}
