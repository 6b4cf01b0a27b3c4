//! A stack in the operator, whose repository is fetched, and whose members each go to an App.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use belay_dialects::checkouts::{is_same, place};
use belay_fetch::{Snapshot, shown_url};
use belay_manifest::{Object, Redactor};
use belay_pipeline::input::{Content, Resolved, Sources};
use belay_pipeline::{Lookups, Renderer, Secrets};
use belay_spec::{AppSpec, Git, Local, LocalRef, Member, Origin, Values};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::lock::Excerpt;
use crate::{Rendered, Stack, inputs};

/// Every later release must read this format and the earlier ones.
const FORMAT: u32 = 1;
/// Among a member's references, the Secret of the Stack's source.
const LOGIN: &str = "login.stack.belay.dev";

/// The Stack's source.
pub struct Host {
    pub(crate) snapshot: Arc<Snapshot>,
    origin: Origin,
    /// Such as `main@sha1:...`.
    revision: String,
    login: Option<Content>,
}

fn short(reference: &str) -> &str {
    let prefixes = ["origin/", "refs/heads/", "refs/tags/"].iter();
    match prefixes.fold(reference, |it, prefix| it.trim_start_matches(prefix)) {
        "HEAD" => "",
        name => name,
    }
}

impl Host {
    /// `sources` is from [`Sources::in_stack`].
    pub async fn new(
        sources: &Sources,
        origin: Origin,
        revision: String,
        login: Option<Content>,
    ) -> Result<Self> {
        let snapshot = sources.stack_snapshot().await?;
        Ok(Self {
            snapshot: snapshot.context("the Stack has no source")?,
            origin,
            revision,
            login,
        })
    }

    pub(crate) fn url(&self) -> Option<&str> {
        self.origin.url()
    }

    /// The same as for a checkout of it.
    pub(crate) fn name_of(&self, entry: &str) -> String {
        let url = place(&shown_url(self.url().unwrap_or_default()));
        let top = match &self.origin {
            Origin::Git(git) => git.sub_path.as_str(),
            _ => "",
        };
        let path = belay_fetch::clean_path(&format!("./{top}/{entry}")).unwrap_or_default();
        format!("{url}//{}", if path.is_empty() { "." } else { &path })
    }

    /// A source that is the Stack's own gets its login and, on the same branch, the commit that was read.
    pub(crate) fn adopt(&self, member: &mut Member) -> Result<()> {
        ensure!(
            member.logins.iter().all(|it| it.ca_file.is_none()),
            "a login with a CA file is not supported in the operator, which trusts its own `caCerts`"
        );
        ensure!(
            !json!(member).to_string().contains(LOGIN),
            "the name `{LOGIN}` is reserved"
        );
        let Origin::Git(own) = &self.origin else {
            return Ok(());
        };
        let mut lends = false;
        for source in &mut member.spec.sources {
            let Origin::Git(git) = &mut source.origin else {
                continue;
            };
            let mut theirs = member.own_repositories.iter();
            if !is_same(&git.url, &own.url) && !theirs.any(|it| is_same(it, &git.url)) {
                continue;
            }
            if self.stands_for(own, git) {
                let path = format!("./{}", git.sub_path.trim_start_matches('/'));
                source.origin = Origin::Local(Local { path });
            } else if is_same(&git.url, &own.url)
                && git.secret_ref.is_none()
                && self.login.is_some()
            {
                git.url.clone_from(&own.url);
                (git.secret_ref, lends) = (Some(LocalRef { name: LOGIN.into() }), true);
            }
        }
        if let Some(login) = self.login.as_ref().filter(|_| lends) {
            let data = login.data.iter();
            let data =
                Value::from_iter(data.map(|(key, it)| (key.clone(), BASE64_STANDARD.encode(it))));
            let secret = Object::new("v1", "Secret", "", LOGIN, json!({"data": data}));
            member.references.push(secret.0);
        }
        Ok(())
    }

    fn stands_for(&self, own: &Git, git: &Git) -> bool {
        let (name, wanted) = (self.revision.split('@').next(), short(&git.reference));
        let is_same_ref = match &git.ref_selection {
            Some(_) => git.ref_selection == own.ref_selection,
            None => {
                (own.ref_selection.is_none() && wanted == short(&own.reference))
                    || Some(wanted) == name
                    || Some(wanted) == self.revision.rsplit(':').next()
            }
        };
        is_same_ref
            && own.sub_path.is_empty()
            && own.lfs_skip_smudge == git.lfs_skip_smudge
            && git.verification.is_none()
    }
}

