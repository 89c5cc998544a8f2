//! The events of running turns, kept so that a page which comes late or reloads can catch up.

use std::collections::{HashMap, VecDeque};

use futures::{Stream, StreamExt, stream};
use hansa_protocol::{Event, TaskId};
use parking_lot::Mutex;
use tokio::sync::broadcast;

/// The oldest go first. A run of text is one event, and as long as its model may write.
const MOST_KEPT: usize = 1000;
/// Only the end of a command's output is kept.
const OUTPUT_BYTES: usize = 16 << 10;
/// The stream of a reader that falls this far behind ends, and it can start again.
const BACKLOG: usize = 256;

#[derive(Default)]
pub(super) struct LiveTurns(Mutex<HashMap<TaskId, LiveTurn>>);

struct LiveTurn {
    past: VecDeque<Event>,
    coming: broadcast::Sender<Event>,
}

impl LiveTurns {
    pub(super) fn open(&self, task: TaskId) {
        let turn = LiveTurn { past: VecDeque::new(), coming: broadcast::Sender::new(BACKLOG) };
        self.0.lock().insert(task, turn);
    }

    pub(super) fn tell(&self, task: TaskId, event: Event) {
        let mut turns = self.0.lock();
        let Some(LiveTurn { past, coming }) = turns.get_mut(&task) else { return };
        drop(coming.send(event.clone()));
        match (past.back_mut(), event) {
            (Some(Event::Text { text }), Event::Text { text: more })
            | (Some(Event::Reasoning { text }), Event::Reasoning { text: more }) => *text += &more,
            (Some(Event::Output { text }), Event::Output { text: more }) => {
                *text += &more;
                text.drain(..text.floor_char_boundary(text.len().saturating_sub(OUTPUT_BYTES)));
            }
            (Some(last @ Event::Download { .. }), event @ Event::Download { .. }) => *last = event,
            (_, event) => past.push_back(event),
        }
        past.drain(..past.len().saturating_sub(MOST_KEPT));
    }

    pub(super) fn past(&self, task: TaskId) -> Vec<Event> {
        self.0.lock().get(&task).map(|turn| turn.past.clone().into()).unwrap_or_default()
    }

    pub(super) fn close(&self, task: TaskId) {
        self.0.lock().remove(&task);
    }

    /// All its events, from the first.
    pub(super) fn follow(&self, task: TaskId) -> Option<impl Stream<Item = Event> + use<>> {
        let turns = self.0.lock();
        let LiveTurn { past, coming } = turns.get(&task)?;
        let next =
            async |mut coming: broadcast::Receiver<_>| Some((coming.recv().await.ok()?, coming));
        Some(stream::iter(past.clone()).chain(stream::unfold(coming.subscribe(), next)))
    }
}
