//! Builds plugins into components, for a build script to embed.
//!
//! One nested cargo builds them all, in a target directory of its own: the outer one
//! is locked, and check, clippy, dev and release builds can all share this one.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TARGET: &str = "wasm32-unknown-unknown";
/// A directory of core modules built earlier, so that several checkouts need not each build them.
const PREBUILT: &str = "BELAY_PREBUILT_MODULES";
/// Names with commas between, if not all of the bundled plugins are wanted.
const ONLY: &str = "BELAY_ONLY_PLUGINS";
/// Starlark links `getrandom` without calling it, and the target has no source for it.
const NO_SYSTEM_RANDOM: &str = r#"--cfg=getrandom_backend="unsupported""#;

/// Builds the named examples of `plugins/components`, and has `finish` make the last changes to
/// each core module.
///
/// Writes `components.rs` to `OUT_DIR`: a slice of name, digest and bytes, which
/// is empty if the toolchain lacks the target.
pub fn embed(names: &[&str], finish: fn(Vec<u8>) -> Result<Vec<u8>>) -> Result<()> {
    let root = Path::new("../..").canonicalize()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut table = String::new();
    println!("cargo::rerun-if-env-changed={ONLY}");
    let (only, mut names) = (env::var(ONLY).ok(), names.to_vec());
    names.retain(|name| only.iter().all(|it| it.split(',').any(|it| it == *name)));
    if has_target()? {
        println!("cargo::rerun-if-env-changed={PREBUILT}");
        let modules = match env::var_os(PREBUILT) {
            Some(dir) => watch(dir.into()),
            None => {
                // OUT_DIR is TARGET_DIR/PROFILE/build/PACKAGE/out.
                let target_dir = out.ancestors().nth(4).unwrap_or(&out).join("plugins");
                compile(&root, &target_dir, &names, only.is_some())?
            }
        };
        for name in names {
            let module = fs::read(modules.join(format!("{}.wasm", name.replace('-', "_"))))?;
            let component = wit_component::ComponentEncoder::default()
                .validate(true)
                .module(&finish(module)?)?
                .encode()?;
            let digest = hex::encode(Sha256::digest(&component));
            let file = out.join(format!("{name}.wasm"));
            fs::write(&file, component)?;
            writeln!(
                table,
                "({name:?}, \"sha256:{digest}\", include_bytes!({file:?})),"
            )?;
        }
    } else {
        println!(
            "cargo::warning=building without the plugins {}: this toolchain has no {TARGET} \
             target. Run `./dev build`, or `rustup target add {TARGET}` and build again.",
            names.join(", ")
        );
    }
    Ok(fs::write(out.join("components.rs"), format!("&[{table}]"))?)
}

fn watch(path: PathBuf) -> PathBuf {
    println!("cargo::rerun-if-changed={}", path.display());
    path
}

fn has_target() -> Result<bool> {
    let rustc = Command::new(env::var("RUSTC")?)
        .args(["--print", "sysroot"])
        .output()?;
    let targets = Path::new(String::from_utf8(rustc.stdout)?.trim()).join("lib/rustlib");
    let present = targets.join(TARGET).join("lib").is_dir();
    if !present {
        // Adding the target must be enough to get the plugins on the next build.
        watch(targets);
    }
    Ok(present)
}

/// Returns the directory of the core modules.
fn compile(root: &Path, target_dir: &Path, names: &[&str], is_subset: bool) -> Result<PathBuf> {
    let workspace = root.join("plugins");
    watch(root.join("wit"));
    for entry in fs::read_dir(&workspace)? {
        let path = entry?.path();
        if !path.ends_with("target") {
            watch(path);
        }
    }
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(workspace)
        .args([
            "build",
            "--locked",
            "--release",
            "--package=belay-components",
        ])
        .args(names.iter().map(|name| format!("--example={name}")))
        .args(["--target", TARGET, "--target-dir"])
        .arg(target_dir);
    if is_subset {
        let features = names.iter().map(|name| format!("--features=belay-{name}"));
        cargo.arg("--no-default-features").args(features);
    }
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(is_for_the_host) {
            cargo.env_remove(name);
        }
    }
    cargo.env("CARGO_BUILD_BUILD_DIR", target_dir);
    let flags = [NO_SYSTEM_RANDOM, &hide_local_paths(root)];
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    let output = cargo.output()?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err(format!("cannot build the plugins for {TARGET}").into());
    }
    Ok(target_dir.join(TARGET).join("release/examples"))
}

/// Whether a variable tunes the outer build, and would break or needlessly redo this one.
fn is_for_the_host(variable: &str) -> bool {
    let prefixes = [
        "CARGO_PROFILE_",
        "CARGO_RESOLVER_FEATURE_",
        "CARGO_UNSTABLE_",
        "CLIPPY_",
        "RUSTC_BOOTSTRAP",
        "RUSTC_WORKSPACE_WRAPPER",
        "RUSTFLAGS",
    ];
    prefixes.iter().any(|prefix| variable.starts_with(prefix))
}

/// Panic messages hold source paths, and a digest should not depend on who built it.
fn hide_local_paths(root: &Path) -> String {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let remap = |from: &Path, to| format!("--remap-path-prefix={}={to}", from.display());
    let mut flags = vec![remap(root, "belay")];
    flags.extend(cargo_home.map(|home| remap(&home, "cargo")));
    flags.join("\x1f")
}
