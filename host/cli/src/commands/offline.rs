//! The commands that need no cluster: `render`, `deploy-config` and `version`.

use std::fmt::Write;

use anyhow::Result;
use belay_directives::built_in_config;
use belay_manifest::{printable, to_yaml, yaml_pieces};
use belay_pipeline::Target;
use serde_json::json;

use super::described::Described;
use crate::show;
use crate::{Session, args};

pub async fn render(args: args::Render, session: &Session) -> Result<()> {
    let (name, file) = (args.app.as_deref(), args.app_file.as_deref());
    let app = Described::read(name, file, &args.input, true, session)?;
    let renderer = app.renderer(false, session).await?;
    let release = app.spec.target.release_name;
    let namespace = app.spec.target.default_namespace;
    let namespace = namespace.unwrap_or_else(|| "default".into());
    let with_v = |version: String| format!("v{}", version.trim_start_matches('v'));
    let kube_version = args.kube_version.map(with_v);
    let app = (release.as_deref().or(renderer.app_name())).or(args.app.as_deref());
    let target = Target {
        app: app.unwrap_or("app").into(),
        namespace,
        kube_version,
        ..Target::default()
    };
    let (rendering, mut output) = (renderer.render(&target)?, String::new());
    let documents = rendering.documents(|warning| session.events.warn(warning))?;
    for (file, values) in rendering.files.iter().zip(documents) {
        if session.json {
            values
                .iter()
                .try_for_each(|value| writeln!(output, "{value}"))?;
        } else if !values.is_empty() {
            for piece in yaml_pieces(&file.text) {
                let text = piece.replace("\r\n", "\n");
                let text = text.strip_prefix("---\n").unwrap_or(&text);
                let text = text.strip_suffix('\n').unwrap_or(text);
                writeln!(output, "---\n# Source: {}\n{text}", printable(&file.name))?;
            }
        }
    }
    if output.is_empty() {
        session
            .events
            .warn("there are no documents; a deploy would refuse this input".into());
    }
    show::print(&output)
}

pub fn deploy_config(session: &Session) -> Result<()> {
    session.show(built_in_config(), || to_yaml(&built_in_config()))
}

pub fn version(session: &Session) -> Result<()> {
    let version = env!("CARGO_PKG_VERSION");
    session.show_line(json!({"version": version}), &format!("belay {version}"))
}
