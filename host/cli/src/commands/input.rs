//! Turns the flags that name an app's input into a layer of its spec.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use belay_dialects::arguments;
use belay_dialects::checkouts::Mapping;
use belay_fetch::Login;
use belay_pipeline::input::User;
use belay_spec::{AppSpec, Local, Origin, Step, Values, route};

use crate::args::Input;

impl Input {
    /// Sources and templaters take the place of the spec's. Values and options come after its own.
    pub fn apply_to(&self, spec: &mut AppSpec) -> Result<Vec<Mapping>> {
        let mapping = |it: &String| Mapping::parse(it, self.chart.is_some());
        let repository = self.repo.iter().rfind(|it| mapping(it).is_none());
        // kapp takes a list.
        let is_one = |argument: &str| argument.contains("://") || Path::new(argument).exists();
        let files = (self.files.iter()).flat_map(|it| it.split(move |c| c == ',' && !is_one(it)));
        let files = Vec::from_iter(files.map(String::from));
        let mut sources = Vec::from_iter(arguments::chart(
            self.chart.as_deref(),
            repository.map(String::as_str),
        )?);
        sources.extend(arguments::sources(&files, &self.templaters)?);
        let has_sources = !sources.is_empty();
        if has_sources && !spec.steps.is_empty() && self.templaters.is_empty() {
            // The file's steps name paths in one tree.
            sources
                .iter_mut()
                .filter(|it| it.step == 0)
                .for_each(|it| it.path = Some(String::new()));
        }
        if has_sources {
            spec.sources = sources;
        }
        ensure!(
            !spec.sources.is_empty(),
            "no input is given; name a file, a directory, a URL or - with -f"
        );
        if let Some(version) = &self.version {
            arguments::set_version(&mut spec.sources, version, !has_sources)?;
        }
        let cosigners = self.keyless.cosigners(&self.cosign_key)?;
        if !cosigners.is_empty() {
            let mut remote = spec
                .sources
                .iter_mut()
                .filter(|it| it.origin.url().is_some())
                .peekable();
            ensure!(
                remote.peek().is_some(),
                "a signature is required, but no source is in a registry"
            );
            remote.for_each(|it| it.cosign.clone_from(&cosigners));
        }
        if !self.templaters.is_empty() {
            spec.steps = self.templaters.iter().map(|it| Step::named(it)).collect();
        }
        let values = [
            (&self.values, Values::File as fn(String) -> Values),
            (&self.set_json, Values::SetJson),
            (&self.set, Values::Set),
            (&self.set_string, Values::SetString),
            (&self.set_file, Values::SetFile),
        ];
        (spec.values).extend(
            values
                .iter()
                .flat_map(|(given, kind)| given.iter().cloned().map(kind)),
        );
        spec.step_options.extend(self.options.clone());
        spec.options.allow_duplicate_keys = self.allow_duplicate_keys;

        let names = Vec::from_iter(self.templaters.iter().map(String::as_str));
        let others = self.values.iter().chain(&self.secret_inputs);
        let is_piped = |it: &Origin| matches!(it, Origin::Local(Local { path }) if path == "-");
        ensure!(
            others.filter(|it| route(&names, it).1 == "-").count()
                + spec
                    .sources
                    .iter()
                    .filter(|it| is_piped(&it.origin))
                    .count()
                < 2,
            "standard input can be read only once, but `-` is given more often"
        );
        Ok(self.repo.iter().filter_map(mapping).collect())
    }

    pub fn user(&self, spec: &AppSpec) -> Result<User> {
        Ok(User {
            grants: self.grants.clone(),
            secret_inputs: self.secret_inputs.clone(),
            logins: Vec::from_iter(self.login(spec)?),
            allows_plain_http: self.plain_http,
            trusted_root: self.keyless.root()?,
            git_signers: self.git_signers(spec)?,
            ..User::default()
        })
    }

    fn git_signers(&self, spec: &AppSpec) -> Result<Option<String>> {
        let Some(path) = &self.git_signers else {
            return Ok(None);
        };
        ensure!(
            (spec.sources.iter()).any(|it| matches!(it.origin, Origin::Git(_)))
                && !self
                    .repo
                    .iter()
                    .any(|it| Mapping::parse(it, self.chart.is_some()).is_some()),
            "--git-signers checks what comes from a git server, so it needs such a source and no --repo URL=DIR"
        );
        crate::args::text(path).map(Some)
    }

    /// It is for the one server that the sources are on.
    fn login(&self, spec: &AppSpec) -> Result<Option<Login>> {
        let from_environment = || {
            self.username
                .as_ref()
                .and(std::env::var("BELAY_PASSWORD").ok())
        };
        let password = self.password.clone().or_else(from_environment);
        ensure!(
            self.username.is_some() == password.is_some(),
            "--username needs --password or $BELAY_PASSWORD, and --password needs --username"
        );
        // An alias stays as it is.
        let server = |url: &str| Vec::from_iter(url.split('/').take(3)).join("/");
        let mut servers = Vec::from_iter(spec.sources.iter().filter_map(|it| match &it.origin {
            Origin::Image(it) | Origin::Bundle(it) => Some(server(&format!("oci://{}", it.url))),
            other => other.url().map(server),
        }));
        // Without a remote source, --plain-http is for a local chart's dependencies.
        let names_a_server = self.plain_http && !servers.is_empty();
        if self.username.is_none() && self.ca_file.is_none() && !names_a_server {
            return Ok(None);
        }
        servers.dedup();
        let [url] = <[_; 1]>::try_from(servers).ok().context(
            "--username, --ca-file and --plain-http need the remote sources to be on exactly one server",
        )?;
        Ok(Some(Login {
            url,
            username: self.username.clone().unwrap_or_default(),
            password: password.unwrap_or_default(),
            authorities: self.ca_file.clone(),
            plain_http: self.plain_http,
            ..Login::default()
        }))
    }
}
