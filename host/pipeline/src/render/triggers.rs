//! Tells what a template changes to force a restart or a new run from what has to last.
//!
//! Such a field is a trigger. The decision rests on two renders that differ in one cause: the
//! clock and the revision, or some random values. A random value that reaches anything but
//! triggers and names could be a password. No I/O.

use std::collections::HashMap;

use belay_directives::{is_hook, is_replaceable, is_written};
use belay_manifest::{Document, Object, ObjectId, is_built_in_group};

use super::differences::{Difference, Pair, differences, pairs, pointer};
use super::search::Search;

/// The fields in which built-in and custom kinds hold a pod's template.
const TEMPLATES: [&str; 5] = [
    "template",
    "podTemplate",
    "podTemplateSpec",
    "jobTemplate",
    "pod",
];
/// Those in which custom kinds hold only its metadata.
const POD_METADATA: [&str; 3] = ["podAnnotations", "podLabels", "podMetadata"];
/// What a Job brings along under a name like its own.
const HELPERS: [&str; 8] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "NetworkPolicy",
    "Role",
    "RoleBinding",
    "Secret",
    "ServiceAccount",
];

const SECRET_WORDS: [&str; 7] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "credential",
    "salt",
];
const RESTART_WORDS: [&str; 5] = ["restart", "rollout", "rollme", "redeploy", "timestamp"];

pub struct Trigger {
    /// As in the newer render.
    pub object: ObjectId,
    pub field: Field,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Name,
    /// An annotation or a label, by its key.
    Metadata(String),
    Other(String),
    /// It names a Job, or what a Job brings along.
    Reference,
    /// The object is in only one of the renders.
    Presence,
}

impl Field {
    pub fn at(path: &[String]) -> Self {
        match path {
            [_, name] if name == "name" && path[0] == "metadata" => Self::Name,
            [.., key] if is_own_metadata(path) || is_pod_metadata(path) => {
                Self::Metadata(key.clone())
            }
            _ => Self::Other(path.join(".")),
        }
    }

    pub fn is_checksum(&self) -> bool {
        let words = ["sum", "hash", "sha", "digest"];
        matches!(self, Self::Metadata(key) if words.iter().any(|it| key.to_lowercase().contains(it)))
    }

    pub fn speaks_of_secret(&self) -> bool {
        matches!(self, Self::Metadata(key) if speaks_of_secret(key))
    }

    /// For a plan. `cause` completes "is made of".
    pub fn explain(&self, cause: &str) -> String {
        match self {
            Self::Name => format!("its name is made of {cause}, to force a new run"),
            Self::Metadata(key) | Self::Other(key) => {
                format!("`{key}` is made of {cause}, to force a change")
            }
            Self::Reference => format!("it refers to an object whose name is made of {cause}"),
            Self::Presence => format!("whether it is rendered depends on {cause}"),
        }
    }
}

/// Whether only a new name makes it run again.
pub fn runs_once(object: &Object) -> bool {
    match object.group_kind() {
        ("batch", "Job") | ("", "Pod") => true,
        (group, _) if is_built_in_group(group) => false,
        (_, kind) => ["Job", "Run", "Workflow"]
            .iter()
            .any(|it| kind.ends_with(it)),
    }
}

fn is_own_metadata(path: &[String]) -> bool {
    matches!(path, [top, map, _] if top == "metadata" && (map == "annotations" || map == "labels"))
}

fn is_pod_metadata(path: &[String]) -> bool {
    let in_template =
        |at: usize| TEMPLATES.contains(&&*path[at]) && is_own_metadata(&path[at + 1..]);
    path.iter().any(|it| POD_METADATA.contains(&&**it)) || (0..path.len()).any(in_template)
}

/// Whether a random value at `path` of `object` can only be there to force a change.
pub fn is_for_forcing(object: &Object, path: &[String]) -> bool {
    let field = Field::at(path);
    match &field {
        Field::Name => runs_once(object),
        Field::Metadata(key) if is_pod_metadata(path) => {
            (field.is_checksum() || !speaks_of_secret(key)) && !is_read_by_pod(object, key)
        }
        // That is how an operator is asked to act again.
        Field::Metadata(key) => {
            !is_built_in_group(object.group()) && path[1] == "annotations" && !speaks_of_secret(key)
        }
        _ => variable(object, path).is_some_and(|name| {
            speaks_of_restart(name)
                && !speaks_of_secret(name)
                && !(object.at(&["spec"]).to_string()).contains(&format!("$({name})"))
        }),
    }
}

