//! Says a recipe in the terms of an [`AppSpec`].

use anyhow::{Context, Result, anyhow, bail, ensure};
use belay_spec::{AppSpec, DECRYPTOR, Image, Offline, Origin, Resource, Source, Step, Values};
use serde_json::{Value, json};

use super::{FetchStep, MOST_STEPS, Recipe, SOURCES, TemplateStep, ValuesSource};

impl Recipe {
    /// From `fetch` and `template` of an App's `spec`. Errors name the field.
    pub fn read(spec: &Value) -> Result<Self> {
        let list = |key| Some(&spec[key]).filter(|it| !it.is_null()).cloned();
        let [fetch, template] = ["fetch", "template"].map(|key| list(key).unwrap_or(json!([])));
        serde_path_to_error::deserialize(json!({"fetch": fetch, "template": template}))
            .map_err(|error| anyhow!("spec.{}: {}", error.path(), error.inner()))
    }

    /// A checked spec with only sources and steps. `metadata` is that of the App.
    pub fn into_spec(self, metadata: Value) -> Result<AppSpec> {
        ensure!(
            !self.fetch.is_empty(),
            "spec.fetch needs at least one source"
        );
        ensure!(
            self.fetch.len().max(self.template.len()) <= MOST_STEPS,
            "spec.fetch and spec.template may each have at most {MOST_STEPS} steps"
        );
        let (written, is_alone) = (json!(self), self.fetch.len() == 1);
        let mut spec = AppSpec {
            resource: Some(Resource { metadata, written }),
            ..AppSpec::default()
        };
        for (index, fetch) in self.fetch.into_iter().enumerate() {
            let path = Some(match fetch.path.as_str() {
                "" if !is_alone => index.to_string(),
                path => path.into(),
            });
            let cosign = fetch.cosign.clone();
            let origin = origin(fetch).with_context(|| format!("spec.fetch[{index}]"))?;
            spec.sources.push(Source {
                path,
                cosign,
                ..origin.into()
            });
        }
        for (index, template) in self.template.into_iter().enumerate() {
            let follows_output = spec.steps.iter().any(|it| it.name != DECRYPTOR);
            let step = step(template, follows_output)
                .with_context(|| format!("spec.template[{index}]"))?;
            spec.steps.push(step);
        }
        belay_pipeline::input::check(&spec).map(|()| spec)
    }
}

fn origin(fetch: FetchStep) -> Result<Origin> {
    let bundle = fetch.imgpkg_bundle.map(|it| Image {
        url: it.image,
        tag_selection: it.tag_selection,
        secret_ref: it.secret_ref,
        ..Image::default()
    });
    let given = [
        fetch.inline.map(Origin::Inline),
        fetch.http.map(Origin::Http),
        fetch.git.map(Origin::Git),
        fetch.image.map(Origin::Image),
        bundle.map(Origin::Bundle),
        fetch.helm_chart.map(Origin::Chart),
        fetch.local.map(Origin::Local),
    ];
    let mut given = given.into_iter().flatten();
    let only = given.next().filter(|_| given.next().is_none());
    only.with_context(|| format!("it needs exactly one of {}", SOURCES.join(", ")))
}

