//! Joins `valuesInline` and a values file, as Kustomize does before Helm sees either.

use crate::yaml::{Data, Map, Node, Scalar, Style, Type};

const DIRECTIVE: &str = "$patch";

/// A kustomization is YAML 1.1, where `yes` is true even as a key, and its dates stay as they are written.
pub fn inline(values: &Node) -> Node {
    let entry = |(key, value): (&String, &Node)| {
        let is_plain = value.layout.key_style == Style::Plain;
        let truth = Scalar::plain(key).as_old_boolean().filter(|_| is_plain);
        (
            truth.map_or(key.clone(), |it| it.to_string()),
            inline(value),
        )
    };
    match &values.data {
        Data::Map(map) => Data::Map(map.iter().map(entry).collect()).into(),
        Data::List(items) => Data::List(items.iter().map(inline).collect()).into(),
        Data::Scalar(scalar) => match (scalar.as_old_boolean(), scalar.declared) {
            (Some(truth), _) => Scalar::plain(truth.to_string()).into(),
            (_, Some(Type::Timestamp)) => Scalar::string(&scalar.text).into(),
            (_, Some(Type::Null)) => Scalar::plain("null").into(),
            _ => values.clone(),
        },
    }
}

/// A null in `strong` removes the key, and so lets the chart's own default back in.
pub fn merged(weak: Option<&Node>, strong: Option<&Node>) -> Option<Node> {
    let top = strong.or(weak)?;
    let Some(own) = top.map() else {
        let is_dropped = top.is_null() && (strong.is_some() || top.spelling().is_empty());
        return (!is_dropped).then(|| top.clone());
    };
    let strong = strong.and_then(Node::map);
    let weak = match strong.and_then(|it| it.get(DIRECTIVE)).map(Node::spelling) {
        Some("delete") => return None,
        Some("replace") => None,
        _ => weak.and_then(Node::map),
    };
    let keys = own.keys().chain(weak.into_iter().flat_map(Map::keys));
    let keys = std::collections::BTreeSet::from_iter(keys.filter(|it| *it != DIRECTIVE));
    let entries = keys.into_iter().filter_map(|key| {
        let value = merged(
            weak.and_then(|it| it.get(key)),
            strong.and_then(|it| it.get(key)),
        );
        Some((key.clone(), value?))
    });
    Some(Data::Map(entries.collect()).into())
}
