//! What a task is doing, for the protocols that report progress as sentences.

use hansa_protocol::Event;

pub(crate) fn narrate(event: &Event) -> Option<String> {
    Some(match event {
        Event::Routed { host } => format!("running on {host}"),
        Event::Notice { text } => text.clone(),
        Event::Tool { tool, .. } => format!("using {tool}"),
        Event::Approval { id, tool, .. } => {
            format!("{tool} waits for the host's owner to run `hansa approve {id}`")
        }
        _ => return None,
    })
}
