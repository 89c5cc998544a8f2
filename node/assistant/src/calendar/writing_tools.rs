//! The tools that change a calendar or an address book. Each call waits for approval.

use anyhow::{Context as _, Result, ensure};
use hansa_agent::Tool;
use hansa_federation::now;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    dav::Kind,
    edits::{self, ContactChange, Editor, EventChange, TaskChange},
    lines::Component,
    store::Opened,
};
use crate::{
    context::{Context, blocking, tool},
    text::given,
};

pub(super) const SAVE_EVENT: &str = "calendar_save_event";
pub(super) const SAVE_TASK: &str = "calendar_save_task";
pub(super) const SAVE_CONTACT: &str = "contacts_save";
pub(super) const DELETE: &str = "calendar_delete";

pub(super) fn all(cx: &Context) -> [Tool; 4] {
    let tools = [
        tool(
            cx,
            SAVE_EVENT,
            "Add an event, or change what is given of one.",
            |cx, it: Save<EventChange>| save(cx, Kind::Event, it, Editor::change_event),
        ),
        tool(
            cx,
            SAVE_TASK,
            "Add a task, or change what is given of one.",
            |cx, it: Save<TaskChange>| save(cx, Kind::Task, it, Editor::change_task),
        ),
        tool(
            cx,
            SAVE_CONTACT,
            "Add a contact, or change what is given of one.",
            |cx, it: Save<ContactChange>| {
                save(cx, Kind::Contact, it, |_, card, change| edits::change_contact(card, change))
            },
        ),
        tool(cx, DELETE, "Delete an event, a task or a contact.", delete),
    ];
    tools.map(Tool::always_waiting)
}

#[derive(Deserialize, JsonSchema)]
struct Save<T> {
    /// To change one: its id
    id: Option<String>,
    /// With an id: its present title or name
    was: Option<String>,
    /// For a new one, if there are several
    collection: Option<String>,
    #[serde(flatten)]
    change: T,
}

#[derive(Deserialize, JsonSchema)]
struct Delete {
    kind: Kind,
    id: String,
    /// Its title or name
    was: String,
    /// To delete only one of a repeating event: its start, as listed
    occurrence: Option<String>,
}

/// An id says nothing to whoever approves the call, so the call must name the item too.
async fn existing(cx: &Context, kind: Kind, id: &str, was: &str) -> Result<Opened> {
    let opened = Opened::existing(cx, kind, id).await?;
    ensure!(
        edits::is_called(&opened.content, was),
        "the item with that id is not called {was:.100?}"
    );
    Ok(opened)
}

async fn edit(
    cx: &Context,
    mut opened: Opened,
    change: impl FnOnce(&Editor, &mut Component) -> Result<()> + Send + 'static,
) -> Result<String> {
    let editor = Editor { zone: cx.host.config().zone(), now: now().exact() };
    blocking(move || change(&editor, &mut opened.content).map(|()| opened)).await?.save().await
}

async fn save<T: Send + 'static>(
    cx: Context,
    kind: Kind,
    save: Save<T>,
    apply: fn(&Editor, &mut Component, &T) -> Result<()>,
) -> Result<String> {
    let opened = match given(&save.id) {
        Some(id) => {
            existing(&cx, kind, id, given(&save.was).context("with an id, give was too")?).await?
        }
        None => {
            let blank = edits::blank(kind, format!("{:032x}", rand::random::<u128>()));
            Opened::new(&cx, kind, given(&save.collection), blank).await?
        }
    };
    edit(&cx, opened, move |editor, item| apply(editor, item, &save.change)).await
}

async fn delete(cx: Context, Delete { kind, id, was, occurrence }: Delete) -> Result<String> {
    let opened = existing(&cx, kind, &id, &was).await?;
    match given(&occurrence).map(String::from) {
        Some(start) => {
            edit(&cx, opened, move |editor, calendar| editor.skip(calendar, &start)).await
        }
        None => opened.delete().await,
    }
}
