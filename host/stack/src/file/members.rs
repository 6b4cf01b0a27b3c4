//! Makes the members of one environment of a stack file. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use belay_dialects::arguments;
use belay_spec::{
    AppSpec, ClusterRef, Declaration, Member, Origin, StackSpec, Step, Values, route,
};
use serde_json::Value;

use super::format::{Entry, Environment, GivenValues, NameOrStep, OneOrMore, StackFile};

pub struct Setting<'a> {
    pub environment: Option<&'a str>,
    /// For apps that name none.
    pub namespace: Option<&'a str>,
    /// The file's, relative to the repository's root.
    pub directory: &'a Path,
    /// Where a path of keys is written.
    pub locate: &'a dyn Fn(&[&str]) -> Declaration,
}

/// The file has environments, and none of them is the default.
#[derive(Debug)]
pub struct NoEnvironment {
    place: Declaration,
    pub known: Vec<String>,
}

impl std::fmt::Display for NoEnvironment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (place, known) = (&self.place, self.known.join(", "));
        write!(f, "{place}: choose an environment with -e: {known}")
    }
}

pub fn stack(mut file: StackFile, setting: &Setting) -> Result<StackSpec> {
    let locate = setting.locate;
    for (name, environment) in &file.environments {
        let mut keys = environment.iter().flat_map(|it| it.apps.keys());
        if let Some(key) = keys.find(|it| !file.apps.contains_key(*it)) {
            let place = locate(&["environments", name, "apps", key]);
            bail!(
                "{place}: there is no app `{key}`; for one that only this environment has, list it in `apps` with `enabled: false`"
            );
        }
    }
    let environments = Some(file.environments.keys().cloned().collect());
    let mut environment = environment(&mut file, setting)?;
    let cluster = Entry {
        context: environment.context,
        server: environment.server,
        ..Entry::default()
    };
    let mut defaults = environment.defaults.over(cluster.over(file.defaults));
    ensure!(
        defaults.name.is_none(),
        "{}: apps cannot share a name",
        locate(&["defaults"])
    );
    defaults.namespace = defaults.namespace.or(setting.namespace.map(Into::into));
    let shared = std::mem::take(&mut defaults.values);

    let (mut members, mut disabled) = (BTreeMap::new(), BTreeSet::new());
    for (key, entry) in file.apps {
        let own = environment.apps.remove(&key).flatten().unwrap_or_default();
        let entry = own.over(entry.unwrap_or_default().over(defaults.clone()));
        if entry.enabled == Some(false) {
            disabled.insert(key);
            continue;
        }
        let declared = locate(&["apps", &key]);
        let member = member(&key, entry, &shared, setting.directory);
        let member = member.with_context(|| format!("{declared}: app `{key}`"))?;
        members.insert(
            key,
            Member {
                declared: Some(declared),
                ..member
            },
        );
    }
    let shared_needs = defaults.depends_on.unwrap_or_default();
    let keys = BTreeSet::from_iter(members.keys().cloned());
    for (key, member) in &mut members {
        let needs = &mut member.spec.depends_on;
        // What all apps wait for does not wait for itself, and what the environment lacks comes from elsewhere.
        if *needs == shared_needs && shared_needs.contains(key) {
            needs.clear();
        }
        needs.retain(|it| !disabled.contains(it));
        needs
            .iter_mut()
            .filter(|it| keys.contains(*it))
            .for_each(|it| *it = id(it));
    }
    let mut apps = Vec::from_iter(members.into_values());
    apps.sort_by_key(|it| it.declared.as_ref().and_then(|it| it.line));
    Ok(StackSpec {
        name: file.name,
        apps,
        environments,
    })
}

/// Unlike any title.
fn id(key: &str) -> String {
    format!("apps.{key}")
}

