//! `operator install` and `operator run`.

use anyhow::Result;
use belay_cluster::records::App;
use belay_manifest::to_yaml;
use belay_operator::install::{self, Installation};
use belay_operator::{Config, OperatorScope, RunOptions};
use belay_pipeline::Logs;

use super::run::{Exit, Run};
use crate::args::{self, InstallOperator};
use crate::{Session, show};

impl args::OperatorScope {
    fn read(self) -> Result<OperatorScope> {
        let config = self.config.as_deref().map(Config::read).transpose()?;
        Ok(OperatorScope {
            carvel: self.carvel,
            giantswarm: self.giantswarm,
            namespaces: self.namespaces,
            selector: self.selector,
            config: config.unwrap_or_default(),
        })
    }
}

pub async fn run(command: args::Operator, session: &Session) -> Result<Exit> {
    match command {
        args::Operator::Install(args) => install(*args, session).await,
        args::Operator::Run { scope, listen } => {
            let options = RunOptions {
                access: session.access(),
                namespace: session.given_namespace().map(Into::into),
                host_name: whoami::hostname().unwrap_or_else(|_| "operator".into()),
                listen,
                plugin_dirs: session.given_plugin_dirs().into(),
            };
            belay_operator::run(scope.read()?, options, session.cancel()).await?;
            Ok(Exit::Success)
        }
    }
}

async fn install(args: InstallOperator, session: &Session) -> Result<Exit> {
    let installation = Installation {
        scope: args.scope.read()?,
        namespace: session
            .given_namespace()
            .unwrap_or(install::NAMESPACE)
            .into(),
        image: args.image,
        image_pull_secrets: args.image_pull_secrets,
        replicas: args.replicas,
    };
    if args.print {
        for object in installation.manifests(args.kube_version.as_deref())? {
            show::data(session.json, object.0.clone(), || {
                format!("---\n{}", to_yaml(&object.0))
            })?;
        }
        return Ok(Exit::Success);
    }
    let deployer =
        &(session.deployer_of(App::new(install::NAME, &installation.namespace)?)).await?;
    let wanted = installation.wanted(&deployer.store.cluster, session.plugins()?, &session.events);
    let target = belay_spec::Target {
        default_namespace: Some(installation.namespace.clone()),
        ..Default::default()
    };
    let given = belay_spec::Options {
        create_namespace: Some(true),
        // New CRDs must not take an installed operator away.
        patch: Some(args.crds_only),
        ..Default::default()
    };
    let mut options = args.change.options(target, given);
    options.logs = Logs::Off;
    let run = Run {
        session,
        deployer,
        change: &args.change,
        action: "deploy",
    };
    Ok(run.carry_out(&wanted.await?, options).await?.0)
}
