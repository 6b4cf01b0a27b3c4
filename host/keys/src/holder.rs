//! The keys and logins of one party: the user, or whoever wrote a Secret.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use belay_manifest::{Reader, decode, misplaced_content};

use crate::attempt::Memo;
use crate::{Opened, pgp};

/// Each with its name.
pub type Files = Vec<(String, Vec<u8>)>;

/// A given file whose name starts so stands for that variable.
const VARIABLES: [&str; 7] = [
    "VAULT_",
    "AWS_",
    "GOOGLE_",
    "AZURE_",
    "SOPS_GCP_",
    "SOPS_HC_",
    "BELAY_",
];

/// Flux's files, or fields in them, and the variables that they stand for.
const FLUX: [(&str, &str, &str); 9] = [
    ("sops.vault-token", "", "VAULT_TOKEN"),
    ("sops.gcp-kms", "", "GOOGLE_CREDENTIALS"),
    ("sops.aws-kms", "aws_access_key_id", "AWS_ACCESS_KEY_ID"),
    (
        "sops.aws-kms",
        "aws_secret_access_key",
        "AWS_SECRET_ACCESS_KEY",
    ),
    ("sops.aws-kms", "aws_session_token", "AWS_SESSION_TOKEN"),
    ("sops.azure-kv", "tenantId", "AZURE_TENANT_ID"),
    ("sops.azure-kv", "clientId", "AZURE_CLIENT_ID"),
    ("sops.azure-kv", "clientSecret", "AZURE_CLIENT_SECRET"),
    ("sops.azure-kv", "authorityHost", "AZURE_AUTHORITY_HOST"),
];

#[derive(Default)]
pub struct Holder {
    /// Only then may its settings name a file or start a program.
    pub(crate) is_user: bool,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) age: Files,
    pub(crate) pgp: Files,
    /// With its files of age identities. They matter only if no key fits.
    pub(crate) problems: Vec<String>,
    /// So that nobody is asked twice for a passphrase or a touch.
    pub(crate) kept: Memo,
}

impl Holder {
    /// Whoever runs this process. Read once, since a file of keys may be a pipe.
    pub fn this_user() -> Arc<Self> {
        static USER: LazyLock<Arc<Holder>> = LazyLock::new(|| {
            let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
            Holder::user(std::env::vars_os().map(|(name, value)| (text(name), text(value)))).into()
        });
        USER.clone()
    }

    /// A user with these environment variables, whose age identities are where `sops` looks.
    pub fn user(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut user = Self {
            is_user: true,
            variables: variables.into_iter().collect(),
            ..Self::default()
        };
        let inline = user
            .get("SOPS_AGE_KEY")
            .map(|it| ("$SOPS_AGE_KEY".into(), it.into()));
        user.age.extend(inline);
        let usual = match cfg!(target_os = "macos") {
            true => "Library/Application Support",
            false => ".config",
        };
        let directory = user.path("XDG_CONFIG_HOME").or_else(|| user.at_home(usual));
        let default = directory.map(|it| it.join("sops/age/keys.txt"));
        let named = user.path("SOPS_AGE_KEY_FILE");
        for path in named.into_iter().chain(default.filter(|it| it.exists())) {
            match read_named("SOPS_AGE_KEY_FILE", &path) {
                Ok(bytes) => user.age.push((path.display().to_string(), bytes)),
                Err(problem) => user.problems.push(problem),
            }
        }
        let inline = user.variables.get("SOPS_AGE_KEY");
        if inline.is_some_and(|it| it.trim().is_empty()) {
            user.problems
                .push("$SOPS_AGE_KEY is set, but holds no key".into());
        }
        for (name, bytes) in &user.age {
            let text = String::from_utf8_lossy(bytes);
            if text
                .lines()
                .map(str::trim)
                .all(|it| it.is_empty() || it.starts_with('#'))
            {
                user.problems.push(format!(
                    "{name} holds no key (a line that starts with # is a comment)"
                ));
            }
        }
        user
    }

    pub(crate) fn given(files: Files) -> Self {
        let mut holder = Self::default();
        for (name, bytes) in files {
            let text = decode(&name, &bytes).unwrap_or_default();
            let last = name.rsplit('/').next().unwrap_or_default();
            let is_setting = VARIABLES.iter().any(|it| last.starts_with(it));
            if pgp::is_key(&bytes, &text) {
                holder.pgp.push((name, bytes));
            } else if is_setting && !text.contains("AGE-SECRET-KEY-") {
                holder.variables.insert(last.into(), text.into());
            } else if FLUX.iter().any(|it| it.0 == last) {
                holder.add_as_flux(last, &text);
            } else {
                holder.age.push((name, bytes));
            }
        }
        holder
    }

    fn add_as_flux(&mut self, name: &str, text: &str) {
        let fields = Reader::new(true).values(name, text).unwrap_or_default();
        for (_, field, variable) in FLUX.iter().filter(|it| it.0 == name) {
            let value = match *field {
                "" => Some(text),
                field => fields.first().and_then(|it| it[field].as_str()),
            };
            (self.variables).extend(value.map(|it| (variable.to_string(), it.into())));
        }
    }

    /// Without the newline that `echo` leaves in a Secret. An empty one is not set.
    pub(crate) fn get(&self, variable: &str) -> Option<&str> {
        Some(self.variables.get(variable)?.trim()).filter(|it| !it.is_empty())
    }

    pub(crate) fn has_any(&self, prefix: &str) -> bool {
        self.variables.keys().any(|it| it.starts_with(prefix))
    }

    pub(crate) fn path(&self, variable: &str) -> Option<PathBuf> {
        self.get(variable).filter(|_| self.is_user).map(Into::into)
    }

    pub(crate) fn at_home(&self, below: &str) -> Option<PathBuf> {
        let home = self.path("HOME").or_else(std::env::home_dir);
        Some(home.filter(|_| self.is_user)?.join(below))
    }

    /// The text of the file that `variable` names, or else of the `usual` one if it is there.
    pub(crate) fn file(
        &self,
        variable: &str,
        usual: Option<&str>,
    ) -> Result<Option<String>, String> {
        let usual = || self.at_home(usual?).filter(|it| it.exists());
        let text = |path: PathBuf| {
            let bytes = read_named(variable, &path)?;
            let text = decode(&path.display().to_string(), &bytes);
            Ok(text.map_err(|it| it.to_string())?.trim().into())
        };
        self.path(variable).or_else(usual).map(text).transpose()
    }

    /// Says where `variables` go.
    pub(crate) fn how_to_set(&self, variables: &str) -> String {
        match self.is_user {
            true => format!("set {variables}"),
            false => format!("put {variables} in the Secret of the `sops` step"),
        }
    }
}

pub fn read(path: &Path) -> Opened {
    belay_budget::read_file(path).map_err(|it| format!("cannot read `{}`: {it}", path.display()))
}

/// For a path that `variable` may have given.
pub fn read_named(variable: &str, path: &Path) -> Opened {
    let instead = match variable {
        "SOPS_AGE_KEY_FILE" => Some("$SOPS_AGE_KEY"),
        "GOOGLE_APPLICATION_CREDENTIALS" => Some("$GOOGLE_CREDENTIALS"),
        "VAULT_CACERT" => Some("$VAULT_CACERT_BYTES"),
        _ => None,
    };
    read(path).map_err(|it| misplaced_content(path, &format!("${variable}"), instead).unwrap_or(it))
}