fn environment(file: &mut StackFile, setting: &Setting) -> Result<Environment> {
    let known = Vec::from_iter(file.environments.keys().cloned()).join(", ");
    let place = (setting.locate)(&["environments"]);
    let found = file
        .environments
        .remove(setting.environment.unwrap_or("default"));
    match (found, setting.environment) {
        (Some(found), _) => Ok(found.unwrap_or_default()),
        (None, None) if known.is_empty() => Ok(Environment::default()),
        (None, None) => {
            let known = file.environments.keys().cloned().collect();
            bail!(NoEnvironment { place, known })
        }
        (None, Some(name)) if known.is_empty() => {
            bail!("{place}: there is no environment `{name}`, as the stack has none")
        }
        (None, Some(name)) => {
            bail!("{place}: there is no environment `{name}`; there are: {known}")
        }
    }
}

fn member(key: &str, entry: Entry, shared: &[GivenValues], directory: &Path) -> Result<Member> {
    let steps = entry.steps.into_iter().flatten().map(|step| match step {
        NameOrStep::Name(name) => Ok(Step::named(&name)),
        NameOrStep::Step(fields) => Ok(serde_path_to_error::deserialize(Value::from(fields))?),
    });
    let steps = steps.collect::<Result<Vec<Step>>>().context("steps")?;
    let names = Vec::from_iter(steps.iter().map(|it| it.name.clone()));
    let files = match entry.from {
        Some(OneOrMore::One(file)) => vec![file],
        Some(OneOrMore::More(files)) => files,
        None => Vec::new(),
    };
    let repo = entry
        .repo
        .as_deref()
        .filter(|_| entry.chart.as_ref().is_some_and(|it| !it.contains("://")));
    let chart = arguments::chart(entry.chart.as_deref(), repo)
        .ok()
        .context(
            "`chart` needs `repo`, or the form REPOSITORY/NAME; give a local chart with `from`",
        )?;
    let mut sources = Vec::from_iter(chart);
    sources.extend(arguments::sources(&files, &names)?);
    sources.extend(entry.sources.into_iter().flatten());
    ensure!(
        !sources.is_empty(),
        "it has no source; give it `from` or `chart`"
    );
    if let Some(version) = &entry.version {
        let set = arguments::set_version(&mut sources, version, true).ok();
        set.context(
            "`version` needs exactly one chart, oci:// source or git repository to apply to",
        )?;
    }
    let values = |given: &[GivenValues]| {
        Vec::from_iter(given.iter().cloned().map(|it| match it {
            GivenValues::File(path) => Values::File(path),
            GivenValues::Inline(map) => Values::Inline(map),
        }))
    };
    let mut target = entry.target.unwrap_or_default();
    target.namespace = target.namespace.or(entry.namespace.clone());
    target.default_namespace = target.default_namespace.or(entry.namespace);
    let mut spec = AppSpec {
        name: entry.name.unwrap_or(key.into()),
        target,
        sources,
        steps,
        values: values(&entry.values),
        shared_values: values(shared),
        step_options: entry.step_options,
        options: entry.options,
        depends_on: entry.depends_on.unwrap_or_default(),
        ..AppSpec::default()
    };
    start_at(directory, &mut spec, &names);
    Ok(Member {
        id: id(key),
        spec,
        cluster: ClusterRef {
            context: entry.context,
            server: entry.server,
        },
        labels: entry.labels,
        ..Member::default()
    })
}

/// The file's paths are relative to its directory, and a member's to the root.
fn start_at(directory: &Path, spec: &mut AppSpec, steps: &[String]) {
    let joined = |path: &str| match path.contains("://") {
        true => path.into(),
        false => directory.join(path).display().to_string(),
    };
    for source in &mut spec.sources {
        if let Origin::Local(local) = &mut source.origin {
            local.path = joined(&local.path);
        }
    }
    let names = Vec::from_iter(steps.iter().map(String::as_str));
    let of_steps = spec.steps.iter_mut().flat_map(|it| &mut it.values);
    for values in of_steps
        .chain(&mut spec.values)
        .chain(&mut spec.shared_values)
    {
        let (start, text) = match values {
            Values::File(text) => (text.len() - route(&names, text).1.len(), text),
            Values::SetFile(text) => (text.find('=').map_or(0, |it| it + 1), text),
            _ => continue,
        };
        let path = joined(&text[start..]);
        text.replace_range(start.., &path);
    }
}
