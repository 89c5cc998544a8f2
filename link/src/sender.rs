//! What waits to go out on one link, and which of it goes next.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use hansa_protocol::{
    Blob, TaskId, codec,
    wire::{Frame, FromClient, MAX_OPEN_TASKS, Message, PACKING},
};

use crate::{
    HeldMemory, LinkError, Packing, Precedence, SLOWEST_BYTES_PER_SECOND, Version,
    held::Held,
    lanes::{Content, Lanes, Parcel, Piece},
    window::Window,
};

const MAX_WAITING_BYTES: usize = 128 << 20;
/// What a frame's place in a queue counts for, so that their number is bounded too.
const FRAME_OVERHEAD: usize = 256;
/// A shorter request fits in one packet as it is.
const PACK_FROM_BYTES: usize = 1 << 10;

/// The sending end of a link.
pub struct Sender {
    version: Version,
    /// On link 1, everything.
    control: VecDeque<Vec<u8>>,
    lanes: Lanes,
    window: Window,
    is_closing: bool,
    waiting_bytes: usize,
    peer_unpacks: bool,
    to_pack: Vec<Packing>,
    /// The order that was last given out to be packed, unless it has been cancelled since.
    packing: Option<(TaskId, Blob)>,
    held: Held,
    /// The orders whose base the peer lacked, which go whole when they are sent again.
    missed: VecDeque<TaskId>,
    has_progress: bool,
    /// On link 1: the latest long order that has no answer, and when it must have arrived.
    upload: Option<(TaskId, Instant)>,
}

impl Sender {
    /// One with nothing to send.
    pub fn new(version: Version, room: HeldMemory) -> Self {
        Self {
            version,
            control: VecDeque::new(),
            lanes: Lanes::default(),
            window: Window::default(),
            is_closing: false,
            waiting_bytes: 0,
            peer_unpacks: false,
            to_pack: Vec::new(),
            packing: None,
            held: Held::new(room),
            missed: VecDeque::new(),
            has_progress: false,
            upload: None,
        }
    }

    /// Queues a frame. Link 1 leaves out all but messages.
    pub fn send(&mut self, frame: Frame, now: Instant) -> Result<(), LinkError> {
        match (self.version, frame) {
            (Version::One, Frame::Message(message)) => self.send_whole(&message, now),
            (Version::One, _) => {}
            (Version::Two, Frame::Message(message)) => self.send_message(message),
            (Version::Two, frame) => self.push_control(codec::encode(&frame)),
        }
        if self.waiting_bytes > MAX_WAITING_BYTES { Err(LinkError::Backlog) } else { Ok(()) }
    }

    fn send_whole(&mut self, message: &Message, now: Instant) {
        if let Message::Client(task, FromClient::Order { request, .. }) = message
            && let seconds @ 1.. = request.len() as u64 / SLOWEST_BYTES_PER_SECOND
        {
            let start = self.upload.map_or(now, |(_, end)| end.max(now));
            self.upload = Some((*task, start + Duration::from_secs(seconds)));
        }
        self.push_control(codec::encode(message));
    }

    fn send_message(&mut self, message: Message) {
        if let Message::Client(task, FromClient::Cancel) = message {
            self.withdraw(task);
        }
        let content = match (Precedence::of(&message), &message) {
            (Precedence::Control, _) => {
                return self.push_control(codec::encode(&Frame::Message(message)));
            }
            (_, Message::Client(task, FromClient::Order { order, request }))
                if self.peer_unpacks && request.len() >= PACK_FROM_BYTES =>
            {
                self.waiting_bytes += request.len();
                let (order, request) = (order.clone(), request.clone());
                return self.to_pack.push(Packing { task: *task, order, request, bases: vec![] });
            }
            (_, Message::Client(task, _)) => Content::Order(*task, None),
            (Precedence::Result(task), _) => Content::Result(task),
            (Precedence::Free, _) => Content::Other,
        };
        self.push_parcel(&message.into(), content);
    }

    fn push_control(&mut self, frame: Vec<u8>) {
        self.waiting_bytes += frame.len() + FRAME_OVERHEAD;
        self.control.push_back(frame);
    }

