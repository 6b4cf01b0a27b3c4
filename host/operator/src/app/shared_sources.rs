//! Tells whether two Apps follow the same source, and stand at the same revision of it. No I/O.

use belay_manifest::Object;
use serde_json::{Value, json};

/// What a fetch step follows, whichever part it takes and however it logs in.
struct Followed {
    place: (&'static str, String),
    selection: Value,
}

fn followed(step: &Value) -> Option<Followed> {
    let kinds = ["git", "http", "image", "imgpkgBundle", "helmChart"];
    let kind = kinds.into_iter().find(|kind| step[kind].is_object())?;
    let source = &step[kind];
    let text = |field: &str| source[field].as_str().unwrap_or_default();
    let (place, selection) = match kind {
        "git" => {
            let prefixes = ["origin/", "refs/heads/", "refs/tags/"].iter();
            let name = prefixes.fold(text("ref"), |it, prefix| it.trim_start_matches(prefix));
            (
                repository(text("url")),
                json!([name, source["refSelection"]]),
            )
        }
        "helmChart" => (
            format!("{}/{}", source["repository"]["url"], text("name")),
            text("version").into(),
        ),
        _ => (
            [text("url"), text("image")].concat(),
            json!([text("sha256"), source["tagSelection"]]),
        ),
    };
    Some(Followed {
        place: (kind, place),
        selection,
    })
}

/// The same over HTTPS and SSH, and with or without `.git`.
fn repository(url: &str) -> String {
    let rest = url.split_once("://").map_or(url, |it| it.1);
    let rest = rest.split_once('@').map_or(rest, |it| it.1);
    let rest = rest.trim_end_matches('/').trim_end_matches(".git");
    rest.replacen(':', "/", 1).to_lowercase()
}

fn steps(app: &Object) -> Vec<Option<Followed>> {
    // A Stack moves its Apps to a commit in the order of their needs, so none has to wait for one.
    let steps = app
        .items(&["spec", "fetch"])
        .iter()
        .filter(|_| !is_member(app));
    steps.map(followed).collect()
}

fn is_member(app: &Object) -> bool {
    app.at(&["spec", "member"]).is_object()
}

pub fn any(app: &Object, other: &Object) -> bool {
    let theirs = Vec::from_iter(steps(other).into_iter().flatten());
    let mut own = steps(app).into_iter().flatten();
    (is_member(app) && is_member(other))
        || own.any(|own| theirs.iter().any(|it| it.place == own.place))
}

/// One of `app`'s `revisions` that `other` follows too, and that is not in the `source` of its status.
pub fn lacking<'a>(
    app: &Object,
    revisions: &'a [String],
    other: &Object,
    source: Option<&str>,
) -> Option<&'a str> {
    // kapp-controller puts a log there, and says nothing that could be waited for.
    let deployed = source.filter(|it| !it.contains('\n'))?.split(", ");
    let theirs = Vec::from_iter(steps(other).into_iter().zip(deployed));
    let parts = |revision: &'_ str| {
        let (name, digest) = revision.rsplit_once('@').unwrap_or(("", revision));
        (name.to_owned(), digest.to_owned())
    };
    let mut own = steps(app).into_iter().zip(revisions);
    own.find_map(|(own, revision)| {
        let (own, (name, digest)) = (own?, parts(revision));
        let lags = |(step, deployed): &(Option<Followed>, &str)| {
            let (their_name, their_digest) = parts(deployed);
            step.as_ref().is_some_and(|it| {
                // No ref stands for the default branch, which the other may name.
                let is_same_name = !name.is_empty() && name == their_name;
                let is_same =
                    it.place == own.place && (it.selection == own.selection || is_same_name);
                is_same && digest != their_digest
            })
        };
        theirs.iter().any(lags).then_some(revision.as_str())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn an_app_lags_only_behind_a_source_that_it_follows() {
        let app = |steps: &str| Object(yaml(&format!("spec: {{fetch: [{steps}]}}")));
        let own = app("{git: {url: 'https://git.test/shop.git', ref: origin/main, subPath: web}}");
        let same = "{git: {url: 'https://git.test/shop', ref: main, subPath: db}}";
        let second = format!("{{inline: {{}}}}, {same}");
        let cases = [
            ("behind", same, "main@sha1:old", true),
            ("level", same, "main@sha1:new", false),
            (
                "in its second step",
                &second,
                "inline:1, main@sha1:old",
                true,
            ),
            (
                "over SSH",
                "{git: {url: 'git@git.test:shop.git', ref: main}}",
                "main@sha1:old",
                true,
            ),
            (
                "on the default branch",
                "{git: {url: 'https://git.test/shop'}}",
                "main@sha1:old",
                true,
            ),
            (
                "on another branch",
                "{git: {url: 'https://git.test/shop', ref: stable}}",
                "stable@sha1:old",
                false,
            ),
            (
                "pinned to a commit",
                "{git: {url: 'https://git.test/shop', ref: old}}",
                "sha1:old",
                false,
            ),
            (
                "of another repository",
                "{git: {url: 'https://git.test/db', ref: main}}",
                "main@sha1:old",
                false,
            ),
            ("served by kapp-controller", same, "apiVersion: v1\n", false),
        ];
        let revisions = ["main@sha1:new".to_owned()];
        for (name, steps, source, lags) in cases {
            let lacking = lacking(&own, &revisions, &app(steps), Some(source));
            assert_eq!(lacking.is_some(), lags, "{name}");
        }
    }
}
