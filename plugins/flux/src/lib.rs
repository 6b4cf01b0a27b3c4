//! Reads a Flux repository as a stack, and renders its apps as Flux 2.9's controllers do.
//!
//! [`read`] makes an app of each Kustomization and HelmRelease. Their steps are `kustomize` or
//! `helm`, and before and after that [`render`], which does what only Flux would.

mod read;
mod steps;
mod value;

pub use read::read;
pub use steps::render;

belay_sdk::export_reader!(
    read,
    signatures: [
        "\napiVersion: kustomize.toolkit.fluxcd.io/",
        "\napiVersion: helm.toolkit.fluxcd.io/",
        "\napiVersion: \"kustomize.toolkit.fluxcd.io/",
        "\napiVersion: \"helm.toolkit.fluxcd.io/",
        "\napiVersion: 'kustomize.toolkit.fluxcd.io/",
        "\napiVersion: 'helm.toolkit.fluxcd.io/",
        "\"apiVersion\": \"kustomize.toolkit.fluxcd.io/",
        "\"apiVersion\":\"kustomize.toolkit.fluxcd.io/",
        "\"apiVersion\": \"helm.toolkit.fluxcd.io/",
        "\"apiVersion\":\"helm.toolkit.fluxcd.io/",
    ],
    kinds: [
        ("kustomize.toolkit.fluxcd.io", "*"),
        ("helm.toolkit.fluxcd.io", "*"),
        ("source.toolkit.fluxcd.io", "*"),
        ("source.extensions.fluxcd.io", "*"),
        ("fluxcd.controlplane.io", "ResourceSet"),
        ("", "ConfigMap"),
        ("", "Secret"),
    ],
);

belay_sdk::export_templater!(render, takes_values: false);
