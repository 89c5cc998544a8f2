//! Fills in the keys that a config leaves out.

use hansa_config_schema::{Field, Kind};
use serde_json::{Map, Value};

use super::read::{Env, read};

/// Makes `value` what serde expects: every key is there, in the entries of lists and maps too.
pub(super) fn fill(value: &mut Value, kind: &Kind) {
    match (value, kind) {
        (Value::Object(object), Kind::Object(fields) | Kind::Pasted(fields)) => {
            let mut typed = std::mem::take(object);
            for field in fields {
                let typed = typed.remove(&field.key);
                let mut value = typed.unwrap_or_else(|| default_of(field, Some(&|_| None)));
                fill(&mut value, &field.kind);
                object.insert(field.name.clone(), value);
            }
        }
        (Value::Object(entries), Kind::Map(kind)) => {
            entries.values_mut().for_each(|entry| fill(entry, kind));
        }
        (Value::Array(items), Kind::List(kind)) => {
            items.iter_mut().for_each(|item| fill(item, kind));
        }
        _ => {}
    }
}

/// For `config show`: the defaults that say something, and then the other keys that are set. The
/// entries of lists and maps stay as they were typed.
pub(super) fn shown(value: Value, kind: &Kind) -> Value {
    let Kind::Object(fields) = kind else { return value };
    let Value::Object(typed) = value else { return value };
    let mut object = Map::new();
    for field in fields {
        let default = shown(default_of(field, None), &field.kind);
        let is_blank = match &default {
            Value::Object(keys) => keys.is_empty() && matches!(field.kind, Kind::Object(_)),
            other => other.is_null() || other == "",
        };
        if !is_blank {
            object.insert(field.key.clone(), default);
        }
    }
    for (key, value) in typed {
        let Some((_, inner)) = kind.child(&key) else { continue };
        let value = shown(value, inner);
        object.insert(key, value);
    }
    object.into()
}

/// Read like the file itself, so that an amount or an address is written in one way.
fn default_of(field: &Field, env: Option<Env<'_>>) -> Value {
    read(field.default, &field.kind, env).value.unwrap_or_default()
}
