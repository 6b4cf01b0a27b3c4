//! The app of a Kustomization.

use belay_sdk::{Value, json};

use super::draft::{Data, Draft, step};
use super::fields::seconds;
use crate::steps::EDITS;
use crate::value::Loose;

impl Draft<'_> {
    pub fn kustomization(&mut self) -> Result<Value, String> {
        let resource = &self.node.resource;
        let (spec, path) = (resource.spec(), resource.path());
        let (plain, secret) = self.variables()?;
        let has_checks = spec["wait"] != true && !spec["healthChecks"].items().is_empty();
        let finish = json!({
            "owner": {"name": resource.name(), "namespace": resource.namespace},
            "variables": plain,
            "substitutesAlways": spec["postBuild"]["substituteStrategy"] == "Always",
            // The app already says what it lacks.
            "allowsUnset": self.settings.allows_unset || !self.made.doubts.is_empty(),
            "keeps": spec["prune"] != true || spec["deletionPolicy"] == "Orphan",
            "force": spec["force"],
            "ignore": spec["ignore"],
            "healthChecks": if has_checks { &spec["healthChecks"] } else { &Value::Null },
        });
        let finish = self.finish(finish, &secret);
        self.made.hidden.extend(secret.into_values());
        let mut app = json!({
            "options": {"createNamespace": true, "allowEmpty": true},
        });
        // The mark that `keeps` sets is not yet on what was deployed before.
        if spec["prune"] != true {
            app["options"]["prune"] = false.into();
        }
        // Flux would not wait, and its objects may need the apps that come after this one.
        if spec["wait"] != true && !has_checks {
            app["options"]["wait"] = false.into();
        }
        if let Some(timeout) = seconds(&spec["timeout"]) {
            app["options"]["waitTimeout"] = format!("{}s", timeout.max(30)).into();
        }
        if self.node.is_entry() && self.settings.is_file {
            app["sources"] = json!([{"local": {"path": path}}]);
            app["steps"] = json!([finish]);
            return Ok(app);
        }
        let files = match self.node.is_entry() {
            true => super::source::Files::of_checkout(),
            false => self.files(resource, &spec["sourceRef"])?,
        };
        let edits = Value::from_iter(EDITS.map(|it| (it, spec[it].clone())));
        let prepare = step(
            "prepare",
            &json!({"path": path, "edits": edits, "source": files.filter}),
        );
        let mut build = json!({
            "name": "kustomize",
            "paths": [path],
            "options": ["loadRestrictor=LoadRestrictionsNone"],
        });
        // Without Flux's keys the user's own are tried, and the render says what stays closed.
        let keys = &spec["decryption"]["secretRef"];
        if !keys.is_null() {
            let key = resource.key_of("Secret", keys);
            if let Ok(Some(data)) = self.data(&key, true) {
                build["secretInputs"] = json!([self.pass_on(&key, &data)]);
            }
        }
        app["sources"] = files.sources.into();
        app["steps"] = json!([prepare, build, finish]);
        Ok(app)
    }

    /// Those that are plain, and those from Secrets.
    fn variables(&mut self) -> Result<(Data, Data), String> {
        let resource = &self.node.resource;
        let (post_build, mut layers) = (&resource.spec()["postBuild"], Vec::new());
        for reference in post_build["substituteFrom"].items() {
            let key = resource.key_of(reference["kind"].text(), reference);
            let found = self.data_or_placeholders(&key, reference["optional"] == true);
            let (data, lack) = found.unwrap_or_else(|lack| (None, Some(lack)));
            layers.extend(data.map(|it| (key.1 == "Secret", it)));
            self.made.doubts.extend(lack.clone());
            self.made.incomplete.extend(lack);
        }
        let given = post_build["substitute"].entries();
        layers.push((
            false,
            given
                .map(|(name, it)| (name.clone(), it.text().into()))
                .collect(),
        ));
        let mut sorted = [Data::new(), Data::new()];
        for (is_secret, data) in layers {
            for (name, value) in data {
                let is_word = name
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || it == '_');
                if !is_word || name.starts_with(|it: char| it.is_ascii_digit()) {
                    return Err(resource.blame(format!("`{name}` cannot name a variable")));
                }
                sorted[usize::from(!is_secret)].remove(&name);
                sorted[usize::from(is_secret)].insert(name, value.replace('\n', ""));
            }
        }
        Ok(sorted.into())
    }
}
