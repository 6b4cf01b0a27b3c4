//! An app while it is made, and the ConfigMaps, Secrets and sources that it refers to.

use std::collections::BTreeMap;
use std::rc::Rc;

use base64::prelude::*;
use belay_sdk::template::{ErrorKind, Host};
use belay_sdk::{Value, json};

use super::Settings;
use super::tree::{Key, Node, Resource, Tree, title};
use crate::value::{Loose, SOURCE_VERSIONS, live};

pub type Data = BTreeMap<String, String>;

/// What an app comes to, but for its name and its place in the order.
#[derive(Default)]
pub struct Made {
    pub spec: Value,
    pub error: Option<String>,
    pub incomplete: Vec<String>,
    /// The part of that which leaves its objects unsure, and so its children.
    pub doubts: Vec<String>,
    pub references: Vec<Value>,
    pub logins: Vec<Value>,
    pub own_repositories: Vec<String>,
    /// It reads the user's directory for want of a GitRepository.
    pub is_local: bool,
    /// The nodes that render what it refers to.
    pub providers: Vec<usize>,
    /// Values from Secrets, its ancestors' too, which may be anywhere in its objects.
    pub hidden: Vec<String>,
    pub service_account: Option<String>,
    pub is_suspended: bool,
}

pub struct Draft<'a> {
    pub tree: &'a Tree,
    pub node: &'a Node,
    pub settings: &'a Settings,
    pub host: &'a mut dyn Host,
    pub made: Made,
}

impl Draft<'_> {
    /// From the repository's own output, or else from the cluster.
    pub fn find(&mut self, key: &Key) -> Result<Option<Rc<Resource>>, String> {
        if let Some(found) = self.tree.objects.get(key) {
            return Ok(Some(found.clone()));
        }
        let (None, kind, namespace, name) = key else {
            return Ok(None);
        };
        let versions = match kind.as_str() {
            "ConfigMap" | "Secret" => &["v1"][..],
            _ => &SOURCE_VERSIONS,
        };
        let found = live(self.host, versions, [kind, namespace, name]);
        let found = found.map_err(|it| format!("cannot read {}: {}", title(key), it.message))?;
        Ok(found.map(|object| {
            Rc::new(Resource {
                object,
                file: "the cluster".into(),
                line: None,
                context: None,
                namespace: namespace.clone(),
                owner: None,
            })
        }))
    }

    /// The keys of a ConfigMap or a Secret. The error is what the app then lacks.
    pub fn data(&mut self, key: &Key, is_optional: bool) -> Result<Option<Data>, String> {
        let (data, lack) = self.data_or_placeholders(key, is_optional)?;
        lack.map_or(Ok(data), Err)
    }

    /// With what the app lacks, if some of the values could not be decrypted.
    pub fn data_or_placeholders(
        &mut self,
        key: &Key,
        is_optional: bool,
    ) -> Result<(Option<Data>, Option<String>), String> {
        let Some(found) = self.find(key)? else {
            return match is_optional {
                true => Ok((None, None)),
                false => Err(format!(
                    "{} is not in the repository, and no cluster has given it",
                    title(key)
                )),
            };
        };
        self.made.providers.extend(found.owner);
        let (object, mut data) = (&found.object, Data::new());
        for (name, value) in object["data"].entries() {
            let decoded = match found.kind() {
                "Secret" => BASE64_STANDARD
                    .decode(value.text().replace(['\r', '\n'], ""))
                    .ok(),
                _ => None,
            };
            let decoded = decoded.map(|it| String::from_utf8_lossy(&it).into_owned());
            data.insert(name.clone(), decoded.unwrap_or_else(|| value.text().into()));
        }
        data.extend(
            (object["stringData"].entries()).map(|(name, it)| (name.clone(), it.text().into())),
        );
        let has_lacked = found
            .owner
            .is_some_and(|it| !self.tree.nodes[it].lacks.is_empty());
        let lack = (has_lacked && data.values().any(|it| is_sealed(it)))
            .then(|| format!("{} is encrypted, and there is no key for it", title(key)));
        Ok((Some(data), lack))
    }

    /// As [`Self::data`], and the app is incomplete without it.
    pub fn needed(&mut self, key: &Key, is_optional: bool) -> Option<Data> {
        let found = self.data(key, is_optional);
        found
            .map_err(|lack| self.made.incomplete.push(lack))
            .ok()
            .flatten()
    }

    /// Hands a Secret to the host, and returns a reference to it.
    pub fn pass_on(&mut self, (_, _, namespace, name): &Key, data: &Data) -> Value {
        let name = format!("{name}.{namespace}");
        let encoded = data
            .iter()
            .map(|(key, it)| (key.clone(), BASE64_STANDARD.encode(it)));
        let data = Value::from_iter(encoded);
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data});
        self.made.references.push(secret);
        json!({"name": name})
    }

    /// For a field that changes no object, but without which a deploy would not be what is asked for.
    pub fn refuse_to_deploy(&mut self, problem: &str) {
        self.made.incomplete.push(self.node.resource.blame(problem));
    }

    /// The last step. `secrets` are variables whose values are masked.
    pub fn finish(&self, mut settings: Value, secrets: &Data) -> Value {
        let resource = &self.node.resource;
        for field in ["commonMetadata", "healthCheckExprs"] {
            settings[field] = resource.spec()[field].clone();
        }
        let mut last = step("finish", &settings);
        if !(secrets.is_empty() && self.made.hidden.is_empty()) {
            let hidden = json!({"variables": secrets, "hidden": self.made.hidden});
            last["values"] = json!([{"secret": crate::steps::one_line(&hidden)}]);
        }
        last
    }

    /// Whether the stack's repository has a file or a directory there.
    pub fn has(&mut self, path: &str) -> bool {
        let found = self.host.kind_of(&format!("{}/{path}", self.settings.root));
        !found.is_err_and(|it| it.kind == ErrorKind::NotFound)
    }
}

/// What stands for a value that could not be decrypted.
fn is_sealed(value: &str) -> bool {
    let mut rests = value
        .split("encrypted")
        .skip(1)
        .filter_map(|it| it.get(..11));
    rests.any(|it| it.bytes().all(|it| it.is_ascii_hexdigit()))
}

/// A run of this plugin's templater.
pub fn step(name: &str, settings: &Value) -> Value {
    // A step without any values would take those of the last deploy.
    json!({"name": "flux", "options": [format!("{name}={settings}")], "values": [{"inline": {}}]})
}
