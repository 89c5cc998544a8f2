//! The JSON Schema that a model is sent for a tool's arguments.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

/// Every request carries it, so it holds only what a model needs. It has no `$ref` and no list of
/// types, which some servers refuse.
pub(crate) fn of<A: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(simplify));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    schema.remove("description");
    let object = schema.ensure_object();
    object.entry("properties").or_insert(json!({}));
    object.entry("required").or_insert(json!([]));
    schema.into()
}

fn simplify(schema: &mut Schema) {
    // That an argument is optional shows in `required`.
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|kind| kind != "null");
        if let [only] = types.clone().as_slice() {
            schema.insert("type".into(), only.clone());
        }
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    // These two only spell out a Rust number, such as `u32`.
    if schema.get("type").is_some_and(|kind| kind == "integer" || kind == "number") {
        schema.remove("format");
        if schema.get("minimum").is_some_and(|least| least == 0) {
            schema.remove("minimum");
        }
    }
}
