//! Decrypts each SOPS file as it is read, so that one that nothing reads needs no key.
//!
//! The work is the bundled `sops` plugin's, and no other plugin is given these keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use belay_fetch::{Network, Source, Tree};
use belay_keys::{Holder, Keyring};
use belay_manifest::{MAX_INPUT_BYTES, Object, Reader, decode};
use belay_sandbox::{
    Entry, FileChange, Input, Origin, Output, RenderRequest, TemplaterHost, TextFile, ValueLayer,
};
use belay_spec::DECRYPTOR as SOPS;

use super::ciphertext::{self, MARK};
use super::grants::Right;
use super::host::{self, Host};
use super::key_host::{Closed, KeyHost};
use super::own_stack::on_own_stack;
use crate::{Advised, Plugins};

/// A shorter line, such as `---`, says nothing by itself.
const SHORTEST_SECRET_LINE: usize = 10;

/// Files of keys, each with its name.
pub type Keys = Vec<(String, Vec<u8>)>;

pub fn is_bundled_sops(entry: &Entry) -> bool {
    entry.name() == SOPS && *entry.origin() == Origin::Bundled
}

/// What is let pass. By default, nothing.
#[derive(Clone, Copy, Default)]
pub struct Leniency {
    pub of_missing_keys: bool,
    pub of_edited_files: bool,
}

#[derive(Clone, Default)]
pub struct Decryption {
    /// For the servers that hold keys.
    pub network: Network,
    pub has_machine_keys: bool,
    pub leniency: Leniency,
}

pub struct Decryptor {
    plugins: Plugins,
    keyring: Arc<Keyring>,
    /// What the hint says about where to put a key.
    is_for_an_app: bool,
    secrets: Mutex<Secrets>,
    leniency: Leniency,
    closed: Closed,
}

/// What has been decrypted.
#[derive(Clone, Default)]
pub struct Secrets {
    pub values: BTreeSet<String>,
    /// As an error may quote them, with their keys and in their comments.
    pub lines: BTreeSet<String>,
    /// What it would have taken to decrypt the files that have placeholders instead.
    pub lacks: BTreeSet<String>,
    /// Those of `values` that a templater says it has made from secrets.
    pub derived: BTreeSet<String>,
    /// The app's spec was made without something that may have held secrets.
    pub is_partial: bool,
    /// A reader has put the secret values into the app's spec, and the next spec may not have them.
    pub is_from_reader: bool,
}

impl Secrets {
    pub(super) fn add(&mut self, mut more: Self) {
        self.values.append(&mut more.values);
        self.lines.append(&mut more.lines);
        self.lacks.append(&mut more.lacks);
    }
}

impl Decryptor {
    pub(super) fn new(
        plugins: &Plugins,
        given: Keys,
        decryption: Decryption,
        is_for_an_app: bool,
    ) -> Self {
        // The operator uses no key of its own machine.
        let user = (decryption.has_machine_keys && !plugins.has_tenants())
            .then_some(Holder::this_user as fn() -> _);
        Self {
            plugins: plugins.clone(),
            keyring: Keyring::new(given, user, decryption.network).into(),
            is_for_an_app,
            secrets: Mutex::default(),
            leniency: decryption.leniency,
            closed: Closed::default(),
        }
    }

    /// With the keys that `sops` would find for this user.
    pub fn of_user(plugins: &Plugins) -> Self {
        let decryption = Decryption {
            has_machine_keys: true,
            ..Decryption::default()
        };
        Self::new(plugins, Keys::new(), decryption, false)
    }

    pub(super) fn keys(&self) -> Keys {
        self.keyring.identities()
    }

    /// For the bundled plugin, unless its permission has been taken away.
    pub(super) fn with_keys(&self, host: Arc<Host>) -> Arc<dyn TemplaterHost> {
        let keyring = self.keyring.clone();
        match host.withheld.contains_key(&Right::SecretInputs) {
            true => host,
            false => Arc::new(KeyHost {
                host,
                keyring,
                leniency: self.leniency,
                closed: self.closed.clone(),
            }),
        }
    }

