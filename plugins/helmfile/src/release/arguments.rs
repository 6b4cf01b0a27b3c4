//! The raw arguments that `helmDefaults` has for `helm`.

use crate::Result;
use crate::node::Node;
use crate::state::State;

/// Flags without a value, each with the setting that it turns on.
const SWITCHES: [(&str, &str); 15] = [
    ("--atomic", "atomic"),
    ("--create-namespace", "createNamespace"),
    ("--devel", "devel"),
    ("--enable-dns", "enableDNS"),
    ("--insecure-skip-tls-verify", "insecureSkipTLSVerify"),
    ("--no-hooks", "noHooks"),
    ("--plain-http", "plainHttp"),
    ("--recreate-pods", "recreatePods"),
    ("--reuse-values", "reuseValues"),
    ("--rollback-on-failure", "atomic"),
    ("--skip-crds", "skipCRDs"),
    ("--skip-schema-validation", "skipSchemaValidation"),
    ("--take-ownership", "takeOwnership"),
    ("--verify", "verify"),
    ("--wait", "wait"),
];
const WITH_VALUES: [(&str, &str); 9] = [
    ("--history-max", "historyMax"),
    ("--kube-context", "kubeContext"),
    ("--kube-version", "kubeVersion"),
    ("--namespace", "namespace"),
    ("-n", "namespace"),
    ("--post-renderer", "postRenderer"),
    ("--timeout", "timeout"),
    ("--api-versions", "apiVersions"),
    ("-a", "apiVersions"),
];
const LAYERS: &str = "-f --values --set --set-string --set-json --set-file";
/// They change how Helm works or what it prints, but no object.
const IDLE: &str = "--cleanup-on-fail --debug --dependency-update --disable-openapi-validation --force \
    --force-conflicts --force-replace --hide-notes --include-crds --install --render-subchart-notes \
    --reset-values --server-side --skip-refresh --validate --wait-for-jobs";
const IDLE_WITH_VALUES: &str = "--burst-limit --description --keyring --qps";

#[derive(Default)]
pub struct Arguments {
    /// By the names of a release's fields.
    pub settings: Node,
    /// Flags such as `--set`, each with its value.
    pub layers: Vec<(String, Node)>,
}

impl Arguments {
    pub fn of(state: &State) -> Result<Self> {
        let (mut arguments, defaults) = (Self::default(), state.fields.get("helmDefaults"));
        let entries = ["args", "syncArgs"]
            .into_iter()
            .flat_map(|it| defaults.get(it).items());
        let mut words =
            entries.flat_map(|entry| entry.text().split_whitespace().map(move |it| (entry, it)));
        while let Some((entry, word)) = words.next() {
            let (flag, attached) = word
                .split_once('=')
                .map_or((word, None), |it| (it.0, Some(it.1)));
            let is_in = |list: &str| list.split(' ').any(|it| it == flag);
            let setting = |table: &[(&str, &'static str)]| {
                table.iter().find(|it| it.0 == flag).map(|it| it.1)
            };
            let mut value = || {
                let text = attached.or_else(|| words.next().map(|it| it.1));
                (text.map(|it| entry.with_text(it)))
                    .ok_or_else(|| entry.error(format!("`{flag}` needs a value")))
            };
            if let Some(key) = setting(&SWITCHES) {
                let is_on = attached != Some("false");
                arguments
                    .settings
                    .set(key, entry.with_text(&is_on.to_string()));
            } else if let Some(key) = setting(&WITH_VALUES) {
                let (value, earlier) = (value()?, arguments.settings.take(key));
                let value = match key == "apiVersions" && !earlier.is_null() {
                    true => entry.with_text(&format!("{},{}", earlier.text(), value.text())),
                    false => value,
                };
                arguments.settings.set(key, value);
            } else if is_in(LAYERS) {
                arguments.layers.push((flag.into(), value()?));
            } else if is_in(IDLE_WITH_VALUES) {
                value()?;
            } else if !is_in(IDLE) {
                let name = if flag.starts_with('-') {
                    format!("`{flag}`")
                } else {
                    "a word that is no flag".into()
                };
                return Err(entry.error(format!(
                    "{name} in the `args` of `helmDefaults` is not supported, as Belay does not run helm; remove it"
                )));
            }
        }
        Ok(arguments)
    }
}
