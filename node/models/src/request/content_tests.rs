//! A message's content survives being read and written.

use rand::{prelude::*, rngs::StdRng};
use serde_json::{Value, json};

use crate::{Body, Content, Message, Part};

/// Mostly `usual`, and now and then JSON of any other shape.
fn mostly(usual: Value, random: &mut StdRng) -> Value {
    let odd = json!([null, 7, true, "", "odd", [], ["text"], {}, { "url": 1, "text": "inner" }]);
    if random.random_bool(0.8) { usual } else { odd[random.random_range(0..9)].clone() }
}

/// The same JSON with its keys shuffled, some of them missing, and some values malformed.
fn disturbed(json: Value, random: &mut StdRng) -> Value {
    let Value::Object(fields) = json else { return mostly(json, random) };
    let mut fields = Vec::from_iter(fields);
    fields.shuffle(random);
    fields.retain(|_| random.random_bool(0.9));
    let object = fields.into_iter().map(|(key, value)| (key, disturbed(value, random))).collect();
    mostly(object, random)
}

fn parts() -> [Value; 5] {
    let url = "data:image/png;base64,iVBORw0K";
    [
        json!({ "type": "text", "text": "a \"é\"\n", "cache_control": { "type": "ephemeral" } }),
        json!({ "type": "image_url", "image_url": { "url": url, "detail": "low" }, "url": "x" }),
        json!({ "type": "input_audio", "input_audio": { "data": "UklG", "format": "wav" } }),
        json!({ "type": "file", "file": { "filename": "a.pdf", "file_data": url }, "text": "b" }),
        json!({ "type": "video_url", "video_url": { "url": url }, "anthropic_cache": {} }),
    ]
}

#[test]
fn any_content_is_written_byte_for_byte_as_it_was_read() {
    let parts = parts();
    for seed in 0..2000 {
        let random = &mut StdRng::seed_from_u64(seed);
        let count = random.random_range(0..5);
        let list = (0..count).map(|_| disturbed(parts.choose(random).unwrap().clone(), random));
        let content = mostly(list.collect(), random);
        let json = json!({ "role": "user", "content": content, "name": "ann" }).to_string();
        let message: Message = serde_json::from_str(&json).unwrap();
        assert_eq!(serde_json::to_string(&message).unwrap(), json, "seed {seed}");
        assert_eq!(json!(message).to_string(), json, "seed {seed}");
    }
}

#[test]
fn each_type_of_part_is_recognised_and_its_data_is_moved() {
    let bodies = parts().map(|json| Part::from(json).body().clone());
    assert!(matches!(
        bodies,
        [Body::Text(_), Body::Image(_), Body::Audio(_), Body::Document(_), Body::Unknown]
    ));
    let json = Value::from(parts().to_vec());
    let address = json[1]["image_url"]["url"].as_str().unwrap().as_ptr();
    let content: Content = serde_json::from_value(json).unwrap();
    assert_eq!(content.parts()[1].body().data().unwrap().as_ptr(), address);
}

#[test]
fn new_parts_are_written_as_release_0_1_0_wrote_them() {
    let parts = [Part::text("a"), Part::inline_image("image/png", "AA==")];
    assert_eq!(
        serde_json::to_string(&parts).unwrap(),
        r#"[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"data:image/png;base64,AA=="}}]"#
    );
}
