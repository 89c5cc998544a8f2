//! What link 2 may do to the messages in flight, and link 1 may not.

use std::collections::VecDeque;

use hansa_link::Precedence;
use hansa_protocol::{
    TaskId,
    wire::{FromClient, Message},
};

/// Moves a message as far ahead as its precedence allows. Returns what happened, if anything.
pub(super) fn overtake(wire: &mut VecDeque<Message>, position: usize) -> Option<&'static str> {
    let message = wire.remove(position)?;
    let own = Precedence::of(&message);
    let blocks = |earlier: &Message| match Precedence::of(earlier) {
        Precedence::Control => true,
        Precedence::Free => false,
        result => result == own,
    };
    let front = wire.range(..position).rposition(blocks).map_or(0, |blocker| blocker + 1);
    let cancelled = match message {
        Message::Client(task, FromClient::Cancel) => Some(task),
        _ => None,
    };
    wire.insert(front, message);
    let withdrawn = |at: &usize| cancelled.is_some() && order_in(&wire[*at]) == cancelled;
    let withdrawn: Vec<_> = (front..=position).rev().filter(withdrawn).collect();
    withdrawn.iter().for_each(|at| drop(wire.remove(*at)));
    if withdrawn.is_empty() { (front < position).then_some("overtaken") } else { Some("withdrawn") }
}

/// The task that a message orders.
pub(super) fn order_in(message: &Message) -> Option<TaskId> {
    match message {
        Message::Client(task, FromClient::Order { .. }) => Some(*task),
        _ => None,
    }
}