/// Whether a field that the time has reached could hold a password.
pub fn may_be_password(object: &Object, field: &Difference) -> bool {
    let path = &field.path;
    let is_named_so = || {
        path.last().is_some_and(|it| speaks_of_secret(it))
            || (field.new.as_str()).is_some_and(|it| it.to_lowercase().contains("passw"))
    };
    (object.is_secret() && field.is_of_data())
        || (!field.is_of_name()
            && (variable(object, path).is_some() || is_named_so())
            && !is_for_forcing(object, path))
}

/// The name of the environment variable whose value is at `path`.
pub fn variable<'a>(object: &'a Object, path: &[String]) -> Option<&'a str> {
    let [.., list, _, key] = path else {
        return None;
    };
    if key != "value" || !list.to_lowercase().contains("env") {
        return None;
    }
    object.0.pointer(&pointer(&path[..path.len() - 1]))?["name"].as_str()
}

fn speaks_of_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|it| name.contains(it))
}

fn speaks_of_restart(name: &str) -> bool {
    let lower = name.to_lowercase();
    // An update is no date.
    let mut words = lower.split(|it: char| !it.is_alphabetic());
    RESTART_WORDS.iter().any(|it| lower.contains(it))
        || name.contains("Date")
        || words.any(|it| matches!(it, "date" | "datetime"))
}

/// Through the downward API, which makes it a setting like any other.
fn is_read_by_pod(object: &Object, key: &str) -> bool {
    (object.at(&["spec"]).to_string()).contains(&format!("['{key}']"))
}

/// Whether a change at `path` restarts pods, runs something, or may have an operator do so.
pub fn acts(object: &Object, path: &[String]) -> bool {
    Field::at(path) == Field::Name
        || path.iter().any(|it| TEMPLATES.contains(&&**it))
        || (object.group_kind() == ("", "Pod") && path[0] == "spec")
        || !is_built_in_group(object.group())
}

/// A Job cannot be changed, so under the same name it would only be refused.
pub fn is_immutable(old: &Object, new: &Object) -> bool {
    runs_once(new) && old.name() == new.name() && !is_hook(new) && !is_replaceable(new)
}

/// Without the hooks of other occasions, which do nothing now.
fn written<'a>(renders: [&'a [Document]; 2], is_upgrade: bool) -> Vec<Pair<'a>> {
    let mut pairs = pairs(renders[0], renders[1]);
    pairs.retain(|it| (it.new.or(it.old)).is_some_and(|it| is_written(it, is_upgrade)));
    pairs
}

/// Of renders that differ in the clock and the revision.
pub fn of_clock(renders: [&[Document]; 2], is_upgrade: bool) -> Vec<Trigger> {
    let mut triggers = Vec::new();
    for pair in written(renders, is_upgrade) {
        let fields = match pair.old.zip(pair.new) {
            Some((old, new)) if is_immutable(old, new) => Vec::new(),
            Some((old, new)) if old.name() != new.name() => vec![Field::Name],
            Some((old, new)) => {
                let acting = differences(old, new).into_iter();
                let acting = acting.filter(|it| acts(new, &it.path));
                acting.map(|it| Field::at(&it.path)).collect()
            }
            None => vec![Field::Presence],
        };
        for field in fields {
            let object = pair.new.or(pair.old).map(Object::id);
            triggers.extend(object.map(|object| Trigger { object, field }));
        }
    }
    triggers
}

/// What renewing some random values does.
#[derive(Default)]
pub struct Effect {
    pub triggers: Vec<Trigger>,
    /// What changes only because it names a renamed object.
    pub references: Vec<Trigger>,
    /// It also changes something that may have to last.
    pub has_side_effects: bool,
}

