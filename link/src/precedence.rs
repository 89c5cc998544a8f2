//! Which messages may pass which.

use hansa_protocol::{
    TaskId,
    wire::{FromClient, Message},
};

/// What a message may overtake on link 2. Nothing overtakes control.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precedence {
    /// It overtakes all but other control.
    Control,
    /// A part of a task's result, which stays behind the earlier parts.
    Result(TaskId),
    /// An order, or a question about memory or its answer, which has no place to keep.
    Free,
}

impl Precedence {
    /// That of `message`.
    pub fn of(message: &Message) -> Self {
        match message {
            Message::Provider(task, _) => Self::Result(*task),
            Message::Client(_, FromClient::Order { .. }) => Self::Free,
            Message::Ask(..) | Message::Answer(..) => Self::Free,
            _ => Self::Control,
        }
    }
}
