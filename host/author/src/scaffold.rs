//! Makes the directory of a new plugin, with its own copy of the WIT and the SDK in `belay/`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::check_name;

type Files = &'static [(&'static str, &'static str)];

/// These keep their places relative to each other, as the SDK finds the WIT by its path.
const WIT: Files = include!(concat!(env!("OUT_DIR"), "/wit.rs"));
const SDK: Files = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const SDK_MANIFEST: &str = include_str!(concat!(env!("OUT_DIR"), "/sdk.toml"));

#[derive(Clone, Copy)]
pub enum Kind {
    WaitRule,
    Templater,
    Reader,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    Python,
}

impl Kind {
    /// In the WIT.
    fn world(self) -> &'static str {
        match self {
            Self::WaitRule => "wait-rule",
            Self::Templater => "templater",
            Self::Reader => "reader",
        }
    }
}

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../templates/", $path))
    };
}

/// Makes `./NAME`, which must not exist. Returns the files that the author will edit, code first.
pub fn scaffold(name: &str, kind: Kind, language: Language) -> Result<Vec<PathBuf>> {
    check_name(name)?;
    let root = Path::new(name);
    fs::create_dir(root).with_context(|| format!("cannot make the directory `{name}`"))?;
    let mut own = Vec::new();
    for (path, text) in templates(kind, language) {
        let text = text
            .replace("@NAME@", name)
            .replace("@WORLD@", kind.world());
        own.push(write(root.join(path), &text)?);
    }
    let mut carried = WIT.to_vec();
    if language == Language::Rust {
        carried.extend(SDK);
        carried.push(("plugins/sdk/Cargo.toml", SDK_MANIFEST));
    }
    for (path, text) in carried {
        write(root.join("belay").join(path), text)?;
    }
    Ok(own)
}

fn templates(kind: Kind, language: Language) -> Vec<(&'static str, &'static str)> {
    let code = match (language, kind) {
        (Language::Rust, Kind::WaitRule) => ("src/lib.rs", template!("rust/rule.rs")),
        (Language::Rust, Kind::Templater) => ("src/lib.rs", template!("rust/templater.rs")),
        (Language::Rust, Kind::Reader) => ("src/lib.rs", template!("rust/reader.rs")),
        (Language::Python, Kind::Reader) => ("app.py", template!("python/reader.py")),
        (Language::Python, Kind::WaitRule) => ("app.py", template!("python/rule.py")),
        (Language::Python, Kind::Templater) => ("app.py", template!("python/templater.py")),
    };
    let fixtures: Files = match kind {
        Kind::WaitRule => &[("fixtures/widget.yaml", template!("fixtures/widget.yaml"))],
        Kind::Reader => &[
            ("fixtures/stack.yaml", template!("fixtures/stack.yaml")),
            ("fixtures/shop/apps.txt", "web db\ndb\n"),
            ("fixtures/shop/db/db.yaml", template!("fixtures/db.yaml")),
            ("fixtures/shop/web/web.yaml", template!("fixtures/web.yaml")),
        ],
        Kind::Templater => &[
            ("fixtures/shop.yaml", template!("fixtures/shop.yaml")),
            (
                "fixtures/shop/settings.yaml",
                template!("fixtures/settings.yaml"),
            ),
        ],
    };
    let project: Files = match language {
        Language::Rust => &[
            ("Cargo.toml", template!("rust/manifest.toml")),
            (".gitignore", "/target\n/*.wasm\ncosign.key\n"),
        ],
        Language::Python => &[
            ("plugin.json", template!("python/plugin.json")),
            (".gitignore", "__pycache__\n/*.wasm\ncosign.key\n"),
        ],
    };
    [&[code], fixtures, project].concat()
}

fn write(path: PathBuf, text: &str) -> Result<PathBuf> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write `{}`", path.display()))?;
    Ok(path)
}
