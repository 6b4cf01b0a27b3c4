//! Turns a repository's documents into the objects that are stored for it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use belay_manifest::{Document, Object, digest};
use belay_spec::schema::structural;
use serde_json::{Value, json};

use super::client::PackageKind;
use super::overlap::REPOSITORY_REF;
use crate::packaging::definitions::{MetadataSpec, PackageSpec};
use crate::packaging::is_legal_name;
use crate::packaging::selection::{name_of, sort, version_of};

const MOST_OBJECTS: usize = 10_000;

#[derive(Default)]
pub(super) struct Contents {
    /// A package's highest version comes first, so that a waiting install sees no lower one alone.
    pub objects: Vec<Object>,
    /// What was left out. A repository may be made for newer readers too, so that is no error.
    pub omissions: BTreeSet<String>,
}

impl Contents {
    /// `repository` is `namespace/name`.
    pub fn of(documents: Vec<Document>, repository: &str) -> Result<Self> {
        ensure!(
            documents.len() <= MOST_OBJECTS,
            "a repository may hold at most {MOST_OBJECTS} objects"
        );
        let (mut contents, mut seen) = (Self::default(), BTreeMap::new());
        let schemas = (structural::<MetadataSpec>(), structural::<PackageSpec>());
        for Document { origin, object } in documents {
            let Some(kind) = PackageKind::of(&object) else {
                let omission = format!("the kind {} of {}", object.kind(), object.api_version());
                contents.omissions.insert(omission);
                continue;
            };
            let (name, schema) = match kind {
                PackageKind::Metadata => (Ok(object.name().to_owned()), &schemas.0),
                PackageKind::Package => (stored_name(&object), &schemas.1),
            };
            let name = name.with_context(|| origin.to_string())?;
            let fields = json!({
                "metadata": {
                    "labels": object.at(&["metadata", "labels"]),
                    "annotations": object.at(&["metadata", "annotations"]),
                },
                "spec": contents.known(schema, object.at(&["spec"]), "spec"),
            });
            let mut stored = kind.gvk().object("", &name, fields);
            belay_manifest::drop_nulls(&mut stored.0["metadata"]);
            stored.set(&["metadata", "annotations", REPOSITORY_REF], repository);
            let (first, same) = seen
                .entry((kind, name))
                .or_insert_with(|| (origin.clone(), stored.clone()));
            ensure!(
                *same == stored,
                "{origin}: {} {} is also in {first}, and differs",
                object.kind(),
                object.name()
            );
        }
        ensure!(
            !seen.is_empty(),
            "`packages/` holds no Package and no PackageMetadata"
        );
        contents.objects = seen.into_values().map(|(_, object)| object).collect();
        sort(&mut contents.objects);
        Ok(contents)
    }

    /// `value` as the server will store it, so that an unchanged object compares equal.
    fn known(&mut self, schema: &Value, value: &Value, path: &str) -> Value {
        match (value, schema["properties"].as_object()) {
            (Value::Array(items), _) => items
                .iter()
                .map(|it| self.known(&schema["items"], it, path))
                .collect(),
            (Value::Object(fields), Some(properties)) => {
                let given = fields.iter().filter(|(_, value)| !value.is_null());
                let kept = given.filter_map(|(key, value)| {
                    let path = format!("{path}.{key}");
                    let Some(property) = properties.get(key) else {
                        self.omissions.insert(format!("the field {path}"));
                        return None;
                    };
                    Some((key.clone(), self.known(property, value, &path)))
                });
                Value::Object(kept.collect())
            }
            (Value::Null, Some(_)) => json!({}),
            (other, _) => other.clone(),
        }
    }
}

/// A Package's own name or, where its version makes that illegal, one that stands for it.
fn stored_name(package: &Object) -> Result<String> {
    let (name, version) = (name_of(package), version_of(package));
    ensure!(
        package.name() == format!("{name}.{version}"),
        "Package {} must be named after its spec.refName and spec.version, with a dot between",
        package.name()
    );
    if is_legal_name(version) {
        return Ok(package.name().into());
    }
    let readable = version
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let hash = digest(&version.into());
    Ok(format!("{name}.{readable}-{hash:.10}"))
}

#[cfg(test)]
mod tests {
    use belay_manifest::Reader;

    use super::*;

    fn package(version: &str, more: &str) -> String {
        format!(
            "---\napiVersion: data.packaging.carvel.dev/v1alpha1\nkind: Package\n\
             metadata: {{name: a.b.c.{version}, namespace: other, finalizers: [x], ownerReferences: [{{}}]}}\n\
             spec: {{refName: a.b.c, version: {version}, {more}}}\n"
        )
    }

    fn contents(text: &str) -> Result<Contents> {
        Contents::of(Reader::new(false).objects("f", text)?, "n/r")
    }

    #[test]
    fn keeps_only_what_is_known_of_the_two_kinds() {
        let more = "releasedAt: null, novel: 1, includedSoftware: [{sbom: x}], valuesSchema: {openAPIv3: {default: null}}";
        let contents = contents(&format!(
            "{{apiVersion: x.io/v1, kind: Package, metadata: {{name: x}}}}\n{}",
            package("1.0.0", more)
        ))
        .unwrap();
        assert_eq!(
            Vec::from_iter(contents.omissions).join("; "),
            "the field spec.includedSoftware.sbom; the field spec.novel; the kind Package of x.io/v1"
        );
        let [stored] = &contents.objects[..] else {
            panic!()
        };
        assert_eq!(
            stored.0["metadata"],
            json!({"name": "a.b.c.1.0.0", "annotations": {REPOSITORY_REF: "n/r"}})
        );
        assert_eq!(
            stored.0["spec"],
            json!({"refName": "a.b.c", "version": "1.0.0", "includedSoftware": [{}], "valuesSchema": {"openAPIv3": {"default": null}}})
        );
    }

    #[test]
    fn illegal_names_are_encoded_apart_and_the_highest_version_comes_first() {
        let versions = [
            "1.0.0-RC.1",
            "1.0.0-rc.1",
            "1.0.0+a.1",
            "1.0.0+a-1",
            "1.0.0-rc.1",
        ];
        let contents = contents(&versions.map(|it| package(it, "")).concat()).unwrap();
        let names = Vec::from_iter(contents.objects.iter().map(Object::name));
        let starts = Vec::from_iter(names.iter().map(|it| format!("{it:.16}")));
        assert_eq!(
            starts,
            [
                "a.b.c.1-0-0-a-1-",
                "a.b.c.1-0-0-a-1-",
                "a.b.c.1.0.0-rc.1",
                "a.b.c.1-0-0-rc-1"
            ]
        );
        assert!(
            names.iter().all(|it| is_legal_name(it)) && names[0] != names[1],
            "{names:?}"
        );
    }

    #[test]
    fn bad_content_is_refused_with_its_place() {
        let cases = [
            (String::new(), "holds no Package"),
            (
                package("1.0.0", "").replace("version: 1", "version: 2"),
                "f:2: Package a.b.c.1.0.0 must be named",
            ),
            (
                package("1.0.0", "") + &package("1.0.0", "licenses: []"),
                "f:7: Package a.b.c.1.0.0 is also in f:2",
            ),
        ];
        for (text, want) in cases {
            let got = format!("{:#}", contents(&text).err().unwrap());
            assert!(got.contains(want), "{got}");
        }
    }
}
