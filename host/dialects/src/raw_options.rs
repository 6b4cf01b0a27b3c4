//! The flags of kapp that kapp-controller lets an App pass. No I/O.

use anyhow::{Context, Result, bail, ensure};
use belay_spec::{AppSpec, Filter, ObjectFilter, filter_from_json};

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Deploy,
    Delete,
    Inspect,
}

/// These lay out kapp's output, or tune its polling and its search for objects.
const IDLE: &str = "column debug json tty dangerous-scope-to-fallback-allowed-namespaces";
const IDLE_IN_CHANGES: &str = "diff-changes diff-against-last-applied diff-context diff-line-numbers \
    diff-mask diff-summary diff-anchored apply-check-interval wait-check-interval wait-concurrency";
const IDLE_IN_DEPLOY: &str = "apply-ignored logs logs-all existing-non-labeled-resources-check \
    existing-non-labeled-resources-check-concurrency";
const IDLE_IN_INSPECT: &str = "raw status tree";
/// kapp's own, for an App that sets only the rate.
const BURST: u32 = 1000;

struct Flag<'a> {
    name: &'a str,
    value: Option<&'a str>,
}

impl Flag<'_> {
    fn is_among(&self, names: &str) -> bool {
        names.split_whitespace().any(|name| name == self.name)
    }

    fn text(&self) -> Result<&str> {
        self.value.context("it needs `=` and a value")
    }

    fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(&self) -> Result<T> {
        (self.text()?.parse()).map_err(|error| anyhow::anyhow!("{error}"))
    }

    fn switch(&self) -> Result<bool> {
        match self.value.unwrap_or("true").to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" => Ok(false),
            _ => bail!("it takes true or false"),
        }
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.text()?.split(',').map(Into::into).collect())
    }

    fn pairs(&self) -> Result<Vec<(String, String)>> {
        let pair = |text: &str| {
            text.split_once('=')
                .map(|(key, value)| (key.into(), value.into()))
        };
        let pairs: Option<_> = self.text()?.split(',').map(pair).collect();
        pairs.context("each entry needs a name, `=` and a value")
    }
}

/// What is put together from several flags.
#[derive(Default)]
struct Gathered {
    objects: ObjectFilter,
    filter: Option<Filter>,
    rate: Option<f64>,
    burst: Option<u32>,
}

pub fn apply(command: Command, flags: &[String], app: &mut AppSpec) -> Result<()> {
    let mut gathered = Gathered::default();
    for text in flags {
        let (spelt, value) = text
            .split_once('=')
            .map_or((&**text, None), |(a, b)| (a, Some(b)));
        let name = spelt.strip_prefix("--").unwrap_or_default();
        let is_known = take(command, &Flag { name, value }, app, &mut gathered);
        let is_known = is_known.with_context(|| format!("the option `{spelt}`"))?;
        ensure!(
            is_known,
            "the option `{spelt}` is unknown, or not allowed here"
        );
    }
    app.options.filter = Filter::of(gathered.objects, gathered.filter);
    let rate = gathered.rate.filter(|rate| *rate > 0.0);
    app.options.rate = rate.map(|rate| (rate, gathered.burst.unwrap_or(BURST)));
    Ok(())
}

/// Returns whether `command` has the flag.
fn take(command: Command, flag: &Flag, app: &mut AppSpec, gathered: &mut Gathered) -> Result<bool> {
    Ok(of_all(flag, app, gathered)?
        || match command {
            Command::Deploy => of_deploy(flag, app)? || of_changes(flag, app)?,
            Command::Delete => of_changes(flag, app)?,
            Command::Inspect => flag.is_among(IDLE_IN_INSPECT),
        })
}

fn of_all(flag: &Flag, app: &mut AppSpec, gathered: &mut Gathered) -> Result<bool> {
    let objects = &mut gathered.objects;
    match flag.name {
        "dangerous-ignore-failing-api-services" => {
            app.options.ignore_broken_apis = Some(flag.switch()?)
        }
        "filter" => gathered.filter = Some(filter_from_json(flag.text()?)?),
        "filter-age" => objects.age = Some(flag.parsed()?),
        "filter-kind" => objects.kinds.extend(flag.list()?),
        "filter-kind-name" => objects.kind_names.extend(flag.list()?),
        "filter-kind-ns" => objects.kind_namespaces.extend(flag.list()?),
        "filter-kind-ns-name" => objects.kind_ns_names.extend(flag.list()?),
        "filter-name" => objects.names.extend(flag.list()?),
        "filter-ns" => objects.namespaces.extend(flag.list()?),
        "kube-api-qps" => gathered.rate = Some(flag.parsed()?),
        "kube-api-burst" => gathered.burst = Some(flag.parsed()?),
        _ => return Ok(flag.is_among(IDLE)),
    }
    Ok(true)
}

