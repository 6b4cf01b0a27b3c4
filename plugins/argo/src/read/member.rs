//! Makes a member of the stack from one Application.

use belay_sdk::log;
use serde_json::{Value, json};

use super::sources::{self, Builder, Placed};
use super::{Declared, Reading};
use crate::application::{Destination, LOCAL_NAME, LOCAL_SERVER, Spec, SyncOptions};
use crate::data::{name, namespace, or, overlay, strings, text, typed};
use crate::files::fits;
use crate::project::{Bounds, Project};
use crate::render::{Finish, Part, Task};
use crate::{Result, jq};

const DEFAULT_PROJECT: &str = "default";

pub struct Application<'a> {
    pub declared: &'a Declared,
    pub id: &'a str,
    /// Its own, which it may have from its parent. Empty if nothing says.
    pub namespace: &'a str,
    /// The cluster that its Argo CD runs in, as a member's `cluster`.
    pub hub: &'a Value,
}

/// Where an Application goes.
struct Whereabouts {
    /// With both name and server, where those are known.
    destination: Destination,
    cluster: Value,
    /// The project that the cluster's Secret gives it to.
    project: String,
}

/// What an app's projects make of it.
#[derive(Default)]
struct Permit {
    bounds: Vec<Bounds>,
    account: Option<String>,
    lacks: Vec<String>,
}

/// One that renders nothing, for what is only named in the stack.
pub fn placeholder(declared: &Declared, id: &str, namespace: &str) -> Value {
    json!({
        "id": id,
        "declared": {"file": declared.file, "line": declared.line},
        "labels": strings(&declared.object["metadata"]["labels"]),
        "spec": {
            "name": name(&declared.object),
            "target": {"namespace": or(namespace, "default")},
            "sources": [{"inline": {"paths": {"nothing.yaml": ""}}, "path": ""}],
        },
    })
}

