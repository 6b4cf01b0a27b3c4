//! Visits the states of an entry and those that they name, and orders their apps.

use std::collections::{BTreeMap, BTreeSet};

use belay_gotemplate::value::{Map, Value};
use belay_sdk::Failure;
use belay_sdk::read::ReadRequest;
use belay_sdk::template::EntryKind;
use serde_json::{Value as Json, json};

use crate::Result;
use crate::files::{Files, IfMissing, Path};
use crate::node::{Node, Text, described};
use crate::options::Options;
use crate::release::{self, App, Presence, Repositories};
use crate::state::environment::Environment;
use crate::state::{Given, Loaded, State};
use crate::values::{Merge, merge_into};

/// Of `helmfiles` inside `helmfiles`.
const MOST_DEPTH: usize = 16;
const MOST_STATES: usize = 5000;
const DEFAULT_NAMES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];

struct Walk<'a, 'h> {
    options: &'a Options,
    files: &'a mut Files<'h>,
    apps: Vec<App>,
    /// Those of the states so far, which Helm would know by now.
    repositories: Repositories,
    visits: usize,
    /// The `environments` of each state that lacks the chosen one.
    skipped: Vec<Node>,
    /// Those that the entry's own states name. A nested state is not reached in any other.
    environments: BTreeSet<String>,
}

/// Where in the walk a state is.
#[derive(Clone, Copy)]
struct Visit<'a> {
    given: &'a Given,
    selectors: &'a [Node],
    depth: usize,
}

pub fn stack(request: &ReadRequest, options: &Options, files: &mut Files) -> Result<Json> {
    let given = Given {
        overrides: overrides(request, options, files)?,
        ..Given::default()
    };
    let entry = default_entry(files.root.join(&request.entry), files)?;
    let mut walk = Walk {
        options,
        files,
        apps: Vec::new(),
        repositories: Repositories::default(),
        visits: 0,
        skipped: Vec::new(),
        environments: BTreeSet::new(),
    };
    let visit = Visit {
        given: &given,
        selectors: &[],
        depth: 0,
    };
    walk.entry(&entry, visit, Vec::new())?;
    if walk.apps.is_empty() && !walk.skipped.is_empty() {
        return Err(unknown_environment(&walk.skipped, options, &entry));
    }
    let apps = Vec::from_iter(without_repeats(walk.apps).into_iter().map(App::into_json));
    // A state that names only the chosen one may name whichever is chosen.
    let are_known = walk
        .environments
        .iter()
        .any(|it| *it != options.environment);
    Ok(json!({"apps": apps, "environments": are_known.then_some(walk.environments)}))
}

fn overrides(
    request: &ReadRequest,
    options: &Options,
    files: &mut Files,
) -> Result<Option<Environment>> {
    let (values, root) = (Map::default(), files.root.clone());
    let empty = Environment::named(&options.environment).data("", &values)?;
    for file in &request.values {
        let mut text = Text::plain(&file.name, &*file.text);
        if file.name.to_ascii_lowercase().ends_with(".gotmpl") {
            text = files.render(text, &root, &empty)?;
        }
        merge_into(&values, &text.values()?, Merge::Entries);
    }
    let is_given = !request.values.is_empty() || Value::from(options.set.clone()).is_true();
    Ok(is_given.then(|| Environment {
        values,
        set: options.set.clone(),
        ..Environment::default()
    }))
}

/// For a directory, the state that Helmfile would find if it ran there.
fn default_entry(entry: Path, files: &mut Files) -> Result<Path> {
    if files.kind_of(&entry)? != Some(EntryKind::Directory) || entry.file_name() == "helmfile.d" {
        return Ok(entry);
    }
    let mut names = Vec::from_iter(files.list(&entry)?.into_iter().map(|it| it.name));
    names.retain(|it| DEFAULT_NAMES.contains(&&*it.to_ascii_lowercase().replace(".yml", ".yaml")));
    match &names[..] {
        [] => Ok(entry),
        [name] => Ok(entry.join(name)),
        _ => Err(Failure::new(format!(
            "`{}` has {}; name one with -f",
            entry.name(),
            names.join(" and ")
        ))),
    }
}

fn unknown_environment(skipped: &[Node], options: &Options, entry: &Path) -> Failure {
    let known = BTreeSet::from_iter(
        skipped
            .iter()
            .flat_map(|it| it.entries().map(|it| it.0.as_str())),
    );
    let (name, known) = (&options.environment, Vec::from_iter(known).join(", "));
    match skipped.iter().find(|it| it.entries().next().is_some()) {
        Some(first) => first.error(format!("there is no environment `{name}`, only {known}")),
        None => Failure::new(format!(
            "there is no environment `{name}`, as `{}` has none",
            entry.name()
        )),
    }
}