/// Holds a source to a revision that it has had. One that needs a signature is left to be checked.
pub fn pin(origin: &mut Origin, revision: &str) {
    let digest = revision.rsplit('@').next().unwrap_or_default();
    match (origin, digest.split_once(':')) {
        (Origin::Git(git), Some(("sha1", commit))) if git.verification.is_none() => {
            (git.reference, git.ref_selection) = (commit.into(), None);
        }
        (Origin::Image(image), Some(("sha256", _))) if !image.url.contains('@') => {
            (image.url, image.tag_selection) = (format!("{}@{digest}", image.url.trim()), None);
        }
        (Origin::Http(http), Some(("sha256", hex))) => http.sha256 = hex.into(),
        _ => {}
    }
}

/// Whether it may name a path in the stack's repository.
pub fn uses_files(member: &Member) -> bool {
    let spec = &member.spec;
    let own = [&spec.values, &spec.shared_values, &spec.overriding_values];
    let mut values = (own
        .into_iter()
        .chain(spec.steps.iter().map(|it| &it.values)))
    .flatten();
    values.any(|it| matches!(it, Values::File(_) | Values::SetFile(_)))
        || (spec.sources.iter()).any(|it| matches!(it.origin, Origin::Local(_)))
}

/// What a reader sees of these can change without a change to the stack.
fn may_move(origin: &Origin) -> bool {
    matches!(origin, Origin::Git(_) | Origin::Image(_))
}

/// All that an App needs to run a member. It may hold Secret values.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    format: u32,
    pub member: Member,
    /// The secret values that the reader may have put into the member.
    hidden: BTreeSet<String>,
    lock: Option<Excerpt>,
}

impl Parcel {
    pub const SECRET_TYPE: &str = "belay.dev/member";
    pub const SECRET_KEY: &str = "member.json";

    /// The one that a Secret holds. Of that, only [`Self::hidden`] is secret.
    pub fn within(secret: &Object) -> Option<Self> {
        let is_one = secret.is_secret() && secret.at(&["type"]) == Self::SECRET_TYPE;
        let content = is_one.then(|| Content::of(secret).ok())??;
        Self::parse(content.data.get(Self::SECRET_KEY)?).ok()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        // The parser's own message may quote a secret.
        let damaged = |_| anyhow!("it holds no member of a stack");
        let value: Value = serde_json::from_slice(bytes).map_err(damaged)?;
        let format = value["format"].as_u64().unwrap_or_default();
        ensure!(
            format <= FORMAT.into(),
            "it has format {format}, and this Belay reads up to format {FORMAT}"
        );
        serde_json::from_value(value).map_err(damaged)
    }

    pub fn text(&self) -> String {
        json!(self).to_string()
    }

    /// What no message may show.
    pub fn hidden(&self) -> Vec<String> {
        let references = self.member.references.iter().cloned().map(Object);
        let passwords = self.member.logins.iter().map(|it| it.password.clone());
        let hidden = self.hidden.iter().cloned().chain(passwords);
        hidden
            .chain(references.flat_map(|it| values_of(&it)))
            .collect()
    }

    /// `spec` is the member's, perhaps pinned. `sources` is from [`Sources::in_stack`].
    pub async fn resolve(&self, spec: &AppSpec, sources: &Sources) -> Result<Resolved> {
        let ledger = self.lock.as_ref().map(|it| it.ledger(&self.member));
        inputs::resolve(&self.member, spec, &sources.pinning(ledger.transpose()?)).await
    }

    pub fn complete(&self, renderer: Renderer) -> Renderer {
        let secrets = Secrets {
            values: self.hidden.clone(),
            ..Secrets::default()
        };
        (renderer.knowing(secrets.into())).without(inputs::consumed(&self.member))
    }

    pub fn has_moving_sources(&self) -> bool {
        (self.member.spec.sources.iter()).any(|it| may_move(&it.origin))
    }

    /// One for each source, which is empty unless that is a repository or an image.
    pub async fn revisions(&self, sources: &Sources) -> Result<Vec<String>> {
        let all = &self.member.spec.sources;
        let spec = AppSpec {
            sources: Vec::from_iter(all.iter().filter(|it| may_move(&it.origin)).cloned()),
            ..AppSpec::default()
        };
        let mut found = self.resolve(&spec, sources).await?.revisions.into_iter();
        let revisions = all
            .iter()
            .map(|it| may_move(&it.origin).then(|| found.next()));
        Ok(revisions
            .map(|it| it.flatten().unwrap_or_default())
            .collect())
    }
}

fn values_of(object: &Object) -> Vec<String> {
    if let Some(parcel) = Parcel::within(object) {
        return parcel.hidden();
    }
    let content = object.is_secret().then(|| Content::of(object).ok());
    let data = content.flatten().unwrap_or_default().data.into_iter();
    // Masking the "admin" of `admin-user: admin` would spoil the key, and give the value away.
    let texts = data.filter_map(|(key, it)| Some((key, String::from_utf8(it).ok()?)));
    let texts = texts.filter(|(key, it)| !key.split(['-', '_', '.']).any(|part| part == it));
    texts.map(|it| it.1).collect()
}

