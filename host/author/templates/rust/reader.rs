//! A reader for Belay. Each line of `apps.txt` has the name of a directory beside it, which is an
//! app, and then the names of the apps that it needs.
//! `belay plugin test` runs it on the cases in fixtures/.

use belay_sdk::read::{ReadRequest, ReadResponse};
use belay_sdk::template::{EntryKind, Host};
use belay_sdk::{Failure, json};

belay_sdk::export_reader!(read, markers: ["apps.txt"]);

fn read(request: &ReadRequest, host: &mut dyn Host) -> Result<ReadResponse, Failure> {
    if request.environment.is_some() || !request.values.is_empty() || !request.options.is_empty() {
        return Err(Failure::new(
            "this reader takes no environment, values or options",
        ));
    }
    let file = match request.kind {
        EntryKind::File => request.entry.clone(),
        EntryKind::Directory => format!("{}/apps.txt", request.entry),
    };
    let directory = file
        .rsplit_once('/')
        .map_or(".", |(directory, _)| directory);
    let mut apps = Vec::new();
    for (index, line) in host.read_text(&request.path_of(&file))?.lines().enumerate() {
        let mut words = line.split_whitespace();
        let Some(name) = words.next() else { continue };
        apps.push(json!({
            "declared": {"file": file, "line": index + 1},
            "spec": {
                "name": name,
                "target": {"namespace": request.namespace},
                "sources": [{"local": {"path": format!("{directory}/{name}")}}],
                "dependsOn": Vec::from_iter(words),
            },
        }));
    }
    Ok(ReadResponse::apps(apps))
}