/// A release that is switched off may have the name of another.
fn without_repeats(mut apps: Vec<App>) -> Vec<App> {
    let is_wanted = |it: &App| it.presence != Presence::Skipped;
    let mut taken = BTreeSet::from_iter(
        apps.iter()
            .filter(|it| is_wanted(it))
            .map(|it| it.id.clone()),
    );
    apps.retain(|it| is_wanted(it) || taken.insert(it.id.clone()));
    let mut hooks = BTreeMap::<String, usize>::new();
    let mut kept = Vec::<App>::new();
    for app in apps {
        match hooks.get(&app.id) {
            // What runs first may wait for no release that needs it.
            Some(_) if app.is_before_its_release => {}
            Some(first) => kept[*first].needs.extend(app.needs),
            None => {
                hooks.extend(app.is_hook.then(|| (app.id.clone(), kept.len())));
                kept.push(app);
            }
        }
    }
    kept
}

impl Walk<'_, '_> {
    /// A file or a directory. `after` and the result are the ids that whatever follows must wait for.
    fn entry(&mut self, entry: &Path, visit: Visit, mut after: Vec<String>) -> Result<Vec<String>> {
        if self.files.kind_of(entry)? != Some(EntryKind::Directory) {
            return self.state(entry, visit, after);
        }
        let mut names = self.files.list(entry)?;
        names.retain(|it| {
            let name = it.name.to_ascii_lowercase();
            let name = name.trim_end_matches(".gotmpl");
            it.kind == EntryKind::File && (name.ends_with(".yaml") || name.ends_with(".yml"))
        });
        let mut last = BTreeSet::new();
        for file in &names {
            let ends = self.state(&entry.join(&file.name), visit, after.clone())?;
            if self.options.is_sequential == Some(true) {
                (after, last) = (ends.clone(), BTreeSet::new());
            }
            last.extend(ends);
        }
        Ok(if names.is_empty() {
            after
        } else {
            Vec::from_iter(last)
        })
    }

    fn state(&mut self, path: &Path, visit: Visit, mut after: Vec<String>) -> Result<Vec<String>> {
        self.visits += 1;
        if visit.depth > MOST_DEPTH || self.visits > MOST_STATES {
            return Err(Failure::new(format!(
                "`helmfiles` may nest {MOST_DEPTH} deep and name {MOST_STATES} states; does `{}` include itself?",
                path.name()
            )));
        }
        let loaded = State::load(path, visit.given, self.options, self.files)?;
        let named = match &loaded {
            Loaded::State(state) => state.fields.get("environments"),
            Loaded::Skipped(environments) => environments,
        };
        if visit.depth == 0 {
            self.environments
                .extend(named.entries().map(|it| it.0.clone()));
        }
        let state = match loaded {
            Loaded::State(state) => state,
            Loaded::Skipped(environments) => {
                self.skipped.push(environments);
                return Ok(after);
            }
        };
        self.repositories.add(&state);
        for entry in state.fields.get("helmfiles").items() {
            after = self.nested(&state, entry, visit, after)?;
        }
        // A child may have used one of its names.
        self.repositories.add(&state);
        let mut apps = release::apps(
            &state,
            visit.selectors,
            &self.repositories,
            self.options,
            self.files,
        )?;
        let needed = BTreeSet::from_iter(apps.iter().flat_map(|it| it.needs.clone()));
        let mut last = Vec::new();
        for app in apps
            .iter_mut()
            .filter(|it| it.presence == Presence::Deployed)
        {
            if app.is_first && self.options.is_sequential != Some(false) {
                app.needs.extend(after.iter().cloned());
            }
            last.extend((!needed.contains(&app.id) && !app.is_hook).then(|| app.id.clone()));
        }
        self.apps.append(&mut apps);
        Ok(if last.is_empty() { after } else { last })
    }

    fn nested(
        &mut self,
        parent: &State,
        entry: &Node,
        visit: Visit,
        mut after: Vec<String>,
    ) -> Result<Vec<String>> {
        let (written, own) = (entry.get("path").or(entry), entry.get("selectors"));
        if written.text().is_empty() {
            return Err(entry.error("an entry of `helmfiles` needs a `path`"));
        }
        if entry.get("selectorsInherited").is_true() && !own.items().is_empty() {
            return Err(own.error("`selectors` cannot be used with `selectorsInherited: true`"));
        }
        let visit = Visit {
            given: &parent.gift(entry, self.files)?,
            selectors: match own.is_null() || entry.get("selectorsInherited").is_true() {
                true => visit.selectors,
                false => own.items(),
            },
            depth: visit.depth + 1,
        };
        let missing = IfMissing::of(&parent.fields, &parent.fields);
        for path in self.files.find(&parent.directory, written, missing)? {
            after = self.entry(&path, visit, after).map_err(|failure| {
                // A state that includes itself would name the same place many times.
                match described(&failure).contains(&format!("{}:{}", entry.file, entry.line)) {
                    true => failure,
                    false => entry.blame(failure),
                }
            })?;
        }
        Ok(after)
    }
}
