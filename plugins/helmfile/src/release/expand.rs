//! What a release comes to once it has inherited its templates and has been rendered again.

use belay_gotemplate::codec::yaml_write::{self, Dialect};
use belay_gotemplate::value::{Map, MapType, Object, Value};
use belay_sdk::Failure;

use crate::Result;
use crate::files::Files;
use crate::node::{Data, Node, Text};
use crate::state::State;
use crate::state::fields::{Lists, RELEASE};

const MOST_ROUNDS: usize = 6;
/// Of the templates that one release inherits, each time counted.
const MOST_TEMPLATES: usize = 100;
const EXCEPTABLE: &str = "labels, values, valuesTemplate, set, setString, setTemplate, secrets";
/// What templates see of a release, and so what must settle.
const SEEN: [&str; 5] = ["name", "chart", "namespace", "version", "labels"];

/// With its templates' fields and its state's defaults.
pub fn inherited(written: &Node, state: &State) -> Result<Node> {
    let (own, fields) = (written.get("inherit").one_or_more(), &state.fields);
    let mut entries = Vec::new();
    for name in fields.get("defaultInherit").one_or_more() {
        if !own
            .iter()
            .chain(&entries)
            .any(|it| it.get("template").text() == name.text().trim())
        {
            let mut entry = name.with(Data::Null);
            entry.set("template", name.with_text(name.text().trim()));
            entries.push(entry);
        }
    }
    entries.extend_from_slice(own);
    let mut release = over_templates(
        written,
        &entries,
        fields.get("templates"),
        &mut Vec::new(),
        &mut 0,
    )?;
    let defaults = [
        ("kubeContext", fields.get("helmDefaults")),
        ("kubeVersion", fields),
        ("apiVersions", fields),
    ];
    for (key, holder) in defaults {
        if release.get(key).text().is_empty() && release.get(key).items().is_empty() {
            release.set(key, holder.get(key).clone());
        }
    }
    let mut labels = release.take("labels");
    (fields.get("commonLabels").entries()).for_each(|(key, value)| labels.set(key, value.clone()));
    release.set("labels", labels);
    Ok(release)
}

fn over_templates(
    own: &Node,
    entries: &[Node],
    templates: &Node,
    way: &mut Vec<String>,
    count: &mut usize,
) -> Result<Node> {
    let mut merged = Node::default();
    for entry in entries
        .iter()
        .filter(|it| !it.get("template").text().is_empty())
    {
        let name = entry.get("template").text();
        let template = templates.entries().find(|it| it.0 == name);
        let template = template
            .ok_or_else(|| entry.error(format!("`templates` has no `{name}`")))?
            .1;
        if way.iter().any(|it| it == name) {
            return Err(entry.error(format!(
                "templates inherit in a cycle: {}, {name}",
                way.join(", ")
            )));
        }
        *count += 1;
        if *count > MOST_TEMPLATES {
            return Err(entry.error(format!(
                "a release may inherit at most {MOST_TEMPLATES} templates"
            )));
        }
        way.push(name.into());
        let mut template = over_templates(
            template,
            template.get("inherit").one_or_more(),
            templates,
            way,
            count,
        )?;
        way.pop();
        for key in entry.get("except").items() {
            if !EXCEPTABLE.split(", ").any(|it| it == key.text()) {
                return Err(key.error(format!("`except` takes only these: {EXCEPTABLE}")));
            }
            template.take(key.text());
        }
        RELEASE.merge(&mut merged, template, Lists::Append);
    }
    RELEASE.merge(&mut merged, own.clone(), Lists::Append);
    merged.take("inherit");
    Ok(own.with(merged.data))
}

/// What a release's templates see.
pub fn data(release: &Node, state: &State, values: &Map, environment_values: &Map) -> Value {
    let text = |holder: &Node, key| Value::text(holder.get(key).text());
    let labels = Map::of(
        release
            .get("labels")
            .entries()
            .map(|(key, it)| (key, Value::text(it.text()))),
    );
    let own = [
        ("Name", text(release, "name")),
        ("Namespace", text(release, "namespace")),
        ("Labels", labels.typed(MapType::Strings).into()),
        ("Chart", text(release, "chart")),
        ("ChartVersion", text(release, "version")),
        ("KubeContext", text(release, "kubeContext")),
    ];
    let fields = [
        (
            "Environment",
            state.environment.object(environment_values.clone()),
        ),
        (
            "Release",
            Object::record("state.releaseTemplateDataRelease", own).into(),
        ),
        ("Values", values.clone().into()),
        ("StateValues", values.clone().into()),
        ("KubeContext", text(&state.fields, "kubeContext")),
        ("Namespace", text(&state.fields, "namespace")),
        ("Chart", text(&state.fields, "chart")),
    ];
    Object::record("state.releaseTemplateData", fields).into()
}

