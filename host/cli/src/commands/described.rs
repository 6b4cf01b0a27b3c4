//! The app that the command line describes: an App file if there is one, and the flags over that.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use belay_cluster::{Cluster, Resource, Scope};
use belay_dialects::{AppFile, checkouts};
use belay_pipeline::input::{Content, Reference, ReferenceKind, References, Sources, User};
use belay_pipeline::{Deployer, Renderer};
use belay_spec::AppSpec;
use futures::future::BoxFuture;

use crate::args::Input;
use crate::session::{self, Session};

pub struct Described {
    pub spec: AppSpec,
    file: Option<AppFile>,
    user: User,
}

/// Those in the App's file, and then those of the cluster.
struct LocalReferences {
    beside: BTreeMap<Reference, Content>,
    cluster: Option<(Cluster, String)>,
}

impl Described {
    /// With `is_preview`, the checkout that holds the file stands for its own remotes.
    pub fn read(
        name: Option<&str>,
        file: Option<&str>,
        input: &Input,
        is_preview: bool,
        session: &Session,
    ) -> Result<Self> {
        let file = file.map(|path| AppFile::read(path, name, session.given_namespace()));
        let (spec, file) = file.transpose()?.unzip();
        let mut spec = spec.unwrap_or_else(|| AppSpec {
            name: name.unwrap_or_default().into(),
            ..AppSpec::default()
        });
        set_namespaces(&mut spec, session)?;
        let mappings = input.apply_to(&mut spec)?;
        let own = file.as_ref().and_then(|it| it.checkout.as_ref());
        // What a flag names is meant as it is.
        let own = own.filter(|_| is_preview && input.files.is_empty() && input.version.is_none());
        let user = input.user(&spec)?;
        for note in checkouts::stand_in(&mut spec, &mappings, own)? {
            session.events.note(note);
        }
        Ok(Self { spec, file, user })
    }

    /// Also settles the spec's namespaces.
    pub async fn deployer(&mut self, session: &Session) -> Result<Deployer> {
        ensure!(
            session.names_its_cluster() || !self.file.as_ref().is_some_and(|it| it.is_remote),
            "the App deploys to the cluster of its kubeconfig Secret; name that one with --context or --kubeconfig"
        );
        let default = session.cluster().await?.default_namespace();
        let target = &mut self.spec.target;
        (target.default_namespace).get_or_insert_with(|| default.into());
        let namespace = target.namespace.as_deref().unwrap_or(default);
        let app = session::app(&self.spec.name, namespace)?;
        session.deployer_of(app).await
    }

    /// An App that `may_connect` takes the Secrets and ConfigMaps that its file lacks from the cluster.
    pub async fn renderer(&self, may_connect: bool, session: &Session) -> Result<Renderer> {
        let (mut spec, mut cluster) = (self.spec.clone(), None);
        if let Some(resource) = &mut spec.resource {
            let connected = match may_connect {
                true => Some(session.cluster().await?),
                false => None,
            };
            if resource.text("namespace").is_empty() {
                resource.metadata["namespace"] = connected
                    .map_or("default", Cluster::default_namespace)
                    .into();
            }
            cluster = connected.map(|it| (it.clone(), resource.text("namespace").into()));
        }
        let beside = self
            .file
            .as_ref()
            .map(|it| it.beside.clone())
            .unwrap_or_default();
        let sources = Sources::for_user(session.plugins()?, self.user.clone());
        let resolved = sources
            .resolve(&spec, Arc::new(LocalReferences { beside, cluster }))
            .await?;
        for (index, (source, revision)) in spec.sources.iter().zip(&resolved.revisions).enumerate()
        {
            if let Some(url) = source.origin.url().filter(|_| !revision.is_empty()) {
                let name = match self.file {
                    Some(_) => format!("spec.fetch[{index}]"),
                    None => belay_fetch::shown_url(url),
                };
                session.events.note(format!("{name} is at {revision}"));
            }
        }
        resolved.download().await?.renderer(&session.events).await
    }
}

fn set_namespaces(spec: &mut AppSpec, session: &Session) -> Result<()> {
    let (given, target) = (session.given_namespace(), &mut spec.target);
    let own = spec.resource.as_ref().map(|it| it.text("namespace"));
    if let Some(given) = given.filter(|it| own != Some(it)) {
        // A variable may be left over from other work.
        ensure!(
            own.is_none() || session.has_namespace_flag,
            "the App is in the namespace {}, and $BELAY_NAMESPACE or $KAPP_NAMESPACE says {given}; choose with -n",
            own.unwrap_or_default()
        );
        (target.namespace, target.default_namespace) = (Some(given.into()), None);
        (spec.resource.iter_mut()).for_each(|it| it.metadata["namespace"] = given.into());
    }
    target.default_namespace = target.default_namespace.take().or(target.namespace.clone());
    target.namespace = (session.namespace_of_records().map(Into::into)).or(target.namespace.take());
    Ok(())
}

impl References for LocalReferences {
    fn read<'a>(&'a self, reference: &'a Reference) -> BoxFuture<'a, Result<Option<Content>>> {
        Box::pin(async move {
            if let Some(content) = self.beside.get(reference) {
                return Ok(Some(content.clone()));
            }
            let (cluster, namespace) = (self.cluster.as_ref()).context(
                "`render` uses no cluster, so it must be in the App's file; or use `diff`",
            )?;
            let resource = match reference.kind {
                ReferenceKind::Secret => Resource::core("Secret", "secrets"),
                ReferenceKind::ConfigMap => Resource::core("ConfigMap", "configmaps"),
            };
            let found = cluster
                .get(&Scope::new(resource, namespace), &reference.name)
                .await?;
            found.as_ref().map(Content::of).transpose()
        })
    }
}
