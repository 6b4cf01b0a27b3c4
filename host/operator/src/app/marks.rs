//! The annotations by which people steer an App of any kind, and the operator keeps notes on it.

use belay_manifest::{Object, clipped, printable};
use belay_pipeline::Imprint;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::runtime::ReconcileContext;

/// A [`Request`], then perhaps a space and any text that tells one from another, which may end in
/// ` by WHO`. The operator removes it once the run that it asked for has ended.
pub const REQUEST: &str = "belay.dev/request";
/// A [`Refused`].
pub const REFUSED: &str = "belay.dev/refused";
/// An [`Approval`].
pub const APPROVED: &str = "belay.dev/approved";
/// A [`super::home::RecordLocation`].
pub const HOME: &str = "belay.dev/home";
/// A [`Hold`].
pub const ROLLED_BACK: &str = "belay.dev/rolled-back";
/// Where the app has objects, with commas between, for when its records can no longer be read.
pub const NAMESPACES: &str = "belay.dev/namespaces";

const MAX_NAME_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Kick,
    /// A kick that goes ahead though the App names another place than it was deployed to.
    LeaveBehind,
    Rollback(Option<u64>),
    /// Of the plan with this id.
    Approve(String),
}

impl Request {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let word = text.split(' ').next().unwrap_or_default();
        let number = word
            .strip_prefix("rollback=")
            .and_then(|it| it.parse().ok());
        match word {
            "kick" => Ok(Self::Kick),
            "leave-behind" => Ok(Self::LeaveBehind),
            _ if word == "rollback" || number.is_some() => Ok(Self::Rollback(number)),
            _ if let Some(id) = word.strip_prefix("approve=") => Ok(Self::Approve(id.into())),
            _ => anyhow::bail!(
                "{REQUEST} must be `kick`, `leave-behind`, `rollback`, `rollback=REVISION` or `approve=PLAN`"
            ),
        }
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Kick => f.write_str("kick"),
            Self::LeaveBehind => f.write_str("leave-behind"),
            Self::Rollback(None) => f.write_str("rollback"),
            Self::Rollback(Some(number)) => write!(f, "rollback={number}"),
            Self::Approve(id) => write!(f, "approve={id}"),
        }
    }
}

/// Whom the object's request says that it is from.
pub fn asker(object: &Object) -> Option<String> {
    let (_, who) = object.annotation(REQUEST)?.split_once(" by ")?;
    Some(printable(&clipped(who, MAX_NAME_BYTES)).into())
}

/// Lets one plan through, once.
#[derive(Serialize, Deserialize)]
pub struct Approval {
    pub plan: String,
    pub by: Option<String>,
}

impl Approval {
    pub fn of(object: &Object) -> Option<Self> {
        serde_json::from_str(object.annotation(APPROVED)?).ok()
    }
}

/// The last request, if it could not be met. That says nothing of the App, so no status has it.
#[derive(Serialize, Deserialize)]
pub struct Refused {
    pub request: String,
    pub cause: String,
}

impl Refused {
    pub fn of(object: &Object) -> Option<Self> {
        serde_json::from_str(object.annotation(REFUSED)?).ok()
    }
}

/// Keeps an app on an earlier revision for as long as it renders the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// The last input that was found to render so. It spares the next reconcile a render.
    pub input: String,
    /// Without it, the revision that was rolled back from stands for the render.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renders: Option<Imprint>,
    /// Other settings may be all that the deploy needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<String>,
    /// The revision that was gone back to.
    pub to: u64,
    /// Its newest copy, which history is sure to have kept.
    pub copy: u64,
    /// Why the input failed, or else the request that asked for this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

impl Hold {
    pub fn on(revision: u64, settings: String) -> Self {
        Self {
            input: String::new(),
            renders: None,
            settings: Some(settings),
            to: revision,
            copy: revision,
            cause: None,
            request: None,
        }
    }

    pub fn of(object: &Object) -> Option<Self> {
        serde_json::from_str(object.annotation(ROLLED_BACK)?).ok()
    }

    /// What [`Self::settings`] has to be for the hold to stand.
    pub fn remedies(&self, object: &Object) -> String {
        super::input::remedies(object, self.cause.is_some())
    }

    pub fn describe(&self) -> String {
        let held = format!(
            "rolled back to revision {} until the input changes",
            self.to
        );
        match &self.cause {
            Some(cause) => format!("{held}: {cause}"),
            None => format!("{held}, on request"),
        }
    }
}

/// The change to an object's metadata that sets or removes annotations, if one is needed.
pub fn annotate(object: &Object, wanted: &[(&str, Option<&str>)]) -> Option<Value> {
    let is_needed = (wanted.iter()).any(|(key, value)| object.annotation(key) != *value);
    is_needed.then(|| json!({"annotations": Value::from_iter(wanted.iter().copied())}))
}

/// Removes the request that the reconcile began with, unless a newer one has taken its place.
pub async fn answer(ctx: &ReconcileContext) -> anyhow::Result<()> {
    answer_with(ctx, None).await
}

/// Likewise, and a `refusal` says why it was not met.
pub async fn answer_with(ctx: &ReconcileContext, refusal: Option<&str>) -> anyhow::Result<()> {
    let Some(request) = ctx.object.annotation(REQUEST) else {
        return Ok(());
    };
    let refused = refusal.map(|cause| {
        let (request, cause) = (request.into(), cause.into());
        json!(Refused { request, cause }).to_string()
    });
    ctx.edit_metadata(|it| {
        let edit = annotate(it, &[(REQUEST, None), (REFUSED, refused.as_deref())]);
        edit.filter(|_| it.annotation(REQUEST) == Some(request))
    })
    .await
}

/// What of an object's metadata its user has chosen, and so is input.
pub fn chosen_metadata(object: &Object) -> Value {
    let mut annotations = object.strings(&["metadata", "annotations"]);
    let marks = [REQUEST, REFUSED, APPROVED, ROLLED_BACK, NAMESPACES, HOME];
    annotations.retain(|key, _| !marks.contains(key));
    json!({
        "name": object.name(),
        "namespace": object.namespace(),
        "uid": object.uid(),
        "labels": object.strings(&["metadata", "labels"]),
        "annotations": annotations,
    })
}
