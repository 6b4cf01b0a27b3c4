//! What the command line says, in place of Helmfile's flags.

use belay_gotemplate::value::Map;
use belay_sdk::Failure;
use belay_sdk::read::{ReadRequest, Setting};

use crate::files::Files;
use crate::{Result, values};

pub const DEFAULT_ENVIRONMENT: &str = "default";

#[derive(Default)]
pub struct Options {
    pub environment: String,
    pub namespace: String,
    pub context: String,
    /// `--state-values-set`.
    pub set: Map,
    pub skips_hooks: bool,
    /// Whether states follow each other. By default those of `helmfiles` do, and a directory's do not.
    pub is_sequential: Option<bool>,
    /// Every state is a template, whatever its name.
    pub renders_yaml: bool,
}

impl Options {
    pub fn of(request: &ReadRequest, files: &mut Files) -> Result<Self> {
        let flags = [
            ("HELMFILE_ENVIRONMENT", "-e", &request.environment),
            ("HELMFILE_NAMESPACE", "-n", &request.namespace),
            ("HELMFILE_KUBE_CONTEXT", "--context", &request.context),
        ];
        for (name, flag, given) in flags {
            // Belay records where a stack goes by its flags, so a variable cannot stand for one.
            if given.is_none() && files.variable(name).map_or(true, |it| !it.is_empty()) {
                return Err(Failure::new(format!(
                    "{name} is set, and Belay does not follow it; pass {flag}, or unset it"
                )));
            }
        }
        let environment = request.environment.as_deref();
        let mut options = Self {
            environment: environment.unwrap_or(DEFAULT_ENVIRONMENT).into(),
            namespace: request.namespace.clone().unwrap_or_default(),
            context: request.context.clone().unwrap_or_default(),
            renders_yaml: files.variable("HELMFILE_RENDER_YAML")? == "true",
            ..Self::default()
        };
        for option in &request.options {
            match option.key.as_str() {
                key @ ("set" | "set-string") => {
                    values::set(&options.set, &option.value, key == "set").map_err(|problem| {
                        Failure::new(format!("cannot read `helmfile.{key}`: {problem}"))
                    })?
                }
                "skip-hooks" => options.skips_hooks = switch(option)?,
                "sequential" => options.is_sequential = Some(switch(option)?),
                other => {
                    return Err(Failure::new(format!(
                        "unknown option `{other}`: helmfile has set, set-string, skip-hooks and sequential"
                    )));
                }
            }
        }
        Ok(options)
    }
}

fn switch(option: &Setting) -> Result<bool> {
    let problem = |_| Failure::new(format!("`helmfile.{}` takes true or false", option.key));
    option.value.parse().map_err(problem)
}
