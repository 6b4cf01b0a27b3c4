//! What the user names with `-f`: Applications, or a chart or a kustomization that renders some.

use belay_go::path;
use belay_sdk::read::ReadRequest;
use belay_sdk::template::{EntryKind, Host};
use serde_json::{Value, json};

use super::{Declared, helm, sources};
use crate::Result;
use crate::application::Helm;
use crate::data::{or, unlisted};
use crate::files::{self, KUSTOMIZATIONS, join};
use crate::render::{Finish, Part, Task};
use crate::set::normalize;

/// Of the app that renders the entry. An Application's has a slash.
pub const ID: &str = "the entry";
const CHART: &str = "Chart.yaml";

pub struct Entry {
    pub objects: Vec<Declared>,
    /// The member that renders it, if it must be rendered.
    pub app: Option<Value>,
}

pub fn read(request: &ReadRequest, host: &mut dyn Host) -> Result<Entry> {
    let (root, entry) = (&request.root, join("", &request.entry));
    let markers = [&KUSTOMIZATIONS[..], &[CHART]].concat();
    let (directory, marker) = match request.kind {
        EntryKind::File => {
            let marker = markers.into_iter().find(|it| *it == path::base(&entry));
            (join(&entry, ".."), marker)
        }
        EntryKind::Directory => {
            let marker = files::first_of(host, &join(root, &entry), &markers)?;
            (entry.clone(), marker)
        }
    };
    if marker != Some(CHART) && !request.values.is_empty() {
        return Err(format!(
            "--values is for a chart, and `{}` is none",
            request.entry
        ));
    }
    let Some(marker) = marker else {
        let objects = objects(host, root, &entry)?;
        return Ok(Entry { objects, app: None });
    };
    let name = normalize(path::base(or(&directory, "root")));
    let mut step = sources::kustomize_step(&[]);
    if marker == CHART {
        let values = request.values.iter();
        let values = values.map(|it| json!({"text": {"name": it.name, "text": it.text}}));
        step = helm::step(&Helm::default(), &[], values.collect());
    }
    let finish = Task::Finish(Box::new(Finish {
        parts: vec![Part::Previous { skips_tests: false }],
        ..Finish::default()
    }));
    let app = json!({
        "id": ID,
        "declared": {"file": join(&directory, marker)},
        "spec": {
            "name": or(&name, "root"),
            "target": {"namespace": request.namespace.as_deref().unwrap_or("default")},
            "sources": [{"local": {"path": or(&directory, ".")}}],
            "steps": [step, finish.step(&[])],
        },
    });
    Ok(Entry {
        objects: Vec::new(),
        app: Some(app),
    })
}

/// Those in a file, or below a directory. That may hold anything else too, such as charts.
pub fn objects(host: &mut dyn Host, root: &str, entry: &str) -> Result<Vec<Declared>> {
    let entry = files::within("", entry)?;
    let is_file = files::kind_of(host, &join(root, &entry))?;
    let is_file = is_file.ok_or(format!("`{entry}` is not in the repository"))? == EntryKind::File;
    let mut names = vec![entry.clone()];
    if !is_file {
        let is_visible = |it: &str| !path::base(it).starts_with('.');
        let found = files::walk(host, root, &entry, &is_visible)?;
        let charts = found.iter().filter(|it| path::base(&it.0) == CHART);
        let charts = Vec::from_iter(charts.map(|it| join(&it.0, "..") + "/"));
        let is_manifest = |name: &String| {
            let lower = name.to_lowercase();
            [".yaml", ".yml", ".json"]
                .iter()
                .any(|it| lower.ends_with(it))
                && is_visible(name)
                && !charts.iter().any(|it| name.starts_with(it))
        };
        let found = found.into_iter().filter(|it| it.1 == EntryKind::File);
        names = found.map(|it| it.0).filter(is_manifest).collect();
    }
    let mut objects = Vec::new();
    for file in names {
        let text = files::text(host, root, &file)?;
        if !is_file && !super::may_matter(&text) {
            continue;
        }
        for root in files::documents(&file, &text)? {
            for (index, object) in unlisted(root.value).into_iter().enumerate() {
                let line = root.item_lines.get(index).unwrap_or(&root.line);
                let (file, line) = (file.clone(), (*line).try_into().ok());
                objects.push(Declared { object, file, line });
            }
        }
    }
    Ok(objects)
}