    fn push_parcel(&mut self, frame: &Frame, content: Content) {
        let bytes = codec::encode(frame);
        self.waiting_bytes += bytes.len() + FRAME_OVERHEAD;
        self.lanes.push(Parcel { bytes: bytes.into(), content });
    }

    /// A cancel overtakes its order, which must then never arrive.
    fn withdraw(&mut self, task: TaskId) {
        let unpacked = self.to_pack.extract_if(.., |waiting| waiting.task == task);
        self.waiting_bytes -= unpacked.map(|waiting| waiting.size()).sum::<usize>();
        self.packing.take_if(|(packing, _)| *packing == task);
        while let Some((left, begun)) = self.lanes.withdraw(task) {
            self.waiting_bytes -= left + FRAME_OVERHEAD;
            if let Some(lane) = begun {
                self.push_control(codec::encode(&Frame::Dropped(lane)));
            }
        }
    }

    /// The shortest order that waits to be packed. Its frame goes to [`packed`](Self::packed)
    /// before the next is taken.
    pub fn next_to_pack(&mut self, now: Instant) -> Option<Packing> {
        let (shortest, _) = self.to_pack.iter().enumerate().min_by_key(|(_, it)| it.size())?;
        let mut next = self.to_pack.remove(shortest);
        self.waiting_bytes -= next.size();
        match self.missed.iter().position(|task| *task == next.task) {
            Some(position) => drop(self.missed.remove(position)),
            None => next.bases = self.held.bases_for(&next.request, now),
        }
        self.packing = Some((next.task, next.request.clone()));
        Some(next)
    }

    /// Queues what [`Packing::run`] gave.
    pub fn packed(&mut self, frame: &Frame) {
        if let Some((task, request)) = self.packing.take() {
            let to_hold = matches!(frame, Frame::Packed(_)).then_some(request);
            self.push_parcel(frame, Content::Order(task, to_hold));
        }
    }

    /// The bytes of the next frame to write, if any may go now.
    pub fn next_frame(&mut self, now: Instant) -> Option<Vec<u8>> {
        if let Some(frame) = self.control.pop_front() {
            self.waiting_bytes -= frame.len() + FRAME_OVERHEAD;
            return Some(frame);
        }
        if !self.window.is_open() && !self.is_closing {
            return None;
        }
        let Piece { lane, bytes, ends } = self.lanes.next_piece()?;
        let is_last = ends.is_some();
        self.window.send(bytes.len(), now);
        self.waiting_bytes -= bytes.len() + if is_last { FRAME_OVERHEAD } else { 0 };
        // It is a base only once it has wholly left, or a difference from it could arrive first.
        if let Some(Content::Order(task, Some(request))) = ends {
            self.held.hold(task, request, now);
        }
        Some(codec::encode(&Frame::Piece { lane, is_last, bytes: Blob(bytes) }))
    }

    /// Takes note of a frame from the peer. Returns whether more may be sent because of it.
    pub fn hear(&mut self, frame: &Frame, now: Instant) -> bool {
        match frame {
            Frame::Meet { features, .. } => {
                self.peer_unpacks = features.iter().any(|feature| feature == PACKING);
            }
            Frame::Got(total) => {
                let is_news = self.window.acknowledge(*total, now);
                self.has_progress |= is_news;
                return is_news;
            }
            Frame::Piece { .. } => self.has_progress = true,
            Frame::Missed { task, base } => {
                self.held.forget(*task);
                self.held.forget(*base);
                self.missed.push_front(*task);
                self.missed.truncate(MAX_OPEN_TASKS);
            }
            Frame::Message(Message::Provider(task, _)) => {
                self.upload.take_if(|(uploaded, _)| uploaded == task);
            }
            _ => {}
        }
        false
    }

    /// Whether bytes of a task have crossed in either direction since this was last asked.
    pub fn take_progress(&mut self, now: Instant) -> bool {
        std::mem::take(&mut self.has_progress) || self.upload.is_some_and(|(_, end)| now < end)
    }

    /// Lets go of the requests that have been held too long.
    pub fn expire(&mut self, now: Instant) {
        self.held.expire(now);
    }

    /// Lets out all that waits, since nobody will read an acknowledgement any more.
    pub fn close(&mut self) {
        self.is_closing = true;
    }
}
