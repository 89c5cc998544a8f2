//! Cuts frames into pieces, so that a short one need not wait for a long one.
//!
//! Each lane takes frames of like size in turn, and the lanes share the line equally. So a frame
//! waits only for those that are at most four times as long, and the receiver holds at most one
//! unfinished frame for each lane.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use bytes::Bytes;
use hansa_protocol::{Blob, TaskId, wire::MAX_FRAME_BYTES};

/// A quarter of a second at 256 kbit/s, so that even there a peer is soon seen to make progress.
const PIECE_BYTES: usize = 8 << 10;
/// The longest frame of each lane.
pub(crate) const LIMITS: [usize; 6] =
    [PIECE_BYTES, 32 << 10, 128 << 10, 512 << 10, 2 << 20, MAX_FRAME_BYTES];

/// A frame that waits for its lane.
pub(crate) struct Parcel {
    /// What is left of it.
    pub(crate) bytes: Bytes,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    /// With its request, if the receiver will hold that.
    Order(TaskId, Option<Blob>),
    Result(TaskId),
    Other,
}

pub(crate) struct Piece {
    pub(crate) lane: u8,
    pub(crate) bytes: Bytes,
    /// What the frame held, if this is its end.
    pub(crate) ends: Option<Content>,
}

#[derive(Default)]
struct Lane {
    parcels: VecDeque<Parcel>,
    /// Whether some of the first has gone.
    is_begun: bool,
    /// The lane with the lowest goes next. It rises with each byte.
    turn: u64,
}

#[derive(Default)]
pub(crate) struct Lanes {
    lanes: [Lane; LIMITS.len()],
    turn: u64,
    /// For each result that has a part in a lane: its later parts.
    behind: HashMap<TaskId, VecDeque<Parcel>>,
}

impl Lanes {
    pub(crate) fn push(&mut self, parcel: Parcel) {
        if let Content::Result(task) = parcel.content {
            match self.behind.entry(task) {
                Entry::Occupied(mut behind) => return behind.get_mut().push_back(parcel),
                Entry::Vacant(first) => _ = first.insert(VecDeque::new()),
            }
        }
        self.enter(parcel);
    }

    fn enter(&mut self, parcel: Parcel) {
        let [shorter @ .., longest] = &mut self.lanes;
        let mut shorter = shorter.iter_mut().zip(LIMITS);
        let fitting = shorter.find(|(_, limit)| parcel.bytes.len() <= *limit);
        let lane = fitting.map_or(longest, |(lane, _)| lane);
        // A lane that was idle has saved up no turns.
        lane.turn = lane.turn.max(self.turn);
        lane.parcels.push_back(parcel);
    }

    pub(crate) fn next_piece(&mut self) -> Option<Piece> {
        let busy = (0..).zip(&mut self.lanes).filter(|(_, lane)| !lane.parcels.is_empty());
        let (number, lane) = busy.min_by_key(|(_, lane)| lane.turn)?;
        let rest = &mut lane.parcels.front_mut()?.bytes;
        let bytes = rest.split_to(rest.len().min(PIECE_BYTES));
        lane.is_begun = !rest.is_empty();
        self.turn = lane.turn;
        lane.turn += bytes.len() as u64;
        let ends = lane.parcels.pop_front_if(|parcel| parcel.bytes.is_empty());
        let ends = ends.map(|parcel| parcel.content);
        if let Some(Content::Result(task)) = ends {
            match self.behind.get_mut(&task).and_then(VecDeque::pop_front) {
                Some(next) => self.enter(next),
                None => drop(self.behind.remove(&task)),
            }
        }
        Some(Piece { lane: number, bytes, ends })
    }

    /// Takes out an order. Returns how many of its bytes were left, and its lane if some had gone.
    pub(crate) fn withdraw(&mut self, task: TaskId) -> Option<(usize, Option<u8>)> {
        let is_it = |parcel: &Parcel| matches!(parcel.content, Content::Order(of, _) if of == task);
        (0..).zip(&mut self.lanes).find_map(|(number, lane)| {
            let position = lane.parcels.iter().position(is_it)?;
            let was_begun = position == 0 && std::mem::take(&mut lane.is_begun);
            Some((lane.parcels.remove(position)?.bytes.len(), was_begun.then_some(number)))
        })
    }
}
