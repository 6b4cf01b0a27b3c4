//! Decrypts one file in place, and checks that nothing in it was changed since.

use std::ops::Range;

use belay_sdk::Failure;
use belay_sdk::template::Host;
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};

use crate::data_key::Opener;
use crate::outline::{Format, Outline, Scalar};
use crate::sealed::{DataKey, Opened, START};
use crate::{lines, placeholder};

type Edit = (Range<usize>, String);

pub fn file(
    name: &str,
    text: &str,
    opener: &mut Opener,
    host: &mut dyn Host,
) -> Result<Vec<u8>, Failure> {
    let outline = Outline::of(name, text)?;
    let of_file = |problem: String| Failure::new(format!("cannot decrypt `{name}`: {problem}"));
    let metadata = &outline.metadata;
    let key = match opener.data_key(metadata, host).map_err(of_file)? {
        Ok(key) => Some(key),
        Err(why) => {
            let mac = metadata.setting("mac").unwrap_or_default();
            let lack = json!({"file": name, "mac": mac, "why": why});
            allows(host, "sops.without-key", &lack)
                .then_some(())
                .ok_or_else(|| of_file(why))?;
            None
        }
    };
    let (mut mac, covers_all) = (
        Sha512::new(),
        metadata.setting("mac_only_encrypted") != Some("true"),
    );
    if !covers_all {
        mac.update(Sha256::digest("sops"));
    }
    let mut edits: Vec<Edit> = outline
        .sections
        .iter()
        .map(|it| (it.clone(), String::new()))
        .collect();
    let mut whole = Vec::new();
    for scalar in outline.scalars.iter().filter(|it| !it.is_key) {
        if !scalar.text.starts_with(START) {
            scalar.text.as_bytes().clone_into(&mut whole);
            mac.update(if covers_all {
                as_hashed(scalar)
            } else {
                String::new()
            });
            continue;
        }
        let damaged = || {
            Failure::new("this value cannot be decrypted: it was moved or changed")
                .at(name, scalar.line)
        };
        let opened = match (&key, outline.format) {
            (Some(key), _) => key.open(&scalar.text, &place(&scalar.path)),
            (None, Format::Binary) => placeholder::of(&scalar.text, &[name.into()]),
            (None, _) => placeholder::of(&scalar.text, &scalar.path),
        };
        let opened = opened.ok_or_else(damaged)?;
        if opened.kind == "comment" {
            // In a list, it stands as an item.
            let dash = text[..scalar.range.start].rfind('-').ok_or_else(damaged)?;
            edits.push((dash..scalar.range.end, format!("#{}", comment(&opened))));
            continue;
        }
        mac.update(&opened.bytes);
        let written = match outline.format {
            Format::Binary => {
                whole = opened.bytes;
                continue;
            }
            Format::Yaml => opened.yaml(),
            format => (str::from_utf8(&opened.bytes).ok()).map(|it| lines::written(format, it)),
        };
        edits.push((scalar.range.clone(), written.ok_or_else(damaged)?));
    }
    let stated = (metadata
        .setting("mac")
        .zip(metadata.setting("lastmodified")))
    .and_then(|(mac, time)| key.as_ref()?.open(mac, time));
    let is_changed =
        stated.is_none_or(|it| it.bytes != hex::encode_upper(mac.finalize()).as_bytes());
    if key.is_some() && is_changed && !allows(host, "sops.without-mac", &Value::Null) {
        return Err(of_file(
            "its MAC does not match, so it was changed without sops, as by a merge; restore it, and make the change with `sops edit`".into(),
        ));
    }
    edits.extend(comments(text, &outline, key.as_ref()));
    Ok(match outline.format {
        Format::Binary => whole,
        _ => edited(text, edits).into(),
    })
}

fn allows(host: &mut dyn Host, call: &str, argument: &Value) -> bool {
    (host.call(call, &argument.to_string())).is_ok_and(|answer| answer == "true")
}

fn place(path: &[String]) -> String {
    path.join(":") + ":"
}

/// A value that is not encrypted, as sops spells it for the MAC.
fn as_hashed(scalar: &Scalar) -> String {
    let text = scalar.text.as_str();
    let is_float =
        text.contains(['.', 'e']) && text.starts_with(|it: char| it.is_ascii_digit() || it == '-');
    match text {
        _ if !scalar.is_plain => text.into(),
        "" | "~" | "null" => String::new(),
        "true" => "True".into(),
        "false" => "False".into(),
        ".inf" => "+Inf".into(),
        "-.inf" => "-Inf".into(),
        ".nan" => "NaN".into(),
        _ => match text.parse::<f64>() {
            Ok(number) if is_float && number.is_finite() => number.to_string(),
            _ => text.into(),
        },
    }
}

fn comment(opened: &Opened) -> String {
    String::from_utf8_lossy(&opened.bytes).replace(['\n', '\r'], " ")
}

/// Comments matter, as ytt's annotations are comments. Each was sealed for one of the
/// maps around the scalar before or after it.
fn comments(text: &str, outline: &Outline, key: Option<&DataKey>) -> Vec<Edit> {
    let mark = if outline.format == Format::Ini {
        "; "
    } else {
        "#"
    };
    let decrypt = |(start, _)| {
        text[..start].ends_with(mark).then_some(())?;
        let end = start + text.get(start..)?.find(']')? + 1;
        let earlier = outline.scalars.partition_point(|it| it.range.start < start);
        let near = outline
            .scalars
            .iter()
            .skip(earlier.saturating_sub(1))
            .take(2);
        let mut places = near
            .flat_map(|it| {
                (0..=it.path.len())
                    .rev()
                    .map(|length| place(&it.path[..length]))
            })
            .chain([place(&[])]);
        let opened = match key {
            Some(key) => places.find_map(|place| key.open(&text[start..end], &place))?,
            None => placeholder::of(&text[start..end], &[])?,
        };
        Some((start..end, comment(&opened)))
    };
    text.match_indices(START).filter_map(decrypt).collect()
}

fn edited(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut done) = (String::new(), 0);
    for (range, replacement) in edits {
        if let Some(between) = text.get(done..range.start) {
            result.extend([between, &replacement]);
            done = range.end;
        }
    }
    result + &text[done..]
}