/// Of renders that differ in some random values.
pub fn of_random(renders: [&[Document]; 2], is_upgrade: bool) -> Effect {
    let pairs = written(renders, is_upgrade);
    let both = || pairs.iter().filter_map(|it| it.old.zip(it.new));
    let renames = Renames::of(both());
    let mut effect = Effect {
        has_side_effects: both().count() < pairs.len(),
        ..Effect::default()
    };
    for (old, new) in both() {
        let is_new_run = runs_once(new) && old.name() != new.name();
        for difference in differences(old, new) {
            if is_immutable(old, new) && !is_own_metadata(&difference.path) {
                effect.has_side_effects = true;
            } else if is_for_forcing(new, &difference.path) {
                let (object, field) = (new.id(), Field::at(&difference.path));
                effect.triggers.push(Trigger { object, field });
            } else if old.name() == new.name() && renames.explain(&difference) {
                let (object, field) = (new.id(), Field::Reference);
                effect.references.push(Trigger { object, field });
            } else {
                effect.has_side_effects |= !(is_new_run || is_harmless(new, &difference, &renames));
            }
        }
    }
    effect
}

fn is_harmless(object: &Object, difference: &Difference, renames: &Renames) -> bool {
    let path = &difference.path;
    if difference.is_of_name() {
        return is_helper(object);
    }
    // A label of one rollout is also how its pods are spread.
    let is_placement = |key: &String| key == "affinity" || key == "topologySpreadConstraints";
    (is_own_metadata(path) && !Field::at(path).speaks_of_secret())
        || path.iter().any(is_placement)
        || renames.explain(difference)
}

pub fn is_helper(object: &Object) -> bool {
    is_built_in_group(object.group()) && HELPERS.contains(&object.kind())
}

/// The new names of Jobs and their helpers, by the old.
pub struct Renames<'a> {
    names: HashMap<&'a str, &'a str>,
    search: Search<'a>,
}

impl<'a> Renames<'a> {
    pub fn of(pairs: impl Iterator<Item = (&'a Object, &'a Object)>) -> Self {
        let names: HashMap<_, _> = pairs
            .filter(|(old, new)| old.name() != new.name() && (runs_once(new) || is_helper(new)))
            .map(|(old, new)| (old.name(), new.name()))
            .collect();
        let search = Search::plain(names.keys().copied());
        Self { names, search }
    }

    /// Whether the field only refers to renamed objects.
    pub fn explain(&self, difference: &Difference) -> bool {
        let Some((old, new)) = difference.old.as_str().zip(difference.new.as_str()) else {
            return false;
        };
        let (mut renamed, mut done) = (String::new(), 0);
        for (range, name) in self.search.matches(old) {
            renamed.extend([&old[done..range.start], self.names[name]]);
            done = range.end;
        }
        renamed + &old[done..] == new
    }
}

#[cfg(test)]
mod tests {
    use belay_manifest::Reader;

    use super::*;

    /// Each line is `API KIND NAME FIELDS`, in which `@` stands for what varies.
    fn renders(lines: &[&str]) -> [Vec<Document>; 2] {
        let document = |line: &&str| {
            let [api, kind, name, fields] = Vec::from_iter(line.splitn(4, ' '))[..] else {
                panic!("{line}")
            };
            let (metadata, fields) = fields.split_once('|').unwrap_or(("", fields));
            let head = format!("apiVersion: {api}, kind: {kind}");
            format!("---\n{{{head}, metadata: {{name: {name}, {metadata}}}, {fields}}}\n")
        };
        let text: String = lines.iter().map(document).collect();
        ["older", "newer"].map(|it| {
            let documents = Reader::new(false).objects("t.yaml", &text.replace('@', it));
            documents.unwrap()
        })
    }

    const ROLLED: &str = "apps/v1 Deployment a spec: {template: {metadata: {annotations: {r: @}}}}";
    const JOB: &str = "batch/v1 Job j-@ spec: {template: {spec: {containers: [{args: [@]}]}}}";
    const SAME_JOB: &str = "batch/v1 Job j spec: {template: {metadata: {labels: {r: @}}}}";
    const IN_ENV: &str = "apps/v1 Deployment b spec: {template: {spec: {env: [{value: @}]}}}";

