//! An App that a Stack keeps.
//!
//! Its `fetch` is the Stack's source at the commit that was read, in which the member's local paths
//! are. The member itself may hold Secret values, so it is in a Secret, which never changes.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use belay_cluster::records::STACK_LABEL;
use belay_dialects::recipe::Recipe;
use belay_engine::{Plan, Sibling, Siblings};
use belay_manifest::{Object, ObjectId};
use belay_pipeline::Planning;
use belay_pipeline::input::{Content, Resolved, Sources};
use belay_spec::{ObjectRef, Resource, Span};
use belay_stack::hosted::{self, Parcel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{App, Identity, Rejection, Role};
use crate::kind::Kind;
use crate::runtime::ReconcileContext;

/// Of the Secret with a member.
pub const KEY: &str = Parcel::SECRET_KEY;
/// The fields of [`MemberSpec`] whose change is no other version of the app.
pub const CIRCUMSTANCES: [&str; 7] = [
    "parent",
    "stays",
    "revisions",
    "problem",
    "paused",
    "siblings",
    "unknownSibling",
];

/// Set by the Stack that keeps this App. Do not edit it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberSpec {
    /// Tells the stack in the app's records.
    pub stack: String,
    /// Of the app's records.
    pub namespace: String,
    /// The Secret with the app's sources, steps and values.
    pub secret_name: Option<String>,
    /// The Secret with the keys for SOPS files.
    pub keys_secret_name: Option<String>,
    /// `NAMESPACE/NAME` of the account that it acts as, with a token that the App's own account gets.
    pub service_account: Option<String>,
    /// For each of the app's sources, the commit or digest that the Stack has read, if any.
    pub revisions: Option<Vec<String>>,
    /// `Absent` deletes the app's objects. The others pause the App.
    pub standing: Option<Standing>,
    /// Why the Stack's `prune` does not delete it once it has left.
    pub stays: Option<String>,
    /// The App among whose objects it is declared.
    pub parent: Option<String>,
    /// It is deployed only on approval.
    pub on_request: Option<bool>,
    /// The Stack is paused.
    pub paused: Option<bool>,
    /// Why nothing new is deployed.
    pub problem: Option<String>,
    /// The apps that it shares objects with, or that objects pass to or from.
    pub siblings: Option<Vec<SiblingSpec>>,
    /// An app that cannot be rendered. Any object may have moved there, so none is pruned.
    pub unknown_sibling: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Standing {
    Skipped,
    Left,
    Absent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SiblingSpec {
    /// On its objects.
    pub label: String,
    pub title: String,
    /// Those of its objects that this app has or renders too. Unset if they are not known.
    pub objects: Option<Vec<ObjectRef>>,
}

impl MemberSpec {
    pub fn of(app: &Object) -> Option<Self> {
        Self::deserialize(app.0.pointer("/spec/member")?).ok()
    }

    pub fn is_absent(&self) -> bool {
        self.standing == Some(Standing::Absent)
    }

    pub fn is_paused(&self) -> bool {
        self.paused == Some(true) || (self.standing.is_some() && !self.is_absent())
    }

    /// Who it acts as, if the Stack acts as `stack`.
    pub fn identity(&self, stack: Identity) -> Result<Identity> {
        let Some(account) = &self.service_account else {
            return Ok(stack);
        };
        let Identity::ServiceAccount { namespace, name } = stack else {
            anyhow::bail!(
                "it is to act as the ServiceAccount {account}, which a Stack with a kubeconfig cannot do"
            );
        };
        let parts = account.split_once('/');
        let (in_namespace, called) = parts
            .filter(|(namespace, name)| belay_cluster::records::App::new(name, namespace).is_ok())
            .with_context(|| format!("`{account}` is not NAMESPACE/NAME of a ServiceAccount"))?;
        Ok(match (in_namespace, called) == (&*namespace, &*name) {
            true => Identity::ServiceAccount { namespace, name },
            false => Identity::Delegate {
                namespace,
                name,
                account: (in_namespace.into(), called.into()),
            },
        })
    }

    pub fn inform(&self, planning: &mut Planning) {
        let id = |it: &ObjectRef| ObjectId::new(&it.group, &it.kind, &it.namespace, &it.name);
        let apps = self.siblings.iter().flatten().map(|it| {
            let objects = (it.objects.as_ref()).map(|all| Arc::new(all.iter().map(id).collect()));
            let title = it.title.clone();
            (it.label.clone(), Sibling { title, objects })
        });
        planning.engine.siblings = Siblings {
            apps: Arc::new(apps.collect()),
            unknown: self.unknown_sibling.clone(),
            ..Siblings::default()
        };
        planning.stack = Some(self.stack.clone()).filter(|it| !it.is_empty() && !self.is_absent());
        planning.uninstalls = self.is_absent();
    }

    /// Another stack may have taken the app over.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let label = plan.baseline().head.state.labels.get(STACK_LABEL);
        ensure!(
            !self.is_absent() || label.is_none_or(|it| *it == self.stack),
            "the app belongs to another stack, so it is not deleted; to let it be, delete this App"
        );
        Ok(())
    }

    pub async fn app(&self, ctx: &ReconcileContext) -> Result<App> {
        let object = &ctx.object;
        let period = Span::at(object, "syncPeriod").map_err(Rejection::invalid_spec)?;
        let options = belay_dialects::belay::options(object).map_err(Rejection::invalid_spec)?;
        let (mut spec, role) = if self.is_absent() {
            (Default::default(), Role::Absent)
        } else if let Some(problem) = &self.problem {
            return Err(Rejection::passing("NotDeployable", problem));
        } else {
            let name = self.secret_name.as_deref().unwrap_or_default();
            let content = secret(ctx, name).await?;
            let parcel = Parcel::parse(content.data.get(KEY).map_or(&[], Vec::as_slice));
            let parcel = parcel.with_context(|| format!("cannot use the Secret `{name}`"))?;
            parcel.hidden().iter().for_each(|it| ctx.hide(it));
            (parcel.member.spec.clone(), Role::Member(parcel.into()))
        };
        spec.options = options;
        if self.is_absent() {
            let options = &mut spec.options;
            (options.keep_data, options.allow_data_loss) = (Some(true), Some(false));
            options.rollback_on_failure = Some(false);
        } else if let Role::Member(parcel) = &role {
            (spec.options.earlier_name).clone_from(&parcel.member.earlier_name);
        }
        Ok(App {
            role,
            ..App::new(spec, period, ctx.config())
        })
    }
}

/// One of the object's own namespace.
pub async fn secret(ctx: &ReconcileContext, name: &str) -> Result<Content> {
    let is_name = belay_cluster::records::App::new(name, "any").is_ok();
    ensure!(is_name, "`{name}` cannot name a Secret");
    let found = ctx.read(Kind::SECRET, ctx.object.namespace(), name).await?;
    Content::of(&*found.with_context(|| format!("Secret `{name}` does not exist"))?)
}

/// As `object` has it, which may be newer than the reconcile's. Its fingerprint covers the keys.
pub async fn resolve(
    ctx: &Arc<ReconcileContext>,
    object: &Object,
    parcel: &Parcel,
    sources: &Sources,
) -> Result<Resolved> {
    let own = MemberSpec::of(object).context("spec.member has gone")?;
    let source = Recipe::read(object.at(&["spec"]))?.into_spec(Value::Null)?;
    let source = sources.resolve(&source, ctx.clone()).await?;
    let keys = match &own.keys_secret_name {
        Some(name) => secret(ctx, name).await?,
        None => Content::default(),
    };
    let mut spec = parcel.member.spec.clone();
    for (source, revision) in spec.sources.iter_mut().zip(own.revisions.iter().flatten()) {
        hosted::pin(&mut source.origin, revision);
    }
    let namespace = spec
        .target
        .default_namespace
        .as_ref()
        .unwrap_or(&own.namespace);
    spec.resource = Some(Resource {
        metadata: json!({"name": spec.name, "namespace": namespace, "uid": object.uid()}),
        written: json!([source.fingerprint, keys.version]),
    });
    parcel.resolve(&spec, &sources.in_stack(source, keys)).await
}
