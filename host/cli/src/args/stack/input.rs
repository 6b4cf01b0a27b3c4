//! The flags that say which stack is meant.

use std::path::PathBuf;

use belay_pipeline::Grant;
use belay_stack::Selector;
use clap::Args;

#[derive(Args, Clone, Default)]
pub struct StackInput {
    /// A stack file, a helmfile, or a Flux or Argo CD entry point
    #[arg(short, long, value_name = "PATH", default_value = ".")]
    pub file: String,
    /// The reader plugin [default: found from PATH]
    #[arg(long, value_name = "NAME")]
    pub reader: Option<String>,
    /// The environment; `deploy` takes several, and does them in order
    #[arg(
        short,
        long = "environment",
        value_name = "NAME",
        value_delimiter = ','
    )]
    pub environments: Vec<String>,
    /// Only the apps with these labels, such as name=web or tier!=db; repeat it for more apps
    #[arg(short = 'l', long = "selector", value_name = "SELECTOR")]
    pub selectors: Vec<Selector>,
    /// Also the apps that the selected ones depend on
    #[arg(long, visible_alias = "include-transitive-needs")]
    pub include_needs: bool,
    /// A file of values for the reader, or over those of each app of a stack file
    #[arg(long, value_name = "FILE", alias = "state-values-file")]
    pub values: Vec<String>,
    /// Read that git repository from a directory
    #[arg(long, value_name = "URL=DIR")]
    pub repo: Vec<String>,
    /// Dial no source, registry or key service; what the cache lacks makes an app incomplete
    #[arg(long)]
    pub offline: bool,
    /// Do every app that can be done; the exit code is still 1
    #[arg(long)]
    pub keep_going: bool,
    /// Let the reader see that environment variable; * is a wildcard
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub allow_env: Vec<String>,
    /// Render the stack file with this templater first, which then takes --values
    #[arg(short, long = "templater", value_name = "NAME")]
    pub templaters: Vec<String>,
    /// Set one of the reader's own options
    #[arg(long = "option", value_name = "NAME.KEY=VALUE")]
    pub options: Vec<String>,
    /// The Kubernetes version to render for where there is no cluster
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
    /// Allow registries to be reached without TLS
    #[arg(long, hide_short_help = true)]
    pub plain_http: bool,
    /// Further certificate authorities to trust for all sources and key services
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub ca_file: Option<PathBuf>,
    /// Public keys of PGP or SSH, of which one must have signed each git source that is fetched
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub git_signers: Option<PathBuf>,
    /// Sigstore's trusted_root.json, for sources that require a keyless signature
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub trusted_root: Option<PathBuf>,
    /// A file of keys, such as age identities for SOPS
    #[arg(long = "secret-input", value_name = "FILE", hide_short_help = true)]
    pub secret_inputs: Vec<String>,
    /// Replace a plugin's permissions with some of lookup, fetch, read-above, resolve-image, secret-inputs and render, or none
    #[arg(
        long = "grant",
        value_name = "NAME@DIGEST=PERMISSIONS",
        hide_short_help = true
    )]
    pub grants: Vec<Grant>,
}
