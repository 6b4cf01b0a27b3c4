//! A hook that applies manifests becomes an app before or after its release. Any other is refused.

use belay_sdk::template::EntryKind;
use serde_json::{Value as Json, json};

use super::expand::Renderer;
use super::{App, Presence, Release, chart};
use crate::Result;
use crate::getter::Address;
use crate::node::Node;
use crate::options::Options;

const BEFORE: [&str; 3] = ["prepare", "preapply", "presync"];
const AFTER: [&str; 2] = ["postsync", "cleanup"];
const AT_REMOVAL: [&str; 2] = ["preuninstall", "postuninstall"];
/// Of an app's name, with room for what is added to it.
const MOST_NAME_BYTES: usize = 40;

impl Release<'_, '_> {
    pub fn hooks(&mut self, app: &mut App, options: &Options) -> Result<Vec<App>> {
        let (mut apps, own) = (Vec::new(), self.fields.get("hooks").clone());
        for hook in self
            .state
            .fields
            .get("hooks")
            .items()
            .iter()
            .chain(own.items())
        {
            let is_at = |events: &[&str]| {
                hook.get("events")
                    .items()
                    .iter()
                    .any(|it| events.contains(&it.text()))
            };
            let is_deployed = app.presence == Presence::Deployed;
            let (is_before, is_after) =
                (is_deployed && is_at(&BEFORE), is_deployed && is_at(&AFTER));
            if !(is_before || is_after || is_at(&AT_REMOVAL)) {
                continue;
            }
            if hook.get("kubectlApply").is_null() || is_at(&AT_REMOVAL) {
                if options.skips_hooks {
                    continue;
                }
                return Err(refusal(hook));
            }
            let mut applied = self.applied(hook.get("kubectlApply"), app, is_before)?;
            match is_before {
                true => app.needs.insert(applied.id.clone()),
                false => applied.needs.insert(app.id.clone()),
            };
            apps.push(applied);
        }
        for before in apps.iter_mut().filter(|it| it.is_before_its_release) {
            before.is_first = app.is_first;
            before.needs = app
                .needs
                .iter()
                .filter(|it| !it.starts_with("hook "))
                .cloned()
                .collect();
        }
        Ok(apps)
    }

    /// Like kubectl, it goes to the context's namespace.
    fn applied(&mut self, written: &Node, release: &App, is_before: bool) -> Result<App> {
        let written = Renderer::new(&self.fields, self.state, self.files).texts(written)?;
        let (file, kustomization) = (written.get("filename"), written.get("kustomize"));
        if file.is_null() == kustomization.is_null() {
            return Err(written.error("`kubectlApply` takes either `filename` or `kustomize`"));
        }
        let (target, path) = (
            file.or(kustomization),
            self.state.directory.join(file.or(kustomization).text()),
        );
        let (sources, name) = match Address::parse(target.text())? {
            Some(address) if address.is_git || file.is_null() => {
                return Err(target.error("`kubectlApply` takes a local path, or the URL of a file"));
            }
            Some(address) => (vec![json!({"http": {"url": address.url}})], address.url),
            None => {
                let paths = match self.files.kind_of(&path)? {
                    None => return Err(target.error(format!("`{}` does not exist", path.name()))),
                    // kubectl does not look into a directory's directories.
                    Some(EntryKind::Directory) if kustomization.is_null() => [
                        self.files.glob(&path, "*.y*ml")?,
                        self.files.glob(&path, "*.json")?,
                    ]
                    .concat(),
                    Some(_) => vec![path.clone()],
                };
                let sources = paths.iter().map(|it| match it.address() {
                    Some(_) if kustomization.is_null() => Ok(
                        json!({"inline": {"paths": {it.file_name(): self.files.text(it)?.text}}}),
                    ),
                    _ => Ok(chart::source(it)),
                });
                (sources.collect::<Result<Vec<Json>>>()?, path.name())
            }
        };
        let (phase, cluster) = (
            if is_before { "before" } else { "after" },
            &release.member["cluster"],
        );
        let steps =
            Vec::from_iter((!kustomization.is_null()).then(|| json!({"name": "kustomize"})));
        let mut member = json!({
            "spec": {"name": app_name(phase, &name), "sources": sources, "steps": steps},
            "cluster": cluster,
            "labels": release.member["labels"],
            "declared": {"file": &*written.file, "line": written.line},
        });
        member["labels"]["name"] = json!(self.fields.get("name").text());
        let id = format!(
            "hook {} {}",
            cluster["context"].as_str().unwrap_or_default(),
            app_name(phase, &name)
        );
        Ok(App {
            is_first: is_before,
            is_hook: true,
            is_before_its_release: is_before,
            ..App::new(id, Presence::Deployed, member)
        })
    }
}

/// The end of the path, in the letters that a name may have.
fn app_name(phase: &str, path: &str) -> String {
    let path = path.split('?').next().unwrap_or(path).to_ascii_lowercase();
    let words = path
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty());
    let name = Vec::from_iter(words).join("-");
    let end = name[name.len().saturating_sub(MOST_NAME_BYTES)..].trim_start_matches('-');
    format!("{phase}-{end}").trim_end_matches('-').into()
}

fn refusal(hook: &Node) -> belay_sdk::Failure {
    let events = Vec::from_iter(hook.get("events").items().iter().map(Node::text)).join(" and ");
    let program = Some(hook.get("command").text()).filter(|it| !it.is_empty());
    hook.error(format!(
        "the {events} entry of `hooks` runs `{}`, and Belay runs no program; make it a hook of the chart, \
         or run it yourself and pass --option helmfile.skip-hooks=true",
        program.unwrap_or("kubectl")
    ))
}
