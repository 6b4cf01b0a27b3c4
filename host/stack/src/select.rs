//! Chooses apps by their labels. No I/O.

use std::str::FromStr;

use anyhow::{Context, Result, bail};

use crate::{App, Stack};

/// `KEY=VALUE` and `KEY!=VALUE` with commas between, all of which must hold. A bare word is a name.
#[derive(Clone, Debug)]
pub struct Selector {
    text: String,
    terms: Vec<(String, bool, String)>,
}

impl FromStr for Selector {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let terms = text.split(',').map(|term| {
            let (key, value) = term.split_once('=').unwrap_or(("name", term));
            let (key, is_equal) = key.strip_suffix('!').map_or((key, true), |it| (it, false));
            let (key, value) = (key.trim(), value.trim_start_matches('=').trim());
            let term = (!key.is_empty() && !value.is_empty())
                .then(|| (key.into(), is_equal, value.into()));
            term.context("it must read KEY=VALUE or KEY!=VALUE, with commas between")
        });
        Ok(Self {
            text: text.into(),
            terms: terms.collect::<Result<_>>()?,
        })
    }
}

impl Selector {
    pub fn selects(&self, app: &App) -> bool {
        self.terms.iter().all(|(key, is_equal, wanted)| {
            let own = match key.as_str() {
                "name" => Some(app.name()),
                "namespace" => app.namespace(),
                _ => None,
            };
            let label = app.member.labels.get(key).map(String::as_str);
            [own, label].contains(&Some(wanted)) == *is_equal
        })
    }

    /// Whether it asks for this very app, by its name.
    pub fn names(&self, app: &App) -> bool {
        self.selects(app)
            && self
                .terms
                .iter()
                .any(|(key, is_equal, _)| key == "name" && *is_equal)
    }
}

impl Stack {
    /// The places of the apps that any of `selectors` selects, in order. With none, of all apps.
    pub fn select(&self, selectors: &[Selector], with_needs: bool) -> Result<Vec<usize>> {
        let is_chosen = |app| selectors.is_empty() || selectors.iter().any(|it| it.selects(app));
        let mut chosen = Vec::from_iter(self.apps.iter().map(is_chosen));
        if !chosen.contains(&true) {
            let flags = Vec::from_iter(selectors.iter().map(|it| format!("-l {}", it.text)));
            // An app that makes apps has made none if it failed.
            let failed = self
                .apps
                .iter()
                .find_map(|it| Some((it.title(), it.rendered()?.error.as_ref()?)));
            let advice = match failed {
                Some((title, error)) => {
                    format!("{title} may be the one that makes it, and has failed: {error}")
                }
                None => "`belay stack list` shows their labels".into(),
            };
            bail!("no app of the stack matches {}; {advice}", flags.join(" "));
        }
        for (place, app) in self.apps.iter().enumerate().rev() {
            if with_needs && chosen[place] {
                app.needs.iter().for_each(|it| chosen[*it] = true);
            }
        }
        Ok((0..chosen.len()).filter(|it| chosen[*it]).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn all_terms_must_hold() {
        let member = json!({"spec": {"name": "web", "target": {"namespace": "shop"}}, "labels": {"tier": "front"}});
        let app = App {
            member: std::sync::Arc::new(serde_json::from_value(member).unwrap()),
            needs: Vec::new(),
            rendered: None,
        };
        let cases = [
            ("web", true, true),
            ("name=web,namespace=shop", true, true),
            ("name=web,tier=back", false, false),
            ("name!=db", true, false),
            ("tier==front", true, false),
            ("team!=a", true, false),
            ("tier!=front", false, false),
        ];
        for (text, selects, names) in cases {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(
                (selector.selects(&app), selector.names(&app)),
                (selects, names),
                "{text}"
            );
        }
        for text in ["", "a=", "=b", "a=b,"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
