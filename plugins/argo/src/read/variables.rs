//! The variables that Argo CD expands in parameters, paths of values, images and labels.

use std::cell::Cell;

use crate::application::Source;

pub struct Variables<'a> {
    pub app: &'a str,
    pub namespace: &'a str,
    pub project: &'a str,
    pub source: &'a Source,
    /// What its `targetRevision` stands for, if that is known.
    pub revision: Option<String>,
    /// Set once a text has asked for it in vain.
    pub lacks_revision: Cell<bool>,
}

impl Variables<'_> {
    /// As Go's `os.Expand`: a variable that is not known is empty, and `$$` is `$`.
    pub fn expand(&self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            let braced = rest.strip_prefix('{').and_then(|it| it.split_once('}'));
            let is_special = |it: char| "*#$@!?-".contains(it) || it.is_ascii_digit();
            let end = match rest.starts_with(is_special) {
                true => Some(1),
                false => rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_'),
            };
            let (name, after) = braced.unwrap_or(rest.split_at(end.unwrap_or(rest.len())));
            expanded.extend([before, self.get(name)]);
            text = after;
        }
        expanded + text
    }

    fn get(&self, name: &str) -> &str {
        match name.strip_prefix("ARGOCD_APP_") {
            _ if matches!(name, "" | "$") => "$",
            Some("NAME") => self.app,
            Some("NAMESPACE") => self.namespace,
            Some("PROJECT_NAME") => self.project,
            Some("SOURCE_REPO_URL") => &self.source.url,
            Some("SOURCE_PATH") => self.source.path.as_deref().unwrap_or_default(),
            Some("SOURCE_TARGET_REVISION") => &self.source.target_revision,
            Some("REVISION") => self.revision(usize::MAX),
            Some("REVISION_SHORT") => self.revision(7),
            Some("REVISION_SHORT_8") => self.revision(8),
            _ => "",
        }
    }

    fn revision(&self, length: usize) -> &str {
        self.lacks_revision.set(self.revision.is_none());
        let revision = self.revision.as_deref().unwrap_or("unknown");
        revision.get(..length).unwrap_or(revision)
    }
}