impl Application<'_> {
    pub fn member(&self, reading: &mut Reading) -> Value {
        let object = &self.declared.object;
        let mut member = placeholder(
            self.declared,
            self.id,
            text(object, "/spec/destination/namespace"),
        );
        if let Err(problem) = self.fill(&mut member, reading) {
            member["error"] = self.declared.blame(&problem).into();
        }
        member
    }

    fn fill(&self, member: &mut Value, reading: &mut Reading) -> Result<()> {
        let (object, app) = (&self.declared.object, name(&self.declared.object));
        check_head(object)?;
        let mut spec: Spec = typed(&object["spec"], "spec")?;
        spec.project = or(&spec.project, DEFAULT_PROJECT).into();
        let at = self.whereabouts(&spec.destination, reading)?;
        let automated = spec.sync_policy.automated.clone();
        let is_automated = automated
            .as_ref()
            .is_some_and(|it| it.enabled != Some(false));
        let automated = automated.unwrap_or_default();
        let is_local = at.cluster == json!({});
        let known_as = format!("application.{}.{app}", self.namespace);
        overlay(
            member,
            &json!({
                "cluster": at.cluster,
                "labels": {"project": member["labels"].get("project").unwrap_or(&json!(spec.project))},
                "presence": if is_automated { "deployed" } else { "onRequest" },
                "earlierName": if is_local { known_as } else { format!("remote-{known_as}") },
            }),
        );

        let sources = &sources::place(&spec)?;
        // A refusal would take the project out of the next round, and the refusal with it.
        let renders_projects = reading.catalog.has_projects_from(self.id);
        let mut permit = match self.permit(&spec, sources, &at, reading) {
            Err(problem) if renders_projects => Permit {
                lacks: vec![format!("permission: {problem}")],
                ..Permit::default()
            },
            other => other?,
        };
        let (namespace, recipe) = (self.namespace, Default::default());
        let builder = Builder {
            reading,
            app,
            namespace,
            spec: &spec,
            sources,
            recipe,
        };
        let mut recipe = builder.build()?;

        let options = SyncOptions(spec.sync_policy.sync_options);
        for option in options.unknown() {
            let problem = format!("`{option}` is no sync option, and Argo CD ignores it too");
            log::warn(&self.declared.blame(&problem));
        }
        let mut ignored = spec.ignore_differences;
        ignored.extend(reading.ignored_everywhere(self.namespace)?);
        let expressions = ignored.iter().flat_map(|it| &it.jq_path_expressions);
        let unsupported = expressions.filter(|it| jq::Path::parse(it).is_none());
        (recipe.lacks)
            .extend(unsupported.map(|it| format!("support for the jq expression `{it}`")));
        recipe.lacks.append(&mut permit.lacks);

        let creates_namespace = options.is_on("CreateNamespace");
        let settings = json!({
            "createNamespace": creates_namespace.then_some(true),
            "allowEmpty": automated.allow_empty.then_some(true),
            "prune": (!automated.prune || options.forbids("Prune")).then_some(false),
        });
        let has_previous = recipe
            .parts
            .iter()
            .any(|it| matches!(it, Part::Previous { .. }));
        let finish = Task::Finish(Box::new(Finish {
            parts: recipe.parts,
            bounds: permit.bounds,
            bounds_only_deploys: renders_projects,
            namespace_metadata: (spec.sync_policy.managed_namespace_metadata)
                .filter(|_| creates_namespace),
            options,
            ignored,
        }));
        (recipe.steps).push(finish.step(if has_previous { &["-", ""] } else { &[""] }));
        let lacks = recipe
            .lacks
            .iter()
            .map(|it| format!("{it} ({})", self.declared.place()));
        overlay(
            member,
            &json!({
                "spec": {"sources": recipe.sources, "steps": recipe.steps, "options": settings},
                "logins": recipe.logins,
                "references": recipe.references,
                "serviceAccount": permit.account,
                "incomplete": Vec::from_iter(lacks),
            }),
        );
        Ok(())
    }

    fn whereabouts(&self, given: &Destination, reading: &mut Reading) -> Result<Whereabouts> {
        if given.name.is_empty() == given.server.is_empty() {
            return Err("its `destination` needs either `server` or `name`".into());
        }
        let mut destination = given.clone();
        destination.server = given.server.trim_end_matches('/').into();
        let clusters = reading.clusters(self.namespace).0;
        let secret = clusters.iter().find(|it| match given.name.as_str() {
            "" => it.get("server").trim_end_matches('/') == destination.server,
            name => it.get("name") == name,
        });
        let is_local = |server: &str| {
            let rest = server.strip_prefix(LOCAL_SERVER);
            matches!(
                rest,
                Some("" | ":443" | ".cluster.local" | ".cluster.local:443")
            )
        };
        if let Some(secret) = secret {
            destination.name = secret.get("name").into();
            destination.server = secret.get("server").trim_end_matches('/').into();
        } else if given.name == LOCAL_NAME || destination.server == LOCAL_SERVER {
            (destination.name, destination.server) = (LOCAL_NAME.into(), LOCAL_SERVER.into());
        }
        let cluster = match given.name.as_str() {
            _ if is_local(&destination.server) => self.hub.clone(),
            "" => json!({"server": destination.server}),
            name => json!({"context": name}),
        };
        let project = secret.map_or("", |it| it.get("project")).into();
        Ok(Whereabouts {
            destination,
            cluster,
            project,
        })
    }

    fn permit(
        &self,
        spec: &Spec,
        sources: &[Placed],
        at: &Whereabouts,
        reading: &mut Reading,
    ) -> Result<Permit> {
        let (wanted, mut permit) = (spec.project.as_str(), Permit::default());
        let projects = reading
            .projects(wanted, self.namespace)
            .unwrap_or_else(|problem| {
                permit
                    .lacks
                    .push(format!("AppProject `{wanted}`: {problem}"));
                Vec::new()
            });
        if projects.is_empty() && permit.lacks.is_empty() {
            // That one starts open.
            if wanted != DEFAULT_PROJECT {
                permit.lacks.push(format!("AppProject `{wanted}`"));
            } else if at.cluster != json!({}) && !reading.is_alone() {
                log::warn(
                    "AppProject `default` is not found, so it allows everything in other clusters; \
                     make Argo CD's cluster the current context, or declare the project",
                );
            }
        }
        let refusal = |problem: &str| format!("AppProject `{wanted}` {problem}");
        for object in &projects {
            let mut project: Project = typed(&object["spec"], "spec")
                .map_err(|problem| format!("AppProject `{wanted}`: {problem}"))?;
            // A repository or a cluster whose Secret names the project is allowed by that.
            for Placed { source, .. } in sources {
                let secret = reading.repository(&source.url, wanted, self.namespace);
                if secret.is_some_and(|it| it.get("project") == wanted) {
                    project.source_repos.push(source.url.clone());
                }
                if !project.allows_source(&source.url) {
                    return Err(refusal(&format!(
                        "does not allow the source {}",
                        source.url
                    )));
                }
            }
            if at.project == wanted {
                let namespace = "*".into();
                (project.destinations).push(Destination {
                    namespace,
                    ..at.destination.clone()
                });
            } else if project.permit_only_project_scoped_clusters {
                return Err(refusal("allows only its own clusters"));
            }
            if !project.allows_destination(&at.destination) {
                let Destination {
                    name,
                    server,
                    namespace,
                } = &at.destination;
                return Err(refusal(&format!(
                    "does not allow the destination {}, namespace `{namespace}`",
                    or(server, name)
                )));
            }
            let (own, home) = (namespace(&self.declared.object), namespace(object));
            let is_allowed = project.source_namespaces.iter().any(|it| fits(it, own));
            if !(own.is_empty() || home.is_empty() || own == home || is_allowed) {
                return Err(refusal(&format!(
                    "does not allow Applications in namespace `{own}`"
                )));
            }
            let account = project.account(&at.destination, or(self.namespace, home));
            match (account.map_err(|it| refusal(&it))?, &permit.account) {
                (Some(one), Some(other)) if one != *other => {
                    return Err(refusal("is declared twice, with different accounts"));
                }
                (account, _) => permit.account = account.or(permit.account),
            }
            let unkept = project.unkept(name(&self.declared.object), &at.destination);
            (permit.lacks)
                .extend(unkept.map(|it| format!("support for `{it}` of AppProject `{wanted}`")));
            permit.bounds.push(project.bounds(wanted, &at.destination));
        }
        Ok(permit)
    }
}

pub fn check_head(object: &Value) -> Result<()> {
    let known = [
        "apiVersion",
        "kind",
        "metadata",
        "spec",
        "status",
        "operation",
    ];
    let mut fields = object.as_object().into_iter().flatten();
    match (
        fields.find(|it| !known.contains(&it.0.as_str())),
        text(object, "/apiVersion"),
    ) {
        (Some((field, _)), _) => Err(format!("the field `{field}` is not supported")),
        _ if name(object).is_empty() => Err("it has no name".into()),
        (None, "argoproj.io/v1alpha1") => Ok(()),
        (None, other) => Err(format!("the version `{other}` is not supported")),
    }
}