fn step(template: TemplateStep, follows_output: bool) -> Result<Step> {
    Ok(match template {
        TemplateStep::Ytt(it) => {
            let marks = it.file_marks.iter().map(|mark| format!("fileMark={mark}"));
            let comments = format!("ignoreUnknownComments={}", it.ignore_unknown_comments);
            let strict = it.strict.then(|| "strict=true".into());
            Step {
                options: marks.chain([comments]).chain(strict).collect(),
                paths: it.paths,
                inline: it.inline,
                values: values(it.values_from),
                ..Step::named("ytt")
            }
        }
        TemplateStep::HelmTemplate(it) => Step {
            paths: vec![it.path],
            values: values(it.values_from),
            offline: Some(Offline {
                name: it.name,
                namespace: it.namespace,
                kubernetes_version: it.kubernetes_version,
                kubernetes_apis: it.kubernetes_apis,
            }),
            ..Step::named("helm")
        },
        TemplateStep::Kbld(it) => Step {
            paths: it.paths,
            secret_ref: it.secret_ref,
            ..Step::named("kbld")
        },
        TemplateStep::Sops(it) => {
            let keys = it.age.into_iter().chain(it.pgp);
            let keys = keys.map(|it| it.private_keys_secret_ref);
            ensure!(
                !follows_output,
                "sops decrypts fetched files, so it comes before the steps that render"
            );
            Step {
                paths: it.paths,
                secret_inputs: keys.chain(it.secret_ref).collect(),
                ..Step::named(DECRYPTOR)
            }
        }
        TemplateStep::Plugin(it) => Step {
            digest: it.digest,
            source: it.source,
            secret_ref: it.secret_ref,
            paths: it.paths,
            values: values(it.values_from),
            options: it.options,
            secret_inputs: it.secret_inputs,
            ..Step::named(&it.name)
        },
        TemplateStep::Cue(_) => bail!("`cue` is not supported"),
        TemplateStep::Jsonnet(_) => bail!("`jsonnet` is not supported"),
        TemplateStep::Kustomize(_) => {
            bail!("`kustomize` is not a step; write `plugin: {{name: kustomize}}`")
        }
    })
}

fn values(sources: Vec<ValuesSource>) -> Vec<Values> {
    let values = sources.into_iter().flat_map(|source| match source {
        ValuesSource::SecretRef(it) => vec![Values::SecretRef(it)],
        ValuesSource::ConfigMapRef(it) => vec![Values::ConfigMapRef(it)],
        ValuesSource::Path(path) => vec![Values::Path(path)],
        ValuesSource::DownwardApi(it) => it.items.into_iter().map(Values::Downward).collect(),
        ValuesSource::Inline(map) => vec![Values::Inline(map)],
        ValuesSource::Given { text, .. } => vec![Values::Secret(text)],
    });
    values.collect()
}

#[cfg(test)]
mod tests {
    use belay_manifest::Reader;

    use super::*;

    #[test]
    fn a_bad_spec_is_refused_with_its_field() {
        let cases = [
            ("", "", "spec.fetch needs at least one"),
            ("{path: a}", "", "spec.fetch[0]: it needs exactly one"),
            ("{inline: {}, git: {url: a}}", "", "exactly one"),
            (
                "{git: {url: a, branch: b}}",
                "",
                "spec.fetch[0].git.branch: unknown field",
            ),
            ("{git: {}}", "", "has no address"),
            ("{git: {url: a, subPath: ../b}}", "", "leaves its directory"),
            (
                "{git: {url: a, refSelection: {semver: {constraints: ~1}}}}",
                "",
                "not a constraint",
            ),
            ("{http: {url: a, sha256: abc}}", "", "64 hexadecimal"),
            (
                "{image: {url: 'a:1', tagSelection: {semver: {}}}}",
                "",
                "no tag or digest",
            ),
            ("{inline: {paths: {../a: b}}}", "", "leaves its directory"),
            (
                "{http: {url: a, secretRef: {name: a, namespace: b}}}",
                "",
                "unknown field `namespace`",
            ),
            (
                "{http: {url: a, secretRef: {name: ../b/secrets/a}}}",
                "",
                "not a valid name",
            ),
            (
                "{inline: {}}",
                "{ytt: {}}, {cue: {}}",
                "spec.template[1]: `cue` is not supported",
            ),
            ("{inline: {}}", "{ytt: {paths: ['-']}}", "there is none"),
            ("{inline: {}}", "{ytt: {}, kbld: {}}", "spec.template[0]"),
            (
                "{inline: {}}",
                "{ytt: {valuesFrom: [{given: {version: a}}]}}",
                "unknown variant `given`",
            ),
            (
                "{inline: {}}",
                "{plugin: {name: a, source: b}}",
                "needs its `digest`",
            ),
        ];
        for (fetch, template, want) in cases {
            let text = format!("{{fetch: [{fetch}], template: [{template}]}}");
            let spec = Reader::new(false).values("spec", &text).unwrap().remove(0);
            let error = format!(
                "{:#}",
                Recipe::read(&spec)
                    .and_then(|it| it.into_spec(Value::Null))
                    .err()
                    .expect(&text)
            );
            assert!(error.contains(want), "{text}: {error}");
        }
    }
}
