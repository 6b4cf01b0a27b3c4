//! `belay plugin`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

#[derive(Subcommand)]
pub enum Plugin {
    /// List the plugins, in order of precedence
    #[command(visible_alias = "ls")]
    List,
    /// Show what one plugin is and does, and where it came from
    Inspect {
        /// The plugin's name
        name: String,
    },
    /// Make the directory NAME, with a working plugin and its fixtures
    New {
        /// The plugin's name
        name: String,
        /// The kind of plugin
        #[arg(long)]
        kind: PluginKind,
        /// The language to write it in
        #[arg(long, default_value = "rust")]
        lang: PluginLanguage,
    },
    /// Build the plugin in this directory into NAME.wasm
    Build {
        /// Where to put it
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
    },
    /// Build the plugin in this directory, and run it on the cases in fixtures/
    Test,
    /// Publish a plugin to an OCI registry, and print its reference by digest
    #[command(override_usage = "belay plugin push [OPTIONS] [FILE] <REFERENCE>")]
    Push(PluginPush),
    /// Install a plugin for this user, or into the first --plugin-dir
    Install(PluginInstall),
    /// Remove a plugin of this user, or from the first --plugin-dir
    #[command(visible_aliases = ["rm", "uninstall"])]
    Remove {
        /// The plugin's name
        name: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PluginKind {
    /// Says whether an object is up
    WaitRule,
    /// Turns files and values into manifests
    Templater,
    /// Says which apps a stack has
    Reader,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PluginLanguage {
    Rust,
    Python,
}

#[derive(Args)]
pub struct PluginPush {
    // clap can leave out a first argument, but then allows no flag between the two.
    /// The plugin's file; leave it out to build the plugin in this directory
    #[arg(value_name = "FILE")]
    first: String,
    /// REGISTRY/REPOSITORY:TAG
    #[arg(value_name = "REFERENCE")]
    second: Option<String>,
    #[command(flatten)]
    pub registry: PluginRegistry,
}

impl PluginPush {
    pub fn file_and_reference(&self) -> (Option<&str>, &str) {
        match &self.second {
            Some(reference) => (Some(&self.first), reference),
            None => (None, &self.first),
        }
    }
}

#[derive(Args)]
pub struct PluginInstall {
    /// REGISTRY/REPOSITORY with :TAG or @DIGEST, or a .wasm file
    pub source: String,
    /// Install only what this public key signed with cosign
    #[arg(long, value_name = "FILE", conflicts_with = "cosign_issuer")]
    pub key: Option<PathBuf>,
    #[command(flatten)]
    pub keyless: super::Keyless,
    /// What to call it [default: the last part of the repository, or the file's name]
    #[arg(long)]
    pub name: Option<String>,
    /// Take the place of another plugin of that name, installed or bundled
    #[arg(long)]
    pub replace: bool,
    #[command(flatten)]
    pub registry: PluginRegistry,
}

#[derive(Args)]
pub struct PluginRegistry {
    /// Reach the registry without TLS; one on loopback does not need this
    #[arg(long)]
    pub plain_http: bool,
    /// Certificate authorities to trust besides the system's
    #[arg(long, value_name = "FILE", conflicts_with = "plain_http")]
    pub ca_file: Option<PathBuf>,
}
