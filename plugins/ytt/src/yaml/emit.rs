//! Writes YAML byte for byte as ytt does, since `yaml.encode` feeds ConfigMaps and hashes.

use belay_go::number::float;
use belay_go::yaml::{block_header, escape, fits_plain, is_break, is_escaped, is_printable};

use super::{Item, Kind, Node};

/// A longer key is written after a `?`.
const MAX_SIMPLE_KEY: usize = 128;

/// A document set becomes its documents that are not empty, with `---` between them.
pub fn emit(node: &Node) -> String {
    let mut writer = Writer(String::new());
    if node.kind() != Some(Kind::Documents) {
        writer.value(node, 0);
        return writer.0;
    }
    for document in node.items().iter().filter(|item| !item.value.is_empty()) {
        if !writer.0.is_empty() {
            writer.0.push_str("---\n");
        }
        writer.value(&document.value, 0);
    }
    writer.0
}

struct Writer(String);

impl Writer {
    /// Goes on from where the text ends, and ends its last line. Further items start at `indent`.
    fn value(&mut self, node: &Node, indent: usize) {
        if node.items().is_empty() {
            return self.leaf(node, indent.max(2));
        }
        for item in node.items() {
            self.indent(indent);
            if node.kind() == Some(Kind::Map) {
                self.entry(item, indent);
            } else {
                self.0.push_str("- ");
                self.value(&item.value, indent + 2);
            }
        }
    }

    fn entry(&mut self, Item { key, value, .. }: &Item, indent: usize) {
        let is_long = |text: &str| text.len() > MAX_SIMPLE_KEY || text.contains(is_break);
        if !key.items().is_empty() || key.as_str().is_some_and(is_long) {
            for (indicator, node) in [("? ", key), (": ", value)] {
                self.indent(indent);
                self.0.push_str(indicator);
                self.value(node, indent + 2);
            }
            return;
        }
        self.inline(key);
        let is_leaf = value.items().is_empty();
        self.0.push_str(if is_leaf { ": " } else { ":\n" });
        let is_flush = !is_leaf && value.kind() == Some(Kind::Array);
        self.value(value, if is_flush { indent } else { indent + 2 });
    }

    fn indent(&mut self, indent: usize) {
        if self.0.ends_with('\n') {
            self.0.extend(std::iter::repeat_n(' ', indent));
        }
    }

    fn leaf(&mut self, node: &Node, indent: usize) {
        match node.as_str() {
            Some(text) if text.contains('\n') && fits_block(text) => self.block(text, indent),
            _ => {
                self.inline(node);
                self.0.push('\n');
            }
        }
    }

    fn block(&mut self, text: &str, indent: usize) {
        self.0.extend([&block_header(text), "\n"]);
        for line in text.split_terminator('\n') {
            if !line.is_empty() {
                self.indent(indent);
            }
            self.0.extend([line, "\n"]);
        }
    }

    fn inline(&mut self, node: &Node) {
        match node {
            Node::Null => self.0.push_str("null"),
            Node::Bool(value) => self.0.push_str(&value.to_string()),
            Node::Int(value) => self.0.push_str(&value.to_string()),
            Node::Float(value) => self.0.push_str(match &*float(*value, 'g', None) {
                "+Inf" => ".inf",
                "-Inf" => "-.inf",
                "NaN" => ".nan",
                text => text,
            }),
            Node::Str(text) if belay_yaml::looks_typed(text) || text.contains(needs_escape) => {
                self.double_quoted(text);
            }
            // Left plain, it would read back as a merge.
            Node::Str(text) if &**text == "<<" => self.double_quoted(text),
            Node::Str(text) if fits_plain(text) => self.0.push_str(text),
            Node::Str(text) => self.0.extend(["'", &text.replace('\'', "''"), "'"]),
            Node::Collection(Kind::Map, _) => self.0.push_str("{}"),
            Node::Collection(..) => self.0.push_str("[]"),
        }
    }

    fn double_quoted(&mut self, text: &str) {
        self.0.push('"');
        for c in text.chars() {
            match is_escaped(c) {
                true => self.0.push_str(&escape(c)),
                false => self.0.push(c),
            }
        }
        self.0.push('"');
    }
}

fn needs_escape(c: char) -> bool {
    !is_printable(c) || is_break(c)
}

fn fits_block(text: &str) -> bool {
    !text.ends_with(' ')
        && !text.contains(" \n")
        && !text.contains(|c| c != '\n' && needs_escape(c))
}
