//! Makes or edits the kustomization that a Kustomization builds.

use belay_sdk::template::{EntryKind, ErrorKind, FileChange, Host, Input, RenderResponse};
use belay_sdk::{Failure, Value, json, log};

use super::ignore::Rules;
use super::one_line;
use crate::value::{Loose, join, map_in};

/// The fields of a Kustomization that change the file.
pub const EDITS: [&str; 10] = [
    "targetNamespace",
    "namePrefix",
    "nameSuffix",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "images",
    "components",
    "ignoreMissingComponents",
    "buildMetadata",
];
const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Links could make a tree without end.
const MOST_LEVELS: usize = 64;

struct Source<'a> {
    root: &'a str,
    host: &'a mut dyn Host,
}

impl Source<'_> {
    fn kind_of(&mut self, path: &str) -> Result<Option<EntryKind>, Failure> {
        match self.host.kind_of(&join(self.root, path)) {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    fn kustomization_in(
        &mut self,
        directory: &str,
        rules: &Rules,
    ) -> Result<Option<String>, Failure> {
        for path in NAMES.map(|it| join(directory, it)) {
            if self.kind_of(&path)? == Some(EntryKind::File) && !rules.leave_out(&path, false) {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// The YAML files below `directory`, but for a directory with a kustomization, which is one entry.
    fn scan(
        &mut self,
        directory: &str,
        rules: &Rules,
        found: &mut Vec<String>,
    ) -> Result<(), Failure> {
        if directory.matches('/').count() > MOST_LEVELS {
            return Err(Failure::new(format!(
                "`{directory}` is more than {MOST_LEVELS} levels deep"
            )));
        }
        for entry in self.host.list(&join(self.root, directory))? {
            let path = join(directory, &entry.name);
            if entry.kind == EntryKind::Directory {
                let mut rules = rules.clone();
                rules.enter(self.root, &path, self.host)?;
                match self.kustomization_in(&path, &rules)? {
                    Some(_) => found.push(path),
                    None => self.scan(&path, &rules, found)?,
                }
            } else if !rules.leave_out(&path, false) {
                let is_yaml = |name: &str| name.ends_with(".yaml") || name.ends_with(".yml");
                if is_yaml(&path) {
                    found.push(path);
                } else if is_yaml(&path.to_lowercase()) {
                    log::warn(&format!(
                        "`{path}` is left out, as Flux takes only `.yaml` and `.yml` in lower case"
                    ));
                }
            }
        }
        Ok(())
    }
}

pub fn run(root: &Input, settings: &Value, host: &mut dyn Host) -> Result<RenderResponse, Failure> {
    let (directory, mut edits) = (settings["path"].text(), settings["edits"].clone());
    let mut source = Source {
        root: &root.path,
        host,
    };
    if source.kind_of(directory)? != Some(EntryKind::Directory) {
        return Err(Failure::new(format!(
            "the source has no directory `{directory}`, which `spec.path` names"
        )));
    }
    let mut rules = Rules::of(&settings["source"]);
    let ends = directory
        .match_indices('/')
        .map(|it| it.0)
        .chain([directory.len()]);
    for end in [0].into_iter().chain(ends.filter(|it| *it > 0)) {
        rules.enter(source.root, &directory[..end], source.host)?;
    }
    let (path, before, mut file) = match source.kustomization_in(directory, &rules)? {
        Some(path) => {
            let file = map_in(&path, &source.host.read(&join(source.root, &path))?)?;
            (
                path,
                file.clone(),
                as_flux_reads(file, directory, &mut source)?,
            )
        }
        None => {
            let mut found = Vec::new();
            source.scan(directory, &rules, &mut found)?;
            let relative =
                |it: &String| format!("./{}", it[directory.len()..].trim_start_matches('/'));
            let file = json!({"resources": Vec::from_iter(found.iter().map(relative))});
            (join(directory, NAMES[0]), Value::Null, file)
        }
    };
    let mut components = Vec::new();
    for component in edits["components"].items().iter().map(Loose::text) {
        if component.starts_with('/') || component.contains("://") || component.starts_with("git@")
        {
            return Err(Failure::new(format!(
                "the component `{component}` must be a relative path"
            )));
        }
        if edits["ignoreMissingComponents"] != true
            || source.kind_of(&join(directory, component))?.is_some()
        {
            components.push(component);
        }
    }
    let components = json!(components);
    if let Some(slot) = edits.get_mut("components") {
        *slot = components;
    }
    edit(&mut file, &edits);
    // A file that stays as it is keeps its lines for messages.
    let change = (file != before).then(|| FileChange {
        path: join(source.root, &path),
        data: Some(one_line(&file).into()),
    });
    Ok(RenderResponse::tree(change.into_iter().collect()))
}

/// Flux reads the file more leniently than Kustomize does, and writes it again.
fn as_flux_reads(mut file: Value, directory: &str, source: &mut Source) -> Result<Value, Failure> {
    let spell = |it: &mut Value| {
        if it.is_number() || it.is_boolean() {
            *it = it.to_string().into();
        }
    };
    let spell_all = |map: &mut Value| {
        (map.as_object_mut().into_iter())
            .flat_map(|it| it.values_mut())
            .for_each(spell)
    };
    for (field, value) in file.as_object_mut().into_iter().flatten() {
        match field.as_str() {
            "namespace" | "namePrefix" | "nameSuffix" => spell(value),
            "commonLabels" | "commonAnnotations" => spell_all(value),
            "images" => value
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(spell_all),
            "labels" => (value.as_array_mut().into_iter().flatten())
                .filter_map(|it| it.get_mut("pairs"))
                .for_each(spell_all),
            _ => {}
        }
    }
    // So that Kustomize does not call it empty.
    if file["resources"].items().is_empty() {
        file["buildMetadata"] = json!(["originAnnotations"]);
    }
    let mut own = Rules::default();
    own.enter(source.root, directory, source.host)?;
    if own.is_empty() {
        return Ok(file);
    }
    if let Some(resources) = file.get_mut("resources").and_then(Value::as_array_mut) {
        resources.retain(|it| {
            let path = join(directory, it.text());
            let kind = source.kind_of(&path).ok().flatten();
            let is_left_out =
                kind.is_some_and(|it| own.leave_out(&path, it == EntryKind::Directory));
            if is_left_out {
                log::warn(&format!(
                    "`{path}` is left out by .sourceignore, though the kustomization names it"
                ));
            }
            !is_left_out
        });
    }
    Ok(file)
}

/// `spec` is a Kustomization's or a post-renderer's.
pub fn edit(file: &mut Value, spec: &Value) {
    let replaced = [
        ("targetNamespace", "namespace"),
        ("namePrefix", "namePrefix"),
        ("nameSuffix", "nameSuffix"),
        ("buildMetadata", "buildMetadata"),
    ];
    for (theirs, ours) in replaced {
        if !(spec[theirs].text().is_empty() && spec[theirs].items().is_empty()) {
            file[ours] = spec[theirs].clone();
        }
    }
    let patch = |it: &Value| {
        let text = it["patch"]
            .as_str()
            .map_or_else(|| one_line(&it["patch"]), Into::into);
        match &it["target"] {
            Value::Null => json!({"patch": text}),
            target => json!({"patch": text, "target": target}),
        }
    };
    let mut append = |field: &str, convert: &dyn Fn(&Value) -> Value| {
        if !spec[field].items().is_empty() {
            let more = spec[field].items().iter().map(convert);
            file[field] = file[field].items().iter().cloned().chain(more).collect();
        }
    };
    append("patches", &patch);
    append("patchesJson6902", &patch);
    append("patchesStrategicMerge", &|it| one_line(it).into());
    append("components", &Value::clone);
    for image in spec["images"].items() {
        let mut images = file["images"].items().to_vec();
        let same = images
            .iter_mut()
            .find(|it| it.is_object() && it["name"] == image["name"]);
        match same {
            Some(same) => {
                for fields in [&["newName"][..], &["newTag", "digest"]] {
                    if fields.iter().any(|it| !image[it].text().is_empty()) {
                        fields
                            .iter()
                            .for_each(|it| same[it] = image[it].text().into());
                    }
                }
            }
            None => images.push(image.clone()),
        }
        file["images"] = images.into();
    }
}
