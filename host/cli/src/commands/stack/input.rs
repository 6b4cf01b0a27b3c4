//! Turns the flags that name a stack into a request for it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use belay_dialects::checkouts::Mapping;
use belay_pipeline::input::{Sources, User};
use belay_stack::Request;

use crate::Session;
use crate::args::stack::StackInput;
use crate::args::{Keyless, text};

impl StackInput {
    /// For the commands that take one.
    pub fn environment(&self) -> Result<Option<&str>> {
        ensure!(
            self.environments.len() < 2,
            "only `stack deploy` takes several environments"
        );
        Ok(self.environments.first().map(String::as_str))
    }

    pub fn request(
        &self,
        environment: Option<&str>,
        is_preview: bool,
        session: &Session,
    ) -> Result<Request> {
        let mapping = |it: &String| Mapping::parse(it, false).context("--repo takes URL=DIR");
        let with_v = |version: &String| format!("v{}", version.trim_start_matches('v'));
        Ok(Request {
            host: None,
            entry: self.file.clone(),
            reader: self.reader.clone(),
            templaters: self.templaters.clone(),
            environment: environment.map(Into::into),
            namespace: session.given_namespace().map(Into::into),
            context: session.access().context,
            values: self.values.clone(),
            options: self.options.clone(),
            variables: self.allow_env.clone(),
            mappings: self.repo.iter().map(mapping).collect::<Result<_>>()?,
            is_preview,
            kube_version: self.kube_version.as_ref().map(with_v),
            lookups: None,
            survey: None,
        })
    }

    pub fn sources(&self, session: &Session) -> Result<Sources> {
        if self.offline {
            belay_fetch::Checkout::stay_offline();
        }
        let read = |path: &Option<PathBuf>| path.as_deref().map(text).transpose();
        let keyless = Keyless {
            trusted_root: self.trusted_root.clone(),
            cosign_issuer: None,
            cosign_subject: None,
        };
        let user = User {
            is_offline: self.offline,
            authorities: read(&self.ca_file)?.unwrap_or_default(),
            git_signers: read(&self.git_signers)?,
            trusted_root: keyless.root()?,
            grants: self.grants.clone(),
            secret_inputs: self.secret_inputs.clone(),
            allows_plain_http: self.plain_http,
            ..User::default()
        };
        Ok(Sources::for_user(session.plugins()?, user).pinning(None))
    }
}
