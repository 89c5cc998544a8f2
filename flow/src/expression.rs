//! The expressions of `calculation`: a small part of Python, with Python's results.

mod parse;

use std::cmp::Ordering;

use serde_json::Value;

use crate::Variables;

/// Limits concatenation, since a loop of assigns can double a text each time.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// A parsed expression.
#[derive(Debug)]
pub struct Expression(Node);

#[derive(Debug)]
enum Node {
    Literal(Value),
    Name(String),
    Not(Box<Node>),
    Negative(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    /// `a < b < c` is `a < b and b < c`.
    Compare(Box<Node>, Vec<(Comparison, Node)>),
    Sum(Vec<Node>),
}

#[derive(Clone, Copy, Debug)]
enum Comparison {
    Equal,
    NotEqual,
    /// It holds if the two are ordered so, or with `or_equal` the same.
    Order {
        wanted: Ordering,
        or_equal: bool,
    },
}

impl Expression {
    /// A name that is not set is `None`. What Python would fail on is false, or `None` for a sum.
    pub fn evaluate(&self, variables: &Variables) -> Value {
        self.0.evaluate(variables)
    }

    /// Whether its value counts as true.
    pub fn holds(&self, variables: &Variables) -> bool {
        is_true(&self.evaluate(variables))
    }

    /// The variables that it reads.
    pub(crate) fn names(&self) -> Vec<&str> {
        self.0.names()
    }
}

impl Node {
    fn evaluate(&self, variables: &Variables) -> Value {
        let first_that_is = |nodes: &[Self], wanted| {
            let mut last = Value::Null;
            for node in nodes {
                last = node.evaluate(variables);
                if is_true(&last) == wanted {
                    break;
                }
            }
            last
        };
        match self {
            Self::Literal(value) => value.clone(),
            Self::Name(name) => variables.get(name).cloned().unwrap_or_default(),
            Self::Not(node) => Value::Bool(!is_true(&node.evaluate(variables))),
            Self::Negative(node) => negative(&node.evaluate(variables)).unwrap_or_default(),
            Self::And(nodes) => first_that_is(nodes, false),
            Self::Or(nodes) => first_that_is(nodes, true),
            Self::Compare(first, rest) => {
                let mut left = first.evaluate(variables);
                Value::Bool(rest.iter().all(|(comparison, node)| {
                    let left_before = std::mem::replace(&mut left, node.evaluate(variables));
                    comparison.holds(&left_before, &left)
                }))
            }
            Self::Sum(nodes) => {
                let terms = nodes.iter().map(|node| node.evaluate(variables));
                terms.reduce(|sum, term| add(&sum, &term).unwrap_or_default()).unwrap_or_default()
            }
        }
    }

    fn names(&self) -> Vec<&str> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Name(name) => vec![name],
            Self::Not(node) | Self::Negative(node) => node.names(),
            Self::And(nodes) | Self::Or(nodes) | Self::Sum(nodes) => {
                nodes.iter().flat_map(Self::names).collect()
            }
            Self::Compare(first, rest) => first
                .names()
                .into_iter()
                .chain(rest.iter().flat_map(|(_, node)| node.names()))
                .collect(),
        }
    }
}

impl Comparison {
    fn holds(self, left: &Value, right: &Value) -> bool {
        match self {
            Self::Equal => are_equal(left, right),
            Self::NotEqual => !are_equal(left, right),
            Self::Order { wanted, or_equal } => {
                order(left, right).is_some_and(|it| it == wanted || (or_equal && it.is_eq()))
            }
        }
    }
}

pub(crate) fn are_equal(left: &Value, right: &Value) -> bool {
    order(left, right).map_or(left == right, Ordering::is_eq)
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    if let Some((left, right)) = left.as_str().zip(right.as_str()) {
        return Some(left.cmp(right));
    }
    // As floats, two long ids could pass for the same.
    let exact = whole(left).zip(whole(right)).map(|(left, right)| left.cmp(&right));
    exact.or_else(|| number(left)?.partial_cmp(&number(right)?))
}

fn whole(value: &Value) -> Option<i64> {
    value.as_i64().or(value.as_bool().map(i64::from))
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}

fn negative(value: &Value) -> Option<Value> {
    whole(value)
        .and_then(i64::checked_neg)
        .map(Value::from)
        .or_else(|| Some((-number(value)?).into()))
}

fn add(left: &Value, right: &Value) -> Option<Value> {
    if let Some((left, right)) = left.as_str().zip(right.as_str()) {
        return (left.len() + right.len() <= MAX_TEXT_BYTES).then(|| [left, right].concat().into());
    }
    let exact = whole(left).zip(whole(right)).and_then(|(left, right)| left.checked_add(right));
    exact.map(Value::from).or_else(|| Some((number(left)? + number(right)?).into()))
}

fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(_) | Value::Number(_) => number(value) != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn value(text: &str) -> Result<Value, String> {
        let variables = json!({ "n": 5, "s": "tea", "yes": true, "id": 9_007_199_254_740_993_i64 });
        Ok(text.parse::<Expression>()?.evaluate(variables.as_object().unwrap()))
    }

    #[test]
    fn the_results_are_those_of_python() {
        let cases = json!({
            "n > 4.5 and s == 'tea'": true, "1 < n < 5": false, "not n == 5 or s": "tea", "yes == 1": true,
            "unset == None": true, "unset > 5": false, "unset <= 5": false, "n == \"5\"": false,
            "n - 1 - -2": 6, "(n + 0.5) >= 5.5": true, "s + \"s\"": "teas", "unset + 1": null,
            "id == 9007199254740992": false, "(unset or 0) + 1": 1, "'a\\'b' == \"a'b\"": true,
        });
        for (text, result) in cases.as_object().unwrap() {
            assert_eq!(value(text).as_ref(), Ok(result), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let deep = "(".repeat(40);
        let long = "n or ".repeat(1000);
        for (text, cause) in [
            ("n = 5", "write =="),
            ("len(s) > 1", "no calls"),
            ("s == \"tea", "not closed"),
            ("n >", "ends too soon"),
            ("n && yes", "write and"),
            ("n 5", "\"5\""),
            (&deep, "nested"),
            (&long, "longer"),
            ("", "ends too soon"),
        ] {
            let error = value(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn not_turns_any_expression_round(text in r"(n|s|unset|1\.5|'é'|None)( (and|or|==|<|>=|\+|-) -?(n|s|yes|0|\(not n\))){0,6}") {
            prop_assert_eq!(value(&format!("not ({text})")), Ok(json!(!is_true(&value(&text).unwrap()))));
        }
    }
}
