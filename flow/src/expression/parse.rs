//! Reads an expression, by recursive descent.

use std::{
    cmp::Ordering::{Greater, Less},
    str::FromStr,
};

use serde_json::Value;

use super::{Comparison, Expression, Node};

const MAX_BYTES: usize = 2000;
const MAX_DEPTH: usize = 32;
/// `<=` must be tried before `<`, and `>=` before `>`.
const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::Order { wanted: Less, or_equal: true }),
    (">=", Comparison::Order { wanted: Greater, or_equal: true }),
    ("<", Comparison::Order { wanted: Less, or_equal: false }),
    (">", Comparison::Order { wanted: Greater, or_equal: false }),
];
/// Syntax from other languages, and what to write instead.
const HINTS: [(&str, &str); 5] = [
    ("=", "write =="),
    ("&&", "write and"),
    ("||", "write or"),
    ("!", "write not"),
    ("(", "there are no calls"),
];

type Parsed = Result<Node, String>;

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("it is longer than {MAX_BYTES} bytes"));
        }
        let mut parser = Parser { rest: text.trim(), depth: 0 };
        let node = parser.or()?;
        if parser.rest.is_empty() { Ok(Self(node)) } else { Err(parser.unexpected()) }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    fn unexpected(&self) -> String {
        let hint = HINTS.iter().find(|(start, _)| self.rest.starts_with(start));
        match (self.rest, hint) {
            ("", _) => "it ends too soon".into(),
            (rest, Some((_, hint))) => format!("{rest:.20?} cannot be read; {hint}"),
            (rest, None) => format!("{rest:.20?} cannot be read"),
        }
    }

    fn take_sign(&mut self, sign: &str) -> bool {
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn peek_run(&self, is_part: fn(char) -> bool) -> &'a str {
        self.rest.split(|c| !is_part(c)).next().unwrap_or_default()
    }

    fn take_word(&mut self, word: &str) -> bool {
        self.peek_run(is_in_word) == word && self.take_sign(word)
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }

    fn joined(
        &mut self,
        word: &str,
        part: fn(&mut Self) -> Parsed,
        join: fn(Vec<Node>) -> Node,
    ) -> Parsed {
        let mut nodes = vec![part(self)?];
        while self.take_word(word) {
            nodes.push(part(self)?);
        }
        Ok(join(nodes))
    }

    fn or(&mut self) -> Parsed {
        self.joined("or", |it| it.joined("and", Self::not, Node::And), Node::Or)
    }

    fn not(&mut self) -> Parsed {
        if self.take_word("not") {
            return Ok(Node::Not(self.nested(Self::not)?.into()));
        }
        let first = self.sum()?;
        let mut rest = Vec::new();
        while let Some((_, comparison)) =
            COMPARISONS.into_iter().find(|(sign, _)| self.take_sign(sign))
        {
            rest.push((comparison, self.sum()?));
        }
        Ok(if rest.is_empty() { first } else { Node::Compare(first.into(), rest) })
    }

    fn sum(&mut self) -> Parsed {
        let mut terms = vec![self.term()?];
        // A minus sign is left to its term.
        while self.take_sign("+") || self.rest.starts_with('-') {
            terms.push(self.term()?);
        }
        Ok(Node::Sum(terms))
    }

    fn term(&mut self) -> Parsed {
        if self.take_sign("-") {
            return Ok(Node::Negative(self.nested(Self::term)?.into()));
        } else if self.take_sign("(") {
            let node = self.nested(Self::or)?;
            return if self.take_sign(")") { Ok(node) } else { Err(self.unexpected()) };
        } else if self.rest.starts_with(['"', '\'']) {
            return self.text();
        }
        let is_number = self.rest.starts_with(|c: char| c.is_ascii_digit());
        let word =
            self.peek_run(if is_number { |c| is_in_word(c) || c == '.' } else { is_in_word });
        let node = match word {
            _ if is_number => {
                Node::Literal(Value::Number(word.parse().map_err(|_| self.unexpected())?))
            }
            "" | "and" | "or" | "not" => return Err(self.unexpected()),
            "True" => Node::Literal(true.into()),
            "False" => Node::Literal(false.into()),
            "None" => Node::Literal(Value::Null),
            name => Node::Name(name.into()),
        };
        self.take_sign(word);
        Ok(node)
    }

    fn text(&mut self) -> Parsed {
        let mut chars = self.rest.chars();
        let quote = chars.next();
        let mut text = String::new();
        loop {
            match chars.next().ok_or("a quote is not closed")? {
                c if Some(c) == quote => break,
                '\\' => match chars.next() {
                    Some('n') => text.push('\n'),
                    Some('t') => text.push('\t'),
                    Some(c @ ('"' | '\'' | '\\')) => text.push(c),
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                c => text.push(c),
            }
        }
        self.rest = chars.as_str().trim_start();
        Ok(Node::Literal(text.into()))
    }
}
