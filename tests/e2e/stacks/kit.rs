//! Writes small stacks, and reads what their runs report.

use serde_json::{Value, json};

use crate::support::Test;
use crate::support::manifests::yaml;
use crate::support::process::Call;
use crate::support::run::Run;

/// An app's name, its fields in the stack file, and its objects.
pub type App<'a> = (&'a str, Value, Vec<Value>);

pub fn needs(apps: &[&str]) -> Value {
    json!({"dependsOn": apps})
}

pub fn write(t: &Test, apps: &[App]) {
    write_in(t, ".", json!({}), apps);
}

/// `rest` has the file's other fields. An app without objects is the chart in the directory of its name.
pub fn write_in(t: &Test, directory: &str, rest: Value, apps: &[App]) {
    let mut text = String::new();
    for (key, value) in rest.as_object().unwrap() {
        text += &format!("{key}: {value}\n");
    }
    text += "apps:\n";
    for (name, fields, objects) in apps {
        if !objects.is_empty() {
            t.write(&format!("{directory}/{name}/all.yaml"), yaml(objects));
        }
        let mut fields = fields.clone();
        fields["from"] = json!(name);
        text += &format!("  {name}: {fields}\n");
    }
    t.write(&format!("{directory}/stack.yaml"), text);
}

pub fn chart(t: &Test, name: &str, template: &str) {
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
    t.write(&format!("{name}/Chart.yaml"), metadata);
    t.write(&format!("{name}/templates/all.yaml"), template);
}

/// `belay stack WORDS`.
pub fn stack(t: &Test, words: &str) -> Call {
    t.belay(&["stack"]).args(words.split(' '))
}

/// Of a run with `--json`: `NAME=STATE` for each app.
#[track_caller]
pub fn states(run: &Run) -> String {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let lines = run.json_lines().into_iter();
    let lines = lines.map(|it| format!("{}={}", word(&it["app"]["name"]), word(&it["state"])));
    Vec::from_iter(lines).join(" ")
}

/// The names of the objects that a run has written, in order.
pub fn written(run: &Run) -> Vec<String> {
    let writes = run.object_writes().into_iter();
    writes
        .map(|it| it.rsplit('/').next().unwrap().into())
        .collect()
}