    #[test]
    fn a_random_value_is_renewed_only_if_it_does_nothing_but_force_a_change() {
        let hook = |moment| SAME_JOB.replace("spec", &format!("annotations: {{{moment}}}|spec"));
        let on_upgrade = hook("belay.dev/hook: before-upgrade");
        let on_delete = hook("belay.dev/hook: before-delete");
        let replaced = hook("belay.dev/update-strategy: fallback-on-replace");
        let named = |name: &str| IN_ENV.replace("value:", &format!("name: {name}, value:"));
        let noted = |key: &str| format!("x.io/v1 Db d annotations: {{{key}: @}}|spec: {{}}");
        let cases: [(_, &[&str], _); 26] = [
            ("a variable for restarts", &[&named("FORCE_RESTART")], true),
            ("one for the date", &[&named("DEPLOY_DATE")], true),
            ("one for updates", &[&named("UPDATE_ID")], false),
            ("one for a token", &[&named("RESTART_TOKEN")], false),
            (
                "one with a copy",
                &[&named("ROLLME"), &IN_ENV.replace(" b ", " c ")],
                false,
            ),
            (
                "one that is expanded",
                &[&named("ROLLME, x: $(ROLLME)")],
                false,
            ),
            ("a custom resource's annotation", &[&noted("sync")], true),
            ("a password there", &[&noted("initial-password")], false),
            ("a key there too", &[ROLLED, &noted("apiKey")], false),
            ("a pod's annotation", &[ROLLED], true),
            ("a Job's name", &[JOB], true),
            ("a hook's pod", &[&on_upgrade], true),
            ("a hook that does not run", &[&on_delete], false),
            ("a Job that is replaced", &[&replaced], true),
            ("a Job that cannot change", &[SAME_JOB], false),
            ("a variable", &[IN_ENV], false),
            ("a variable too", &[ROLLED, IN_ENV], false),
            ("a Secret too", &[JOB, "v1 Secret s data: {a: @}"], false),
            ("a Service's name too", &[JOB, "v1 Service j-@ "], false),
            ("its account too", &[JOB, "v1 ServiceAccount of-@ "], true),
            (
                "a wait for the Job",
                &[JOB, &IN_ENV.replace('@', "job/j-@")],
                true,
            ),
            (
                "a selector too",
                &[ROLLED, "v1 Service s spec: {selector: {r: @}}"],
                false,
            ),
            (
                "an annotation that the pod reads",
                &[&ROLLED.replace("metadata:", "fieldPath: \"a['r']\", metadata:")],
                false,
            ),
            (
                "a custom resource's pods",
                &["x.io/v1 Db d spec: {podMetadata: {labels: {r: @}}}"],
                true,
            ),
            (
                "a custom resource's setting",
                &["x.io/v1 Db d spec: {password: @}"],
                false,
            ),
            (
                "a claim's template",
                &["apps/v1 StatefulSet s spec: {claims: [{metadata: {labels: {r: @}}}]}"],
                false,
            ),
        ];
        for (name, lines, want) in cases {
            let [old, new] = renders(lines);
            let effect = of_random([&old, &new], true);
            let is_renewed = !effect.triggers.is_empty() && !effect.has_side_effects;
            assert_eq!(is_renewed, want, "{name}");
        }
    }

    #[test]
    fn each_field_that_changes_has_its_reason() {
        let [old, new] = renders(&[&ROLLED.replace("r: @", "r: @, v: @")]);
        assert_eq!(of_clock([&old, &new], true).len(), 2);
        let [old, new] = renders(&[JOB, &IN_ENV.replace('@', "job/j-@")]);
        assert_eq!(of_random([&old, &new], true).references[0].object.name, "b");
    }

    #[test]
    fn the_clock_moves_on_where_that_acts() {
        let variable = Field::Other("spec.template.spec.env.0.value".into());
        let cases = [
            (ROLLED, Some(Field::Metadata("r".into()))),
            (JOB, Some(Field::Name)),
            (IN_ENV, Some(variable)),
            (SAME_JOB, None),
            ("v1 ConfigMap c labels: {r: @}|data: {since: @}", None),
        ];
        for (line, want) in cases {
            let [old, new] = renders(&[line]);
            let got = of_clock([&old, &new], true).pop().map(|it| it.field);
            assert_eq!(got, want, "{line}");
        }
    }
}
