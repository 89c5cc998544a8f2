//! The marks that tell a service how much of a prompt to cache.

use serde_json::{Map, Value};

use crate::{
    ChatRequest, Content, Json, Part,
    settings::{CACHE_MARK, cache_mark},
};

impl ChatRequest {
    /// Where the request asks for all of it to be cached and marks nothing itself, marks its system
    /// message, which other conversations share, and its last message.
    pub(crate) fn place_cache_marks(&mut self) {
        let Some(mark) = self.settings.shift_remove(CACHE_MARK) else { return };
        let parts = self.messages.iter().flat_map(|message| message.content.parts());
        let on_tools = self.setting("tools").items("").iter().filter_map(cache_mark);
        let mut marked = parts.filter_map(Part::cache_mark).chain(on_tools);
        if marked.next().is_some()
            || self.messages.iter().any(|it| it.rest.contains_key(CACHE_MARK))
        {
            return;
        }
        let mut messages = self.messages.iter_mut();
        let last = messages.next_back();
        for message in messages.next().filter(|first| first.is_system()).into_iter().chain(last) {
            if message.content.plain().is_some_and(|text| !text.is_empty()) {
                message.content = std::mem::take(&mut message.content).into_parts().into();
            }
            if let Some(part) = message.content.parts_mut().last_mut() {
                part.set_cache_mark(mark.clone());
            }
        }
    }

    /// For a server that does not know Anthropic's marks. Returns whether there were any.
    pub(crate) fn remove_cache_marks(&mut self) -> bool {
        let remove = |object: &mut Map<_, _>| object.shift_remove(CACHE_MARK).is_some();
        let mut found = objects(self.settings.get_mut("tools")).map(remove).fold(false, either);
        for message in &mut self.messages {
            found |= remove(&mut message.rest);
            if part_fields(&mut message.content).map(remove).fold(false, either) {
                message.content.join_texts();
                found = true;
            }
        }
        found
    }

    /// For a proxy in front of Claude, which takes the marks on parts and tools under their own name.
    pub(crate) fn rename_cache_marks(&mut self) {
        let parts = self.messages.iter_mut().flat_map(|said| part_fields(&mut said.content));
        for object in parts.chain(objects(self.settings.get_mut("tools"))) {
            let mark = object.shift_remove(CACHE_MARK);
            object.extend(mark.map(|mark| ("cache_control".into(), mark)));
        }
    }
}

/// Unlike `any`, a fold with this visits every item.
fn either(found: bool, next: bool) -> bool {
    found || next
}

fn objects(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn part_fields(content: &mut Content) -> impl Iterator<Item = &mut Map<String, Value>> {
    content.parts_mut().iter_mut().filter_map(|part| part.fields.as_object_mut())
}
