//! What a release's settings for `helm` mean for a deploy.
//!
//! Those that are not named here change no object. docs/reference/helmfile.md lists them.

use belay_go::duration;
use serde_json::{Value as Json, json};

use super::Release;
use crate::Result;
use crate::node::described;

/// Stands for Helm's 0, which is no limit.
const MOST_HISTORY: i64 = 1000;

/// Each would make a deploy do something else than the state asks for.
const NOT_DEPLOYED: [(&str, &str); 3] = [
    (
        "reuseValues",
        "write all of the release's values, and remove it",
    ),
    (
        "verify",
        "check the chart with `helm verify`, and remove it",
    ),
    ("enableDNS", "give the address as a value, and remove it"),
];

impl Release<'_, '_> {
    pub fn options(&self) -> Json {
        let is_on = |key| self.setting(key).is_true();
        let rolls_back = is_on("atomic") || is_on("rollbackOnFailure");
        let must_wait = rolls_back || self.setting("trackMode").text() == "kubedog";
        let timeout = self.setting("timeout").text();
        let seconds = timeout
            .parse()
            .ok()
            .or_else(|| Some(duration::parse(timeout)? / duration::SECOND));
        let history = self.setting("historyMax").text().parse::<i64>().ok();
        let mut options = json!({
            "wait": self.setting("wait").truth().filter(|it| *it || !must_wait),
            "waitTimeout": seconds.filter(|it| *it > 0).map(|it| format!("{it}s")),
            "historyMax": history.map(|it| if it > 0 { it.min(MOST_HISTORY) } else { MOST_HISTORY }),
            "createNamespace": self.setting("createNamespace").truth().unwrap_or(true),
            "rollbackOnFailure": rolls_back.then_some(true),
            "skipHooks": is_on("noHooks").then_some(true),
            "takeOwnership": is_on("takeOwnership").then_some(true),
        });
        if let Some(options) = options.as_object_mut() {
            options.retain(|_, it| !it.is_null());
        }
        options
    }

    pub fn check_settings(&mut self) -> Result<()> {
        let renderer = self.setting("postRenderer");
        if !renderer.text().is_empty() {
            return Err(renderer.error(
                "`postRenderer` runs a program, which Belay does not do; use strategicMergePatches, jsonPatches or transformers",
            ));
        }
        for (key, advice) in NOT_DEPLOYED {
            if self.setting(key).is_true() {
                let lack = self
                    .setting(key)
                    .error(format!("`{key}` is not supported; {advice}"));
                self.incomplete.push(described(&lack));
            }
        }
        let cascade = self.setting("cascade");
        if cascade.text() == "orphan" {
            let lack = cascade.error("`cascade: orphan` is not supported; annotate what must stay with helm.sh/resource-policy: keep");
            self.incomplete.push(described(&lack));
        }
        if self.setting("recreatePods").is_true() {
            (self.setting("recreatePods")).warn(
                "`recreatePods` is not supported: pods restart only if their template changes",
            );
        }
        Ok(())
    }

    /// For the step that renders its chart.
    pub fn helm_options(&self) -> Vec<String> {
        let switches = [
            ("skipCRDs", "skip-crds"),
            ("skipSchemaValidation", "skip-schema-validation"),
        ];
        let switches = switches.iter().filter(|it| self.setting(it.0).is_true());
        let mut options = Vec::from_iter(switches.map(|it| format!("{}=true", it.1)));
        for (key, option) in [
            ("kubeVersion", "assume-kube-version"),
            ("apiVersions", "assume-api-versions"),
        ] {
            let given = self
                .setting(key)
                .one_or_more()
                .iter()
                .filter(|it| !it.text().is_empty());
            options.extend(given.map(|it| format!("{option}={}", it.text())));
        }
        options
    }
}
