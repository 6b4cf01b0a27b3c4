//! Makes the Applications of an ApplicationSet.

mod generators;
mod git;
mod template;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub use template::normalize;

use crate::application::fields;
use crate::data::{merge_patch, name, strings, text, typed};
use crate::read::Reading;
use crate::selector::Expression;
use crate::{Result, files};
use generators::{Generating, Stop};
use template::Style;

fields! {
    struct Spec {
        generators: Vec<IgnoredAny>,
        template: IgnoredAny,
        template_patch: Option<String>,
        go_template: bool,
        go_template_options: Vec<String>,
        strategy: Strategy,
        // These are about changing Applications that exist.
        _sync_policy: IgnoredAny,
        _preserved_fields: IgnoredAny,
        _ignore_application_differences: IgnoredAny,
        _apply_nested_selectors: bool,
    }

    struct Strategy {
        #[serde(rename = "type")]
        kind: String,
        rolling_sync: RollingSync,
        _deletion_order: String,
    }

    struct RollingSync {
        steps: Vec<Step>,
    }

    struct Step {
        match_expressions: Vec<Expression>,
        max_update: Value,
    }
}

/// When an Application is synced.
#[derive(Clone, Copy)]
pub enum Rollout {
    /// As its own policy says.
    Free,
    ByHand,
    Step {
        step: usize,
        at_once: usize,
    },
}

#[derive(Default)]
pub struct Generated {
    pub applications: Vec<(Value, Rollout)>,
    pub lacks: Vec<String>,
    /// Of the first generator that failed. The others' Applications are there.
    pub error: Option<String>,
}

impl Generated {
    pub fn failed(problem: String) -> Self {
        Self {
            error: Some(problem),
            ..Self::default()
        }
    }
}

/// `namespace` is the set's own.
pub fn generate(set: &Value, namespace: &str, reading: &mut Reading) -> Result<Generated> {
    let spec: Spec = typed(&set["spec"], "spec")?;
    let template = &set["spec"]["template"];
    if spec.generators.is_empty() || !template.is_object() {
        return Err("it needs `generators` and a `template`".into());
    }
    let mut generating = Generating {
        reading,
        style: Style::new(spec.go_template, &spec.go_template_options)?,
        namespace,
        project: text(template, "/spec/project"),
        lacks: Vec::new(),
    };
    let (mut applications, mut error) = (Vec::<Value>::new(), None);
    for (index, generator) in crate::data::items(&set["spec"]["generators"])
        .iter()
        .enumerate()
    {
        let field = format!("spec.generators[{index}]");
        let made = generating.parameters(generator, &field, 0).and_then(|all| {
            let template = with_own_template(template, generator);
            let made = all
                .iter()
                .map(|it| application(&spec, &template, it, &mut generating));
            Ok(made.collect::<Result<Vec<_>>>()?)
        });
        match made {
            Ok(made) => applications.extend(made),
            Err(Stop::Lack(lack)) => generating.lacks.push(lack),
            Err(Stop::Error(problem)) => drop(error.get_or_insert(problem)),
        }
    }
    let mut names = std::collections::HashSet::new();
    if let Some(twice) = applications.iter().find(|it| !names.insert(name(it))) {
        return Err(format!("it makes the Application `{}` twice", name(twice)));
    }
    for application in applications
        .iter_mut()
        .filter(|it| it["metadata"].is_object())
    {
        application["metadata"]["namespace"] = crate::data::namespace(set).into();
    }
    let rollouts = rollouts(&spec.strategy, &applications)?;
    generating.lacks.dedup();
    Ok(Generated {
        applications: applications.into_iter().zip(rollouts).collect(),
        lacks: generating.lacks,
        error,
    })
}

/// What a generator's own template sets wins. Its empty fields are only there for the CRD's sake.
fn with_own_template(template: &Value, generator: &Value) -> Value {
    fn lay(below: &mut Value, above: &Value) {
        match above {
            Value::Object(map) if below.is_object() => {
                for (key, value) in map {
                    lay(&mut below[key], value);
                }
            }
            Value::Null | Value::Bool(false) => {}
            Value::String(text) if text.is_empty() => {}
            Value::Array(items) if items.is_empty() => {}
            other => below.clone_from(other),
        }
    }
    let mut merged = template.clone();
    for body in generator.as_object().into_iter().flatten() {
        lay(&mut merged, &body.1["template"]);
    }
    merged
}

fn application(
    spec: &Spec,
    template: &Value,
    parameters: &Value,
    with: &mut Generating,
) -> Result<Value> {
    let mut filler = with.style.filler(with.reading.host, parameters)?;
    let mut application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"});
    merge_entries(&mut application, filler.value(template)?);
    if let Some(patch) = &spec.template_patch {
        let project = json!({"spec": {"project": text(&application, "/spec/project")}});
        for patch in files::documents("templatePatch", &filler.text(patch)?)? {
            merge_patch(&mut application, &patch.value);
        }
        // A patch cannot move an Application to another project.
        merge_patch(&mut application, &project);
    }
    Ok(application)
}

fn merge_entries(into: &mut Value, from: Value) {
    if let (Value::Object(into), Value::Object(from)) = (into, from) {
        into.extend(from);
    }
}

fn rollouts(strategy: &Strategy, applications: &[Value]) -> Result<Vec<Rollout>> {
    let steps = &strategy.rolling_sync.steps;
    match strategy.kind.as_str() {
        "RollingSync" if !steps.is_empty() => {}
        "" | "AllAtOnce" | "RollingSync" => return Ok(vec![Rollout::Free; applications.len()]),
        other => return Err(format!("the strategy `{other}` is not supported")),
    }
    let places = Vec::from_iter(applications.iter().map(|application| {
        let labels = strings(&application["metadata"]["labels"]);
        (steps.iter()).position(|step| step.match_expressions.iter().all(|it| it.matches(&labels)))
    }));
    let mut rollouts = Vec::new();
    for (step, Step { max_update, .. }) in steps.iter().enumerate() {
        let count = places.iter().filter(|it| **it == Some(step)).count();
        let given = max_update
            .as_str()
            .map_or(max_update.to_string(), Into::into);
        let share = |percent: usize| (count.saturating_mul(percent) / 100).max(percent.min(1));
        let at_once = match given.strip_suffix('%') {
            _ if max_update.is_null() => Ok(count),
            Some(percent) => percent.parse().map(share),
            None => given.parse(),
        };
        rollouts.push(match at_once {
            Ok(0) => Rollout::ByHand,
            Ok(at_once) => Rollout::Step { step, at_once },
            Err(_) => {
                return Err(format!(
                    "`maxUpdate` is `{given}`, and no number or percentage"
                ));
            }
        });
    }
    Ok(places
        .iter()
        .map(|it| it.map_or(Rollout::ByHand, |it| rollouts[it]))
        .collect())
}
