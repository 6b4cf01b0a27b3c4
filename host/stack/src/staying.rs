//! Decides whether an app that has left its stack is spared by a prune. No I/O.

use crate::expand::MOST_ROUNDS;

/// An app as the stack has it now or, if it has left, as it was recorded.
#[derive(Clone, Copy, Default)]
pub struct Kin<'a> {
    pub name: &'a str,
    pub has_left: bool,
    /// It deletes the objects that leave it.
    pub prunes: bool,
    pub stays: Option<&'a str>,
    pub parent: Option<&'a str>,
}

/// `find` looks up a parent.
pub fn why_it_stays<'a>(
    mut app: Kin<'a>,
    find: impl Fn(&str) -> Option<Kin<'a>>,
) -> Option<String> {
    if let Some(reason) = app.stays {
        return Some(reason.into());
    }
    for _ in 0..MOST_ROUNDS {
        let Some(parent) = find(app.parent?) else {
            break;
        };
        let name = parent.name;
        if !parent.has_left {
            return (!parent.prunes).then(|| format!("app {name} above it does not prune"));
        } else if parent.stays.is_some() {
            return Some(format!("app {name} above it stays"));
        }
        app = parent;
    }
    Some("there is no telling whether the app above it would prune it".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_goes_only_if_all_above_it_let_it() {
        let app = |name, has_left, prunes, stays, parent| Kin {
            name,
            has_left,
            prunes,
            stays,
            parent,
        };
        let all = [
            app("pruning", false, true, Some("if it left"), None),
            app("keeping", false, false, None, None),
            app("kept", true, true, Some("marked"), Some("pruning")),
            app("pruned", true, true, None, Some("pruning")),
            app("below-kept", true, true, None, Some("kept")),
            app("loop", true, true, None, Some("loop")),
        ];
        let cases = [
            (None, false),
            (Some("pruning"), false),
            (Some("pruned"), false),
            (Some("keeping"), true),
            (Some("kept"), true),
            (Some("below-kept"), true),
            (Some("unknown"), true),
            (Some("loop"), true),
        ];
        for (parent, want) in cases {
            let find = |name: &str| all.iter().find(|it| it.name == name).copied();
            let reason = why_it_stays(app("a", true, true, None, parent), find);
            assert_eq!(reason.is_some(), want, "{parent:?}");
        }
    }
}
