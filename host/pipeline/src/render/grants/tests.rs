use super::*;

#[test]
fn rights_follow_the_bytes_and_not_the_name() {
    let cases = [
        ("a bundled default", "helm", true, "", "[Lookup, Fetch]"),
        (
            "another",
            "kustomize",
            true,
            "",
            "[Lookup, Fetch, ReadAbove, Render]",
        ),
        ("in a bundled name", "helm", false, "", "[]"),
        ("taken away", "helm", true, "helm=none", "[]"),
        ("by digest", "x", false, "x@sha256:1=fetch", "[Fetch]"),
        ("for another", "x", false, "y@sha256:1=fetch", "[]"),
        (
            "since replaced",
            "x",
            false,
            "x@sha256:2=fetch",
            "one found has sha256:1",
        ),
        (
            "by name alone",
            "helm",
            false,
            "helm=fetch",
            "digest: helm@sha256:1",
        ),
    ];
    for (case, name, is_bundled, grants, want) in cases {
        let grants: Vec<Grant> = grants
            .split_whitespace()
            .map(|it| it.parse().unwrap())
            .collect();
        let digest = "sha256:1";
        let rights = Grantee {
            name,
            digest,
            is_bundled,
        }
        .rights(&grants);
        let got = rights.map_or_else(
            |it| it.to_string(),
            |it| format!("{:?}", Vec::from_iter(it)),
        );
        assert!(got.ends_with(want), "{case}: {got}");
    }
}