/// Knows each secret value that the reader can have seen.
pub struct Packer<'a> {
    stack: &'a Stack,
    secrets: Vec<(String, Redactor)>,
    any: Redactor,
}

impl<'a> Packer<'a> {
    pub fn new(stack: &'a Stack, lookups: &Lookups) -> Self {
        let shown = || stack.apps.iter().filter_map(|it| it.rendered());
        let of_reader = stack.inputs.decrypted();
        let decrypted = shown()
            .map(|it: &Rendered| &it.decrypted)
            .chain([&*of_reader]);
        let mut values = BTreeSet::from_iter(decrypted.flat_map(|it| it.values.iter().cloned()));
        let rendered = shown().flat_map(|it| &it.documents).map(|it| &it.object);
        for object in rendered.chain(&lookups.secrets()) {
            values.extend(values_of(object));
        }
        // Of a file of values, the reader may take single ones.
        for file in values.clone().iter().filter(|it| it.contains(':')) {
            let documents = belay_manifest::Reader::new(true).values("", file);
            let maps = documents.iter().flatten().filter(|it| it.is_object());
            maps.for_each(|it| leaves(it, &mut values));
        }
        let mut any = Redactor::default();
        let secrets = values.into_iter().map(|value| {
            let mut redactor = Redactor::default();
            redactor.learn_decrypted(&value);
            any.learn_decrypted(&value);
            (value, redactor)
        });
        let secrets = secrets.collect();
        Self {
            stack,
            secrets,
            any,
        }
    }

    pub fn hidden(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|it| it.0.as_str())
    }

    /// Without what only the Stack needs, so that a change to that is none to the App.
    pub fn pack(&self, member: &Member) -> Parcel {
        let lock = self
            .stack
            .inputs
            .lock
            .excerpt(member, &self.stack.inputs.repository);
        let mut member = member.clone();
        (member.id, member.declared, member.labels, member.presence) = Default::default();
        (member.spec.depends_on, member.spec.options) = Default::default();
        let text = json!(member.spec).to_string() + &json!(member.references).to_string();
        let has_any = self.any.finds_any_in(&text);
        let found = (self.secrets.iter()).filter(|it| has_any && it.1.finds_any_in(&text));
        Parcel {
            format: FORMAT,
            hidden: found.map(|it| it.0.clone()).collect(),
            member,
            lock,
        }
    }
}

fn leaves(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|it| leaves(it, found)),
        Value::Array(items) => items.iter().for_each(|it| leaves(it, found)),
        Value::String(text) => drop(found.insert(text.clone())),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stack_s_own_repository_is_read_at_its_commit_or_with_its_login() {
        let git = |fields: Value| {
            let mut git = json!({"url": "https://git.test/fleet.git", "subPath": "web"});
            belay_manifest::overlay(&mut git, fields);
            json!({"git": git})
        };
        let host = Host {
            snapshot: Snapshot::of_files(&Default::default()).into(),
            origin: serde_json::from_value(git(json!({"subPath": ""}))).unwrap(),
            revision: "main@sha1:abc".into(),
            login: Some(Content::default()),
        };
        let signed = json!({"verification": {"publicKeysSecretRef": {"name": "keys"}}});
        let cases = [
            ("the default branch", json!({"ref": "HEAD"}), "local"),
            ("by its name", json!({"ref": "refs/heads/main"}), "local"),
            ("by its commit", json!({"ref": "abc"}), "local"),
            ("over SSH", json!({"url": "git@git.test:fleet"}), "local"),
            ("another branch", json!({"ref": "stable"}), "login"),
            ("to be verified", signed, "login"),
            (
                "another's",
                json!({"url": "https://git.test/shop"}),
                "as it is",
            ),
            (
                "asking for the login",
                json!({"url": "https://git.test/shop", "secretRef": {"name": LOGIN}}),
                "refused",
            ),
        ];
        for (name, fields, want) in cases {
            let member = json!({"spec": {"sources": [git(fields)]}});
            let mut member: Member = serde_json::from_value(member).unwrap();
            let got = match (host.adopt(&mut member), &member.spec.sources[0].origin) {
                (Err(_), _) => "refused",
                (_, Origin::Local(_)) => "local",
                _ if member.references.is_empty() => "as it is",
                _ => "login",
            };
            assert_eq!(got, want, "{name}");
        }
    }

    #[test]
    fn a_parcel_of_a_later_release_is_refused_without_its_content() {
        for (text, want) in [
            (r#"{"format": 2}"#, "format 2"),
            (r#"{"format": 1, "member": "sesame"}"#, "no member"),
        ] {
            let error = Parcel::parse(text.as_bytes()).err().unwrap().to_string();
            assert!(error.contains(want) && !error.contains("sesame"), "{error}");
        }
    }
}
