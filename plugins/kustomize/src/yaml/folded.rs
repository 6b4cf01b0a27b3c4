//! What becomes of a scalar after `>` when Kustomize writes an object out and reads it again.

use super::scalar::needs_escape;
use super::{Data, Node};

impl Node {
    /// go-yaml doubles the break after each plain line, though a reader folds none before an indented one.
    pub fn refold(&mut self) {
        match &mut self.data {
            Data::List(items) => items.iter_mut().for_each(Self::refold),
            Data::Map(map) => map.values_mut().for_each(Self::refold),
            Data::Scalar(scalar) if self.layout.is_folded && stays_folded(&scalar.text) => {
                let (mut text, mut follows_plain) = (String::new(), false);
                for line in scalar.text.split_inclusive('\n') {
                    let is_indented = line.starts_with([' ', '\t']);
                    text.extend((follows_plain && is_indented).then_some('\n'));
                    text.push_str(line);
                    follows_plain = !is_indented && (follows_plain || line != "\n");
                }
                scalar.text = text;
            }
            Data::Scalar(_) => {}
        }
    }
}

/// Any other text is written in quotes, or without the doubling.
fn stays_folded(text: &str) -> bool {
    !text.trim_start_matches('\n').starts_with([' ', '\t'])
        && !text.contains(|it| needs_escape(it) && !matches!(it, '\n' | '\t'))
        && !text.contains(" \n")
        && !text.ends_with(' ')
}
