//! Puts the frames of one link together again.

use std::time::Instant;

use hansa_protocol::{
    codec,
    wire::{Frame, FromClient, Message, Packed},
};

use crate::{
    HeldMemory, LinkError, Unpacking, Version, held::Held, lanes::LIMITS, window::ACKNOWLEDGE_BYTES,
};

/// The receiving end of a link.
pub struct Receiver {
    version: Version,
    /// The start of the frame that is crossing on each lane.
    lanes: [Vec<u8>; LIMITS.len()],
    received: u64,
    acknowledged: u64,
    held: Held,
}

impl Receiver {
    /// One that has read nothing.
    pub fn new(version: Version, room: HeldMemory) -> Self {
        let held = Held::new(room);
        Self { version, lanes: Default::default(), received: 0, acknowledged: 0, held }
    }

    /// Takes in the bytes of a frame. Returns it, or the frame that it completes, with its size.
    /// `None` means one that only a later release can read.
    pub fn read(&mut self, bytes: &[u8]) -> Result<Option<(Frame, usize)>, LinkError> {
        let frame = match self.version {
            Version::One => Some(Frame::Message(codec::decode(bytes)?)),
            Version::Two => codec::decode_known(bytes)?,
        };
        match &frame {
            Some(Frame::Dropped(lane)) => *self.lane(*lane)?.0 = Vec::new(),
            Some(Frame::Piece { lane, is_last, bytes: piece }) => {
                self.received += piece.len() as u64;
                let (start, limit) = self.lane(*lane)?;
                if start.len() + piece.len() > limit {
                    return Err(LinkError::Lane);
                }
                start.extend_from_slice(piece);
                if *is_last {
                    let whole = std::mem::take(start);
                    return Ok(codec::decode_known(&whole)?.map(|frame| (frame, whole.len())));
                }
            }
            _ => {}
        }
        Ok(frame.map(|frame| (frame, bytes.len())))
    }

    fn lane(&mut self, number: u8) -> Result<(&mut Vec<u8>, usize), LinkError> {
        self.lanes.iter_mut().zip(LIMITS).nth(number.into()).ok_or(LinkError::Lane)
    }

    /// The acknowledgement that is due, if any.
    pub fn acknowledgement(&mut self) -> Option<Frame> {
        (self.received - self.acknowledged >= ACKNOWLEDGE_BYTES).then(|| {
            self.acknowledged = self.received;
            Frame::Got(self.received)
        })
    }

    /// Finds the base of a packed order, or else gives the frame that says that it is missing.
    pub fn to_unpack(&self, packed: Packed) -> Result<Unpacking, Box<Frame>> {
        let missed = |base| Box::new(Frame::Missed { task: packed.task, base });
        let find = |base| self.held.get(base).ok_or_else(|| missed(base));
        Ok(Unpacking { base: packed.base.map(find).transpose()?, packed })
    }

    /// Holds the request in what [`Unpacking::run`] gave.
    pub fn unpacked(&mut self, order: &Message, now: Instant) {
        if let Message::Client(task, FromClient::Order { request, .. }) = order {
            self.held.hold(*task, request.clone(), now);
        }
    }

    /// Lets go of the requests that have been held too long.
    pub fn expire(&mut self, now: Instant) {
        self.held.expire(now);
    }
}
