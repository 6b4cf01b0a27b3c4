//! Runs the Starlark in a `Config` document through a bundled plugin, as a wait rule and as a templater.

use std::sync::{Arc, OnceLock};

use belay_directives::{STARLARK_PLUGIN as PLUGIN, Starlark};
use belay_manifest::Reader;
use belay_readiness::{RuleError, Subject, Verdict};
use belay_sandbox::{
    Budget, DirEntry, EntryKind, HostError, Output, Plugin, RenderRequest, TemplaterHost, TextFile,
    ValueLayer,
};
use serde_json::{Value, json};
use tokio::task::block_in_place;

use crate::Plugins;
use crate::rule::{consult_aloud, explain};

/// Loads the plugin only once a rule needs it.
struct Interpreter {
    plugins: Plugins,
    loaded: OnceLock<Result<Plugin, String>>,
}

impl Plugins {
    pub fn starlark(&self) -> Arc<dyn Starlark> {
        Arc::new(Interpreter {
            plugins: self.clone(),
            loaded: OnceLock::new(),
        })
    }
}

impl Interpreter {
    fn plugin(&self) -> Result<Plugin, String> {
        let load = || self.plugins.sandbox.load(self.plugins.get(PLUGIN)?.0);
        let loaded = self
            .loaded
            .get_or_init(|| block_in_place(load).map_err(|error| explain(&error)));
        loaded.clone()
    }

    /// The rule's matchers have chosen the objects already.
    fn wait_rule(&self, script: &str) -> Result<Plugin, String> {
        let config = json!({"kinds": ["*/*"], "resource.star": script});
        Ok(self.plugin()?.with_config(&config))
    }
}

impl Starlark for Interpreter {
    fn verify(&self, script: &str) -> Result<(), String> {
        let rule = self.wait_rule(script)?;
        let described = block_in_place(|| rule.describe());
        described.map(drop).map_err(|error| explain(&error))
    }

    fn judge(&self, script: &str, subject: &Subject) -> Result<Option<Verdict>, RuleError> {
        let rule = self.wait_rule(script).map_err(|message| RuleError {
            rule: PLUGIN.into(),
            message,
        })?;
        consult_aloud(&rule, subject, &self.plugins.log)
    }

    fn overlay(&self, overlay: &str, object: &Value, values: &Value) -> Result<Vec<Value>, String> {
        let file = |name: &str, text| TextFile {
            name: name.into(),
            text,
        };
        let mut request = RenderRequest::new("", "");
        request.previous = Some(vec![
            file("resource.yml", object.to_string()),
            file("overlay.yml", overlay.into()),
        ]);
        request.values = vec![ValueLayer::File(file("values.yml", values.to_string()))];
        let plugin = self.plugin()?;
        let rendered = block_in_place(|| plugin.render(request, Arc::new(Nothing), &mut vec![]));
        let Output::Manifests(files) = rendered.map_err(|error| explain(&error))?.output else {
            return Err(format!("plugin `{PLUGIN}` gave no manifests"));
        };
        let mut documents = Vec::new();
        for TextFile { name, text } in files {
            let read = Reader::new(false).values(&name, &text);
            documents.extend(read.map_err(|error| error.to_string())?);
        }
        Ok(documents)
    }
}

/// A rule has no files, and nothing to remember.
struct Nothing;

impl TemplaterHost for Nothing {
    fn kind_of(&self, path: &str) -> Result<EntryKind, HostError> {
        Err(HostError::not_found(path))
    }

    fn list(&self, path: &str) -> Result<Vec<DirEntry>, HostError> {
        Err(HostError::not_found(path))
    }

    fn read(&self, path: &str, _: Budget) -> Result<Vec<u8>, HostError> {
        Err(HostError::not_found(path))
    }

    fn recall(&self, _: &str) -> Result<Option<String>, HostError> {
        Ok(None)
    }

    fn store(&self, _: &str, _: &str) -> Result<(), HostError> {
        Err(HostError::not_granted("remembering values"))
    }
}
