//! Chooses the Package that an install gets.

use std::cmp::Reverse;

use anyhow::{Context, Result, anyhow, bail, ensure};
use belay_manifest::Object;
use belay_spec::{KAPP_CONTROLLER_VERSION, Prereleases, Semver};
use semver::Version;

use crate::schema::parse;

pub const DOWNGRADABLE: &str = "packaging.carvel.dev/downgradable";

/// Something that a Package may demand a version of.
struct Host {
    name: &'static str,
    field: &'static str,
    waiver: &'static str,
}

const KUBERNETES: Host = Host {
    name: "Kubernetes",
    field: "kubernetesVersionSelection",
    waiver: "packaging.carvel.dev/ignore-kubernetes-version-selection",
};
const CONTROLLER: Host = Host {
    name: "kapp-controller",
    field: "kappControllerVersionSelection",
    waiver: "packaging.carvel.dev/ignore-kapp-controller-version-selection",
};

impl Host {
    fn demand<'a>(&self, install: &Object, package: &'a Object) -> Option<&'a str> {
        let constraints = package.text(&["spec", self.field, "constraints"]);
        (!constraints.is_empty() && install.annotation(self.waiver).is_none())
            .then_some(constraints)
    }

    /// Why `package` cannot run on this `version`, if it cannot.
    fn objection(&self, install: &Object, package: &Object, version: &str) -> Option<String> {
        let constraints = self.demand(install, package)?;
        // A vendor's suffix, as in `v1.34.1-gke.2`, does not make a prerelease.
        let release = version.split(['-', '+']).next().unwrap_or(version);
        let fits = Semver {
            constraints: constraints.into(),
            prereleases: None,
        }
        .choose(&[release]);
        fits.is_err()
            .then(|| format!("needs {} {constraints}, not {release}", self.name))
    }
}

pub fn version_of(package: &Object) -> &str {
    package.text(&["spec", "version"])
}

pub fn name_of(package: &Object) -> &str {
    package.text(&["spec", "refName"])
}

/// By name, and then the highest version first.
pub fn sort(packages: &mut [Object]) {
    let version = |it: &Object| Version::parse(version_of(it)).ok();
    packages.sort_by_cached_key(|it| (name_of(it).to_owned(), Reverse(version(it))));
}

pub fn needs_kubernetes_version(install: &Object, packages: &[Object]) -> bool {
    packages
        .iter()
        .any(|package| KUBERNETES.demand(install, package).is_some())
}

/// `packages` are the versions of the package that `install` names.
pub fn select<'a>(
    install: &Object,
    packages: &'a [Object],
    kubernetes: &str,
) -> Result<&'a Object> {
    let name = install.text(&["spec", "packageRef", "refName"]);
    let wanted = wanted(install)?;
    ensure!(!packages.is_empty(), "Package {name} not found");
    let objection = |package: &Object| {
        (KUBERNETES.objection(install, package, kubernetes))
            .or_else(|| CONTROLLER.objection(install, package, KAPP_CONTROLLER_VERSION))
    };
    let best = |among: Vec<&'a Object>| {
        let version = wanted.choose(&Vec::from_iter(among.iter().map(|it| version_of(it))));
        let version = version.map_err(|problem| anyhow!("package {name}: {problem}"))?;
        let package = among.into_iter().find(|it| version_of(it) == version);
        package.context("a version has no Package")
    };
    let highest = best(packages.iter().collect())?;
    let Some(reason) = objection(highest) else {
        return Ok(highest);
    };
    let able = packages.iter().filter(|it| objection(it).is_none());
    best(able.collect()).or_else(|_| {
        bail!(
            "package {name}: no matching version can run here; the highest, {}, {reason}",
            version_of(highest)
        )
    })
}

fn wanted(install: &Object) -> Result<Semver> {
    let selection = install.at(&["spec", "packageRef", "versionSelection"]);
    ensure!(
        selection.is_object(),
        "spec.packageRef.versionSelection is missing"
    );
    let mut wanted: Semver = parse("spec.packageRef.versionSelection", selection)?;
    if Version::parse(wanted.constraints.trim()).is_ok() {
        wanted.prereleases.get_or_insert_with(Prereleases::default);
    }
    Ok(wanted)
}

