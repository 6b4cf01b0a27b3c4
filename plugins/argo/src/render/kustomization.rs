//! What Argo CD does to a kustomization with `kustomize edit` before it builds.

use belay_sdk::template::Host;
use serde_json::{Value, json};

use crate::Result;
use crate::application::Kustomize;
use crate::data::{Strings, items, overlay, strings};
use crate::files::{self, KUSTOMIZATIONS, join};

/// The file's path and its new text.
pub fn edit(
    host: &mut dyn Host,
    root: &str,
    directory: &str,
    edits: &Kustomize,
) -> Result<(String, String)> {
    let name = files::first_of(host, &join(root, directory), &KUSTOMIZATIONS)?;
    let file = join(
        directory,
        name.ok_or(format!("`{directory}` has no kustomization.yaml"))?,
    );
    let text = files::text(host, root, &file)?;
    let mut it = match files::documents(&file, &text)?.into_iter().next() {
        Some(root) if root.value.is_object() => root.value,
        _ => return Err(format!("{file}:1: a kustomization must be a map")),
    };
    let names = [
        ("namePrefix", &edits.name_prefix),
        ("nameSuffix", &edits.name_suffix),
        ("namespace", &edits.namespace),
    ];
    for (field, value) in names.into_iter().filter(|it| !it.1.is_empty()) {
        it[field] = value.as_str().into();
    }
    for image in &edits.images {
        set_image(&mut it, image)?;
    }
    for replicas in &edits.replicas {
        let count = (replicas.count.as_u64()).or_else(|| replicas.count.as_str()?.parse().ok());
        let count = count.ok_or(format!(
            "the count of `{}` in `replicas` is no number",
            replicas.name
        ))?;
        set_named(
            &mut it["replicas"],
            json!({"name": replicas.name, "count": count}),
        );
    }
    let (labels, annotations) = (&edits.common_labels, &edits.common_annotations);
    if !edits.label_without_selector {
        add_pairs(&mut it, "commonLabels", labels, edits.force_common_labels)?;
    } else if !labels.is_empty() {
        let entry = json!({"pairs": labels, "includeTemplates": edits.label_include_templates});
        append(&mut it, "labels", [entry]);
    }
    add_pairs(
        &mut it,
        "commonAnnotations",
        annotations,
        edits.force_common_annotations,
    )?;
    append(&mut it, "patches", edits.patches.iter().cloned());
    for component in &edits.components {
        let mut is_missing = || {
            let path = join(root, &files::within(directory, component)?);
            files::kind_of(host, &path).map(|it| it.is_none())
        };
        let is_left_out = edits.ignore_missing_components && is_missing()?;
        if !is_left_out && !items(&it["components"]).contains(&json!(component)) {
            append(&mut it, "components", [json!(component)]);
        }
    }
    Ok((file, format!("{it:#}\n")))
}

fn append(kustomization: &mut Value, field: &str, more: impl IntoIterator<Item = Value>) {
    let all = Vec::from_iter(items(&kustomization[field]).iter().cloned().chain(more));
    if !all.is_empty() {
        kustomization[field] = all.into();
    }
}

/// In place of the entry with that name. Kustomize leaves the list sorted.
fn set_named(list: &mut Value, entry: Value) {
    let others = items(list).iter().filter(|it| it["name"] != entry["name"]);
    let mut all = Vec::from_iter(others.chain([&entry]).cloned());
    all.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
    *list = all.into();
}

fn add_pairs(
    kustomization: &mut Value,
    field: &str,
    pairs: &Strings,
    is_forced: bool,
) -> Result<()> {
    let present = strings(&kustomization[field]);
    if let Some(key) = pairs
        .keys()
        .find(|it| !is_forced && present.contains_key(*it))
    {
        let switch = field.replacen("common", "forceCommon", 1);
        return Err(format!(
            "the kustomization has `{key}` in `{field}` already; set `{switch}`"
        ));
    }
    if !pairs.is_empty() {
        overlay(&mut kustomization[field], &json!(pairs));
    }
    Ok(())
}

/// `[OLD=]NAME[:TAG][@DIGEST]`, where `*` keeps what the kustomization says.
fn set_image(kustomization: &mut Value, argument: &str) -> Result<()> {
    let (old, new) = argument.split_once('=').unwrap_or(("", argument));
    let (rest, digest) = new.split_once('@').unwrap_or((new, ""));
    let tagged = rest.rsplit_once(':').filter(|it| !it.1.contains('/'));
    let (name, tag) = tagged.unwrap_or((rest, ""));
    let (name, new_name) = if old.is_empty() {
        (name, "")
    } else {
        (old, name)
    };
    if [new_name, tag, digest] == [""; 3] {
        return Err(format!(
            "the image `{argument}` has no new name, tag or digest"
        ));
    }
    let earlier = items(&kustomization["images"])
        .iter()
        .find(|it| it["name"] == name);
    let earlier = earlier.map(strings).unwrap_or_default();
    let mut entry = json!({"name": name});
    for (field, given) in [("newName", new_name), ("newTag", tag), ("digest", digest)] {
        let value = if given == "*" {
            earlier.get(field).map_or("", String::as_str)
        } else {
            given
        };
        if !value.is_empty() {
            entry[field] = value.into();
        }
    }
    set_named(&mut kustomization["images"], entry);
    Ok(())
}
