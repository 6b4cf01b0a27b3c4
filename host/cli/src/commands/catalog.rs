//! `belay catalog`.

use anyhow::Result;
use belay_operator::catalog::{Gathered, Leaf};
use belay_report::Table;
use serde_json::{Value, json};

use crate::Session;
use crate::args::Catalog;

pub async fn run(command: Catalog, session: &Session) -> Result<()> {
    let Catalog::Values {
        app,
        chart_namespace,
    } = command;
    let (cluster, namespace) = (session.cluster().await?, session.namespace().await?);
    let gathered = Gathered::of_app(cluster, namespace, &app, &chart_namespace).await?;
    let leaves = gathered.masked();
    let layers = Vec::from_iter(gathered.layers());
    session.show(json!({"layers": layers, "values": leaves}), || {
        let mut table = Table::new(["KEY", "LAYER", "SOURCE", "VALUE"]);
        for Leaf { path, value, layer } in &leaves {
            let key = Vec::from_iter(path.iter().map(|key| key.replace('.', "\\."))).join(".");
            let level = format!("{:?} ({})", layer.level, layer.priority).to_lowercase();
            table.row([&key, &level, &layer.to_string(), &Value::to_string(value)]);
        }
        table.text()
    })
}
