//! What a kubeconfig holds. As in Go, an empty field is the same as an absent one.
//!
//! No error quotes a value, and no type here has `Debug`: most of them hold credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use belay_manifest::{Reader, decode, drop_nulls, items, misplaced_content};
use serde::Deserialize;
use serde_json::Value;

/// The YAML reader's advice, which suits manifests.
const SEPARATE: &str = "is a `---` missing between two objects?";
const MERGE: &str = "keep each kubeconfig in a file of its own, and list the files in $KUBECONFIG";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Kubeconfig {
    pub current_context: String,
    pub contexts: Vec<Named<Context>>,
    pub clusters: Vec<Named<Server>>,
    pub users: Vec<Named<User>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named<T: Default> {
    pub name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    pub entry: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: String,
    pub user: String,
    pub namespace: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Server {
    pub server: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: PathBuf,
    pub certificate_authority_data: String,
    pub proxy_url: String,
    pub disable_compression: bool,
    pub extensions: Vec<Value>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub token: String,
    #[serde(rename = "tokenFile")]
    pub token_file: PathBuf,
    pub username: String,
    pub password: String,
    pub client_certificate: PathBuf,
    pub client_certificate_data: String,
    pub client_key: PathBuf,
    pub client_key_data: String,
    pub exec: Option<Exec>,
    pub auth_provider: Option<AuthProvider>,
    pub r#as: String,
    pub as_uid: String,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
    /// The kubeconfig that it is from, unless that was given as text.
    #[serde(skip)]
    pub origin: Option<PathBuf>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub install_hint: String,
    pub provide_cluster_info: bool,
    pub interactive_mode: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Self, String> {
        let mut config = Self::of(&path.display().to_string(), read_document(path)?)?;
        let directory = path.parent().unwrap_or(path);
        let resolve = |path: &mut PathBuf| {
            if is_set(path) {
                *path = directory.join(&*path);
            }
        };
        for Named { entry, .. } in &mut config.clusters {
            resolve(&mut entry.certificate_authority);
        }
        for Named { entry: user, .. } in &mut config.users {
            user.origin = Some(path.into());
            resolve(&mut user.client_certificate);
            resolve(&mut user.client_key);
            resolve(&mut user.token_file);
            // A bare name is looked up in `PATH`.
            let command = user.exec.as_mut().map(|it| &mut it.command);
            let command = command.filter(|it| it.to_string_lossy().contains('/'));
            command.into_iter().for_each(resolve);
        }
        Ok(config)
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, String> {
        Self::of(name, document(name, bytes)?)
    }

    fn of(name: &str, mut document: Value) -> Result<Self, String> {
        if document.is_null() {
            return Ok(Self::default());
        }
        // A line that is indented wrongly can put a `user` beside a `context`, and kubectl ignores it.
        for part in ["context", "cluster", "user"] {
            let entries = document
                .get_mut(format!("{part}s"))
                .and_then(Value::as_array_mut);
            for entry in entries
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut)
            {
                entry.retain(|key, _| key == "name" || key == part);
            }
        }
        serde_path_to_error::deserialize(document)
            .map_err(|error| format!("{name}: `{}` is not valid", error.path()))
    }

    /// What `self` has already wins, since [`find`] takes the first of a name.
    pub fn merge(&mut self, later: Self) {
        if self.current_context.is_empty() {
            self.current_context = later.current_context;
        }
        self.contexts.extend(later.contexts);
        self.clusters.extend(later.clusters);
        self.users.extend(later.users);
    }
}

pub fn find<T: Default>(entries: Vec<Named<T>>, name: &str) -> Option<T> {
    let found = entries.into_iter().find(|it| it.name == name);
    found.map(|it| it.entry)
}

pub fn is_set(path: &Path) -> bool {
    !path.as_os_str().is_empty()
}

pub fn read_document(path: &Path) -> Result<Value, String> {
    let name = path.display().to_string();
    let bytes = belay_budget::read_file(path).map_err(|error| {
        let instead = Some("$BELAY_KUBECONFIG_YAML");
        misplaced_content(path, "--kubeconfig or its variable", instead)
            .unwrap_or_else(|| format!("{name}: {error}"))
    })?;
    document(&name, &bytes)
}

/// The only document, without its nulls. Of two entries with one name, either might be meant.
pub fn document(name: &str, bytes: &[u8]) -> Result<Value, String> {
    let documents = decode(name, bytes).and_then(|text| Reader::new(true).values(name, &text));
    let documents = documents.map_err(|error| error.to_string().replace(SEPARATE, MERGE))?;
    if documents.len() > 1 {
        return Err(format!("{name} has several documents; {MERGE}"));
    }
    let mut first = documents.into_iter().next().unwrap_or_default();
    drop_nulls(&mut first);
    for list in ["clusters", "users", "contexts"] {
        let mut seen = BTreeSet::new();
        let mut names = items(&first[list])
            .iter()
            .filter_map(|it| it["name"].as_str());
        if let Some(twice) = names.find(|it| !seen.insert(*it)) {
            return Err(format!("{name} has two {list} named `{twice}`"));
        }
    }
    Ok(first)
}

/// What `FIELD-data` holds in base64, or else the file that `FIELD` names, if either is set.
pub fn content(field: &str, data: &str, file: &Path) -> Result<Option<Vec<u8>>, String> {
    let data: String = data.split_ascii_whitespace().collect();
    if !data.is_empty() {
        let bytes = BASE64_STANDARD.decode(data).map(Some);
        return bytes.map_err(|_| format!("`{field}-data` is not base64"));
    }
    let bytes = is_set(file).then(|| belay_budget::read_file(file));
    bytes.transpose().map_err(|error| {
        let instead = match field {
            "tokenFile" => "`token`".into(),
            _ => format!("`{field}-data`, in base64"),
        };
        misplaced_content(file, &format!("`{field}`"), Some(&instead))
            .unwrap_or_else(|| format!("cannot read the `{field}` {}: {error}", file.display()))
    })
}