    fn secrets(&self) -> MutexGuard<'_, Secrets> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take_secrets(&self) -> Secrets {
        let lacks = self.closed().keys().cloned().collect();
        Secrets {
            lacks,
            ..std::mem::take(&mut self.secrets())
        }
    }

    fn closed(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.closed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If that is asked for, decrypts the files that Secrets hold in base64.
    pub(super) fn inside_secrets(&self, file: &mut TextFile) -> Result<()> {
        if !self.leniency.of_edited_files || !file.text.contains("Secret") {
            return Ok(());
        }
        let documents = Reader::new(true).values(&file.name, &file.text);
        let objects = documents.unwrap_or_default().into_iter().map(Object);
        for secret in objects.filter(Object::is_secret) {
            for (key, encoded) in secret.strings(&["data"]) {
                let text = super::remembered::decoded(encoded).unwrap_or_default();
                let name = format!("{}: Secret {}: {key}", file.name, secret.name());
                if let Some(plain) = self.decrypted(&name, &text)? {
                    file.text = file.text.replace(encoded, &BASE64_STANDARD.encode(plain));
                }
            }
        }
        Ok(())
    }

    /// For a `sops` step, which replaces each file, or removes it and then adds it under another name.
    pub(super) fn note_changes(&self, tree: &Tree, changes: &[FileChange]) {
        let mut removed = None;
        for FileChange { path, data } in changes {
            let Some(plain) = data else {
                removed = Some(path);
                continue;
            };
            let encrypted = tree.read(removed.take().unwrap_or(path), MAX_INPUT_BYTES as u64);
            self.note(&encrypted.unwrap_or_default(), plain);
        }
    }

    fn note(&self, encrypted: &[u8], plain: &[u8]) {
        let encrypted = decode("", encrypted).unwrap_or_default();
        // Placeholders are no secrets.
        if (self.closed().values()).any(|mac| !mac.is_empty() && encrypted.contains(mac)) {
            return;
        }
        let (plain, mut secrets) = (String::from_utf8_lossy(plain), self.secrets());
        (secrets.values).append(&mut ciphertext::secret_values(&encrypted, &plain));
        let shown = BTreeSet::from_iter(encrypted.lines().map(str::trim));
        let lines = (plain.lines().map(str::trim)).filter(|it| it.len() >= SHORTEST_SECRET_LINE);
        (secrets.lines).extend(lines.filter(|it| !shown.contains(it)).map(Into::into));
    }

    /// Any other file is returned as it is. Blocks while the plugin runs.
    pub fn file(&self, name: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let decrypted = match decode(name, &bytes) {
            Ok(text) => self.decrypted(name, &text)?,
            Err(_) => None,
        };
        Ok(decrypted.unwrap_or(bytes))
    }

    pub(super) fn text(&self, file: &mut TextFile) -> Result<()> {
        if let Some(bytes) = self.decrypted(&file.name, &file.text)? {
            file.text = decode(&file.name, &bytes)?.into_owned();
        }
        Ok(())
    }

    pub(super) fn layer(&self, layer: &mut ValueLayer) -> Result<()> {
        match layer {
            ValueLayer::File(file) => self.text(file)?,
            ValueLayer::SetFile { key, data } => *data = self.file(key, std::mem::take(data))?,
            _ => {}
        }
        refuse_strays(layer)
    }

    fn decrypted(&self, name: &str, text: &str) -> Result<Option<Vec<u8>>> {
        let parts = match text.contains(MARK) {
            true => ciphertext::parts(text),
            false => Vec::new(),
        };
        if !parts.iter().any(|part| part.is_to_decrypt) {
            return Ok(None);
        }
        let (mut whole, mut lines_before) = (Vec::new(), 0);
        for part in parts {
            if part.is_to_decrypt {
                let plain =
                    self.by_plugin(name, part.text)
                        .map_err(|error| match lines_before {
                            0 => error,
                            _ => error.context(format!(
                                "in the documents from {name}:{}",
                                lines_before + 1
                            )),
                        })?;
                self.note(part.text.as_bytes(), &plain);
                whole.extend(plain);
            } else {
                whole.extend(part.text.as_bytes());
            }
            lines_before += part.text.matches('\n').count();
        }
        Ok(Some(whole))
    }

    fn by_plugin(&self, name: &str, text: &str) -> Result<Vec<u8>> {
        let mut tree = Tree::default();
        let (path, kind) = tree.mount(&Source::in_memory("file".into(), text.into()));
        let (name, kind) = (name.into(), host::entry_kind(kind));
        let request = RenderRequest {
            inputs: vec![Input { path, name, kind }],
            options: vec![("inPlace".into(), "true".into())],
            secrets: self.keys(),
            ..RenderRequest::new("", "")
        };
        let run = || {
            let plugin = self.plugins.sandbox.load(&Entry::bundled(SOPS))?;
            let host = self.with_keys(Host::of_files(tree).into());
            plugin.render(request, host, &mut Vec::new())
        };
        let rendered = on_own_stack(run)?;
        let rendered = rendered.map_err(|error| self.advise(error.to_string(), error.hint()))?;
        let plain = match rendered.output {
            Output::Tree(mut changes) => changes.pop().and_then(|change| change.data),
            Output::Manifests(_) => None,
        };
        plain.context("plugin `sops` has decrypted nothing")
    }

    /// For a failure of the plugin.
    pub(super) fn advise(&self, message: String, hint: Option<&'static str>) -> Advised {
        if !(message.contains("needs the age key") || message.contains("none of the keys")) {
            return Advised { message, hint };
        }
        let hint = match self.is_for_an_app {
            true => {
                "put the key in a Secret, and start spec.template with `sops: {secretRef: {name: NAME}}`"
            }
            false => {
                "set SOPS_AGE_KEY_FILE to the file that holds the key, or pass it with --secret-input"
            }
        };
        let hint = Some(hint);
        Advised { message, hint }
    }
}

fn refuse_strays(layer: &ValueLayer) -> Result<()> {
    let place = match layer {
        ValueLayer::File(TextFile { name, text }) => {
            ciphertext::stray_line(text).map(|line| format!("{name}:{line}: a value"))
        }
        ValueLayer::SetFile { key, data } => ciphertext::stray_line(&String::from_utf8_lossy(data))
            .map(|_| format!("the file for `{key}`")),
        ValueLayer::Set(text) | ValueLayer::SetString(text) | ValueLayer::SetJson(text) => {
            ciphertext::stray_line(text).map(|_| "a value that is set by its key".into())
        }
    };
    if let Some(place) = place {
        bail!("{place} is still encrypted with SOPS; give the whole encrypted file as values");
    }
    Ok(())
}