fn of_changes(flag: &Flag, AppSpec { options, .. }: &mut AppSpec) -> Result<bool> {
    let switch = || flag.switch().map(Some);
    match flag.name {
        "apply-concurrency" => {
            options.apply_concurrency = Some(flag.parsed::<std::num::NonZeroU16>()?.get())
        }
        "apply-default-update-strategy" => options.default_update_strategy = Some(flag.parsed()?),
        "apply-ignored" => options.delete_unowned = switch()?,
        "apply-timeout" => options.apply_timeout = Some(flag.parsed()?),
        "dangerous-allow-data-loss" => options.allow_data_loss = switch()?,
        "exit-early-on-apply-error" => options.stop_at_apply_error = switch()?,
        "wait" => options.wait = switch()?,
        "wait-ignored" => options.wait_for_pods = switch()?,
        "wait-timeout" => options.wait_timeout = Some(flag.parsed()?),
        "exit-early-on-wait-error" => options.stop_at_wait_error = switch()?,
        _ => return Ok(flag.is_among(IDLE_IN_CHANGES)),
    }
    Ok(true)
}

fn of_deploy(
    flag: &Flag,
    AppSpec {
        options, target, ..
    }: &mut AppSpec,
) -> Result<bool> {
    let switch = || flag.switch().map(Some);
    match flag.name {
        "dangerous-allow-empty-list-of-resources" => options.allow_empty = switch()?,
        "dangerous-override-ownership-of-existing-resources" => options.take_ownership = switch()?,
        "diff-run" => options.preview = switch()?,
        "into-ns" => target.into_namespace = Some(flag.parsed()?),
        "map-ns" => target.namespace_map.extend(flag.pairs()?),
        "app-changes-max-to-keep" => {
            options.history_max = Some(flag.parsed::<usize>()?.min(1000) as u16)
        }
        "labels" => {
            let labels = options.labels.get_or_insert_default();
            labels.extend(flag.pairs()?);
            let is_reserved = labels.keys().any(|key| key.starts_with("belay.dev/"));
            ensure!(!is_reserved, "a label may not start with belay.dev/");
        }
        "patch" => options.patch = switch()?,
        _ => return Ok(flag.is_among(IDLE_IN_DEPLOY)),
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_takes_its_own_flags_and_names_any_other() {
        use Command::{Delete, Deploy, Inspect};
        let cases = [
            (Deploy, "--wait=false", "enabled: false"),
            (
                Deploy,
                "--wait-timeout=5m --wait-timeout=1m30s",
                "timeout: 90s",
            ),
            (Deploy, "--patch --diff-changes=true", "never_delete: true"),
            (
                Deploy,
                "--map-ns=a=b,c=d --map-ns=e=f",
                r#"{"a": "b", "c": "d", "e": "f"}"#,
            ),
            (Deploy, "--filter-kind=Pod,Job", r#"kinds: ["Pod", "Job"]"#),
            (
                Deploy,
                "--kube-api-burst=7 --kube-api-qps=5",
                "Some((5.0, 7))",
            ),
            (Deploy, "--apply-ignored", "delete_unowned: false"),
            (Delete, "--apply-ignored=True", "delete_unowned: true"),
            (
                Deploy,
                "--dangerous-allow-data-loss",
                "allow_data_loss: true",
            ),
            (Inspect, "--tree", "filter: None"),
            (Deploy, "--kubeconfig=x", "`--kubeconfig` is unknown"),
            (Deploy, "-f=x", "`-f` is unknown"),
            (Delete, "--patch", "`--patch` is unknown"),
            (Inspect, "--wait", "`--wait` is unknown"),
            (Deploy, "--wait-timeout", "`--wait-timeout`: it needs `=`"),
            (Deploy, "--wait=maybe", "true or false"),
            (Deploy, "--apply-concurrency=0", "`--apply-concurrency`"),
            (Deploy, "--labels=belay.dev/app=x", "may not start"),
        ];
        for (command, flags, want) in cases {
            let mut app = AppSpec::default();
            let split: Vec<_> = flags.split(' ').map(Into::into).collect();
            let got = match apply(command, &split, &mut app) {
                Ok(()) => {
                    let rate = app.options.rate;
                    let options = belay_pipeline::Options::of(app.target, app.options);
                    format!("{:?}", (options.run, options.planning, rate))
                }
                Err(error) => format!("{error:#}"),
            };
            assert!(got.contains(want), "{flags}: {got}");
        }
    }
}