pub fn refuse_downgrade(install: &Object, version: &str) -> Result<()> {
    let last = install.text(&["status", "lastAttemptedVersion"]);
    let is_lower =
        matches!((Version::parse(version), Version::parse(last)), (Ok(new), Ok(old)) if new < old);
    ensure!(
        !is_lower || install.annotation(DOWNGRADABLE).is_some(),
        "Stopped installing matched version '{version}' since last attempted version '{last}' is higher; \
         to allow a downgrade, add the annotation {DOWNGRADABLE}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::testing::yaml;

    const CLUSTER: &str = "v1.34.1-gke.2";

    fn package(version: &str, kubernetes: &str) -> Object {
        Object(json!({"spec": {"version": version, KUBERNETES.field: {"constraints": kubernetes}}}))
    }

    fn install(selection: &str) -> Object {
        Object(yaml(&format!(
            "spec: {{packageRef: {{refName: db, versionSelection: {selection}}}}}"
        )))
    }

    #[test]
    fn takes_the_highest_version_that_matches_and_can_run() {
        let mut packages = ["1.0.0", "1.0.0+a.2", "1.0.0+a.10", "1.1.0-rc.1", "4.0.0"]
            .map(|it| package(it, ""))
            .to_vec();
        packages[4].set(&["spec", CONTROLLER.field, "constraints"], ">=99.0.0");
        packages.extend([package("2.0.0", ">=1.34.1"), package("3.0.0", "<1.30.0")]);
        let cases = [
            ("{}", "", "2.0.0"),
            ("{}", KUBERNETES.waiver, "3.0.0"),
            ("{}", CONTROLLER.waiver, "4.0.0"),
            ("{constraints: 1.0.0}", "", "1.0.0"),
            ("{constraints: <2.0.0}", "", "1.0.0+a.10"),
            ("{constraints: <2.0.0, prereleases: {}}", "", "1.1.0-rc.1"),
            (
                "{constraints: <2.0.0, prereleases: {identifiers: [beta]}}",
                "",
                "1.0.0+a.10",
            ),
            ("{constraints: 1.1.0-rc.1}", "", "1.1.0-rc.1"),
            (
                "{constraints: 3.x}",
                "",
                "the highest, 3.0.0, needs Kubernetes <1.30.0, not v1.34.1",
            ),
            (
                "{constraints: 5.0.0}",
                "",
                "the newest are 4.0.0, 3.0.0, 2.0.0, 1.1.0-rc.1, 1.0.0+a.10",
            ),
            ("null", "", "versionSelection is missing"),
        ];
        for (selection, annotation, want) in cases {
            let mut install = install(selection);
            install.set(&["metadata", "annotations", annotation], "");
            let got = select(&install, &packages, CLUSTER)
                .map_or_else(|it| it.to_string(), |it| version_of(it).into());
            assert!(got.ends_with(want), "{selection} {annotation}: {got}");
        }
    }

    /// Major, minor, the prerelease's number or 3 for a release, and the build's or 0 for none.
    /// These tuples are ordered as the versions should be.
    type Parts = (u8, u8, u8, u8);

    fn any_version() -> impl Strategy<Value = Parts> {
        (
            0..3_u8,
            9..12_u8,
            1..4_u8,
            prop::sample::select(&[0_u8, 2, 10][..]),
        )
    }

    fn spelt((major, minor, pre, build): Parts) -> String {
        let pre = (pre < 3).then(|| format!("-rc.{pre}"));
        let build = (build > 0).then(|| format!("+b.{build}"));
        format!("{major}.{minor}.0") + &pre.unwrap_or_default() + &build.unwrap_or_default()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_choice_is_the_greatest_of_those_allowed(
            offered in prop::collection::vec((any_version(), any::<bool>()), 0..8),
            [from, below, also] in [any_version(), any_version(), any_version()],
            prereleases in any::<bool>(),
        ) {
            let packages = offered.iter().map(|(version, runs)| package(&spelt(*version), if *runs { "1.x" } else { "2.x" }));
            let packages = Vec::from_iter(packages);
            let constraints = format!(">={} <{} || {}", spelt(from), spelt(below), spelt(also));
            let selection = json!({"constraints": constraints, "prereleases": prereleases.then_some(json!({}))});
            let is_allowed = |it: &Parts| ((from..below).contains(it) || *it == also) && (prereleases || it.2 == 3);
            let want = offered.iter().filter(|(it, runs)| *runs && is_allowed(it)).map(|it| it.0).max();
            let got = select(&install(&selection.to_string()), &packages, CLUSTER).ok();
            prop_assert_eq!(got.map(|it| version_of(it).to_owned()), want.map(spelt));
        }

        #[test]
        fn only_a_lower_version_is_refused_and_only_without_leave(last in any_version(), next in any_version()) {
            let mut install = Object(json!({"status": {"lastAttemptedVersion": spelt(last)}}));
            prop_assert_eq!(refuse_downgrade(&install, &spelt(next)).is_err(), next < last);
            install.set(&["metadata", "annotations", DOWNGRADABLE], "");
            prop_assert!(refuse_downgrade(&install, &spelt(next)).is_ok());
        }
    }
}
