//! Label selectors.

use serde::Deserialize;

use crate::application::fields;
use crate::data::Strings;

fields! {
    struct Selector {
        match_labels: Strings,
        match_expressions: Vec<Expression>,
    }

    struct Expression {
        key: String,
        operator: Operator,
        values: Vec<String>,
    }
}

#[derive(Clone, Default, Deserialize)]
pub enum Operator {
    #[default]
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Strings) -> bool {
        (self.match_labels.iter()).all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|it| it.matches(labels))
    }
}

impl Expression {
    pub fn matches(&self, labels: &Strings) -> bool {
        let value = labels.get(&self.key);
        let is_listed = value.is_some_and(|it| self.values.contains(it));
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}
