//! Changes one key in the text of a config, and keeps its comments and layout.

use hansa_config_schema::Kind;
use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::Value;

use super::Problem;

/// Splits `a.b`, `a[0].b` and `a["x.y"].b` into their parts.
pub(super) fn parts(key: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut quoted = false;
    for c in key.trim().chars().chain(['.']) {
        match c {
            '"' | '\'' => quoted = !quoted,
            '.' | '[' | ']' if !quoted => parts.push(std::mem::take(&mut part)),
            c => part.push(c),
        }
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// Sets `key` to `typed`, which is JSON5 or else plain text.
pub(super) fn set(text: &str, schema: &Kind, key: &str, typed: &str) -> Result<String, Problem> {
    let root = parse(text)?;
    root.object_value_or_set();
    let parts = parts(key);
    let root_value = root.value().filter(|_| !parts.is_empty());
    let node = root_value.ok_or_else(|| Problem::new("", "name a key, such as gateway.port"))?;
    put(&node, schema, &parts, typed).map_err(|message| Problem::new(key, message))?;
    Ok(root.to_string())
}

/// The text without the key that `path` leads to, if it has that key.
pub(crate) fn unset(text: &str, schema: &Kind, path: &[&str]) -> Result<Option<String>, Problem> {
    let root = parse(text)?;
    let mut property: Option<CstObjectProp> = None;
    let mut kind = schema;
    for part in path {
        let object = property.map_or_else(|| root.object_value(), |it| it.object_value());
        let Some((object, (name, inner))) = object.zip(kind.child(part)) else { return Ok(None) };
        let Some(found) = find(&object, kind, name) else { return Ok(None) };
        property = Some(found);
        kind = inner;
    }
    Ok(property.map(CstObjectProp::remove).map(|()| root.to_string()))
}

fn parse(text: &str) -> Result<CstRootNode, Problem> {
    CstRootNode::parse(text, &ParseOptions::default())
        .map_err(|error| Problem::new("", format!("{error}; mend it with `hansa config edit`")))
}

/// The key `name`, however it is spelt.
fn find(object: &CstObject, kind: &Kind, name: &str) -> Option<CstObjectProp> {
    let same = |spelt: String| kind.child(&spelt).is_some_and(|(proper, _)| proper == name);
    object.properties().into_iter().find(|property| property.decoded_name().is_some_and(same))
}

fn put(node: &CstNode, kind: &Kind, path: &[String], typed: &str) -> Result<(), String> {
    let Some((part, rest)) = path.split_first() else { return Ok(()) };
    let (name, inner) =
        kind.child(part).ok_or_else(|| format!("{part}: {}", kind.unknown(part)))?;
    if let Some(array) = node.as_array() {
        let items = array.elements();
        let position = part.parse().ok().filter(|position| *position <= items.len());
        let position: usize = position.ok_or(format!("the list has {} items", items.len()))?;
        if let Some(item) = items.get(position) {
            if !rest.is_empty() {
                return put(item, inner, rest, typed);
            }
            item.clone().remove();
        }
        array.insert(position, build(inner, rest, typed)?);
        return Ok(());
    }
    let object = node.as_object().ok_or(format!("the value that holds {part} is not an object"))?;
    let property = find(&object, kind, name);
    let nested = property.as_ref().and_then(|property| property.value());
    let nested = nested.filter(|value| value.as_object().is_some() || value.as_array().is_some());
    match (property, nested) {
        (_, Some(nested)) if !rest.is_empty() => return put(&nested, inner, rest, typed),
        (Some(property), _) => property.set_value(build(inner, rest, typed)?),
        (None, _) => drop(object.append(name, build(inner, rest, typed)?)),
    }
    Ok(())
}

/// The value, within whatever objects and lists `path` still names.
fn build(kind: &Kind, path: &[String], typed: &str) -> Result<CstInputValue, String> {
    let Some((part, rest)) = path.split_first() else { return Ok(leaf(kind, typed)) };
    let (name, inner) =
        kind.child(part).ok_or_else(|| format!("{part}: {}", kind.unknown(part)))?;
    let value = build(inner, rest, typed)?;
    Ok(match kind {
        Kind::List(_) | Kind::OneOrList(_) => CstInputValue::Array(vec![value]),
        _ => CstInputValue::Object(vec![(name.to_owned(), value)]),
    })
}

fn leaf(kind: &Kind, typed: &str) -> CstInputValue {
    if let Kind::OneOrList(item) = kind
        && !typed.trim_start().starts_with('[')
    {
        return leaf(item, typed);
    }
    match jsonc_parser::parse_to_serde_value(typed, &ParseOptions::default()) {
        Ok(Value::Null) if typed.trim() != "null" => typed.into(),
        Ok(value @ (Value::String(_) | Value::Null)) => input(value),
        Ok(_) if kind.is_text() => typed.into(),
        // As typed: a float would print 0.000001 with an exponent.
        Ok(Value::Number(_)) => CstInputValue::Number(typed.trim().into()),
        Ok(value) => input(value),
        Err(_) => typed.into(),
    }
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(fraction) => CstInputValue::Number(fraction.to_string()),
            None => CstInputValue::Number(number.to_string()),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(key, v)| (key, input(v))).collect())
        }
    }
}