pub struct Renderer<'a, 'h> {
    state: &'a State,
    files: &'a mut Files<'h>,
    data: Value,
}

impl<'a, 'h> Renderer<'a, 'h> {
    /// Its templates see `release` as it is now.
    pub fn new(release: &Node, state: &'a State, files: &'a mut Files<'h>) -> Self {
        let data = data(release, state, &state.values, &state.environment.values);
        Self { state, files, data }
    }

    /// Renders each text in `node`.
    pub fn texts(&mut self, node: &Node) -> Result<Node> {
        Ok(match &node.data {
            Data::Scalar(text, _) if text.contains("{{") => node.with_text(
                &self
                    .files
                    .render_field(text, node, &self.state.directory, &self.data)?,
            ),
            Data::List(items) => node.with(Data::List(
                items
                    .iter()
                    .map(|it| self.texts(it))
                    .collect::<Result<_>>()?,
            )),
            Data::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, it)| Ok((key.clone(), self.texts(it)?)));
                node.with(Data::Map(entries.collect::<Result<_>>()?))
            }
            _ => node.clone(),
        })
    }

    /// A map is rendered as one text, so that an action may span its values.
    fn whole(&mut self, node: &Node) -> Result<Node> {
        let text =
            yaml_write::write(&node.value(), Dialect::Pretty).map_err(|it| node.error(it))? + "\n";
        let text = self
            .files
            .render_field(&text, node, &self.state.directory, &self.data)?;
        let lines = vec![node.line];
        Text {
            lines,
            ..Text::plain(&node.file, text)
        }
        .first()
    }

    fn switch(&mut self, release: &mut Node, key: &str) -> Result<()> {
        let name = format!("{key}Template");
        let rendered = self.texts(&release.take(&name))?;
        match rendered.truth() {
            _ if rendered.is_null() => {}
            None if !rendered.text().trim().is_empty() => {
                return Err(rendered.error(format!("`{name}` must give true or false")));
            }
            truth => release.set(
                key,
                rendered.with_text(&truth.unwrap_or_default().to_string()),
            ),
        }
        Ok(())
    }
}

/// Renders what says which release this is, and whether it is wanted.
pub fn identify(release: &Node, state: &State, files: &mut Files) -> Result<Node> {
    let mut current = release.clone();
    for _ in 0..MOST_ROUNDS {
        let (mut renderer, mut is_settled) = (Renderer::new(&current, state, files), true);
        for key in SEEN {
            let mut field = renderer.texts(release.get(key))?;
            if field.is_scalar() {
                field = field.with_text(field.text().trim());
            }
            is_settled &= field
                .value()
                .deep_equal(&current.get(key).value())
                .map_err(Failure::new)?;
            current.set(key, field);
        }
        if is_settled {
            for key in ["installed", "condition", "wait", "verify"] {
                renderer.switch(&mut current, key)?;
            }
            current.set("needs", renderer.texts(release.get("needs"))?);
            return Ok(current);
        }
    }
    Err(release.error(format!(
        "the release's templates still change after {MOST_ROUNDS} rounds"
    )))
}

/// Renders what only its values need.
pub fn complete(release: &mut Node, state: &State, files: &mut Files) -> Result<()> {
    let mut renderer = Renderer::new(release, state, files);
    let (mut values, mut secrets) = (Vec::new(), Vec::new());
    for entry in release.get("valuesTemplate").items() {
        values.push(if entry.is_map() {
            renderer.whole(entry)?
        } else {
            renderer.texts(entry)?
        });
    }
    for (key, list) in [("values", &mut values), ("secrets", &mut secrets)] {
        for entry in release.get(key).items() {
            list.push(if entry.is_scalar() {
                renderer.texts(entry)?
            } else {
                entry.clone()
            });
        }
    }
    let set = [
        renderer.texts(release.get("setTemplate"))?.items(),
        release.get("set").items(),
    ]
    .concat();
    for (key, list) in [("values", values), ("secrets", secrets), ("set", set)] {
        release.set(key, release.with(Data::List(list)));
    }
    Ok(())
}
