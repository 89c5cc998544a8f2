//! The frames of the stream protocols: a 4-byte big-endian length, then one encoded value.

use bincode::{Decode, Encode};

use crate::{
    Addendum, Address, Blob, Card, Charter, Hash, Header, MemoryAnswer, MemoryAsk, Name, NodeId,
    Order, Record, Refusal, Signed, SignedEntry, TaskId,
};

/// All that a stranger may speak: one [`Knock`], one [`Answer`].
pub const DOOR: &str = "/hansa/door/1";
/// With a member on release 0.1: one long-lived, ordered stream of [`Message`]s each way.
pub const LINK: &str = "/hansa/link/1";
/// Between later releases: the same, of [`Frame`]s.
pub const LINK_2: &str = "/hansa/link/2";
/// The feature of a host that reads [`Frame::Packed`].
pub const PACKING: &str = "packing";

/// The longest [`Knock`].
pub const MAX_KNOCK_BYTES: usize = 4 << 10;
/// The longest [`Answer`], [`Message`] or [`Frame`].
pub const MAX_FRAME_BYTES: usize = 9 << 20;
/// The longest request in an order.
pub const MAX_REQUEST_BYTES: usize = 8 << 20;
/// The longest result.
pub const MAX_RESULT_BYTES: usize = 8 << 20;
/// How much of a result a provider sends beyond what its client has confirmed.
pub const WINDOW_BYTES: u64 = 256 << 10;
/// The most tasks that a client may have open with one provider.
pub const MAX_OPEN_TASKS: usize = 2048;
/// The most entries in one [`Books::Entries`].
pub const PAGE_ENTRIES: u64 = 256;
/// The most addenda in one [`Frame::Addenda`].
pub const ADDENDA_PER_FRAME: usize = 64;
/// How many buckets the logs fall into for [`Gossip::Checksums`].
pub const BUCKETS: usize = 64;

/// What a host says at the door.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Knock {
    /// Redeems an invite.
    Join {
        /// The federation that the invite is for.
        federation: Hash,
        /// The invite's secret.
        secret: [u8; 16],
        /// The name that the joiner wants.
        name: Name,
    },
    /// Shows that the knocker is a member, in case this host has not heard.
    Introduce {
        /// The federation that the knocker belongs to.
        federation: Hash,
        /// Its admission; the founder has none.
        record: Option<Signed<Record>>,
    },
    /// Asks for the charter and the roster, for a member that has only its key.
    Rejoin,
}

/// The answer to a [`Knock`].
#[derive(Clone, Debug, Encode, Decode)]
pub enum Answer {
    /// The joiner is a member.
    Welcome {
        /// The charter, whose digest the invite holds.
        charter: Signed<Charter>,
        /// The roster.
        records: Vec<Signed<Record>>,
    },
    /// The knocker is a member, and may open a link.
    Known,
    /// The knocker was a member; these records say why it no longer is.
    Removed(Vec<Signed<Record>>),
    /// No, for this reason.
    Refused(String),
}

/// What members say on link 2. A reader skips a frame of a kind that it does not know, and any bytes
/// at the end of one that it does. Whatever must not be skipped needs a feature in [`Self::Meet`].
#[derive(Clone, Debug, Encode, Decode)]
pub enum Frame {
    /// Anything that link 1 carries.
    Message(Message),
    /// Follows [`Message::Hello`].
    Meet {
        /// What the sender can read, such as [`PACKING`].
        features: Vec<String>,
        /// The digest of its addenda.
        addenda: Hash,
    },
    /// The next bytes of the frame that is crossing on one lane.
    Piece {
        /// Each lane carries frames of like size, one after another.
        lane: u8,
        /// Whether the frame is now whole.
        is_last: bool,
        /// The bytes.
        bytes: Blob,
    },
    /// The frame that was crossing on this lane will not be finished.
    Dropped(u8),
    /// The sender has read this many bytes of pieces on this link.
    Got(u64),
    /// A [`FromClient::Order`], with its request compressed.
    Packed(Packed),
    /// A [`Packed`] order could not be read, since its base is no longer held.
    Missed {
        /// The order.
        task: TaskId,
        /// Its base.
        base: TaskId,
    },
    /// Addenda, the sender's or passed on.
    Addenda(Vec<Signed<Addendum>>),
    /// Asks the receiver to wake this member, if the two are on one LAN.
    Wake(NodeId),
    /// The sender has sent this member a wake-up packet.
    Waking(NodeId),
}

impl From<Message> for Frame {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

/// An order whose request is a zstd frame.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Packed {
    /// The order's id.
    pub task: TaskId,
    /// The promise to pay, for the whole request.
    pub order: Signed<Order>,
    /// An earlier packed order on this link, whose request is zstd's prefix.
    pub base: Option<TaskId>,
    /// The length of the whole request.
    pub length: u32,
    /// The compressed bytes.
    pub bytes: Blob,
}

/// What members say on either link.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Message {
    /// Always first: what the sender holds, so that the other can send what it lacks.
    Hello {
        /// The digest of its roster.
        roster: Hash,
        /// The version of each card that it holds.
        cards: Vec<(NodeId, u64)>,
        /// Where it sees the connection come from.
        observed: Address,
    },
    /// Always last: why the sender is closing the link.
    Goodbye(String),
    /// Asks for a [`Pong`](Self::Pong).
    Ping,
    /// Answers a [`Ping`](Self::Ping).
    Pong {
        /// The sender's clock, in milliseconds since the Unix epoch.
        clock: u64,
    },
    /// Roster records.
    Records(Vec<Signed<Record>>),
    /// A card, the sender's or passed on.
    Card(Signed<Card>),
    /// How many tasks the sender is running or has queued.
    Load(u32),
    /// About the pair's account.
    Books(Books),
    /// From a client to its provider.
    Client(TaskId, FromClient),
    /// From a provider to its client.
    Provider(TaskId, FromProvider),
    /// The sender is still at work on the receiver's tasks.
    Working,
    /// About the logs of the whole federation.
    Gossip(Gossip),
    /// A question about shared memory, with a number that its answer repeats.
    Ask(u64, MemoryAsk),
    /// Answers an [`Ask`](Self::Ask).
    Answer(u64, MemoryAnswer),
    /// Before [`Books::Heads`]: a random number, drawn when the sender last opened its books. While
    /// that stays the same, it has forgotten no order.
    Run(u64),
}

/// Keeps both copies of an account equal.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Books {
    /// Once per link: the newest header that the sender holds of each log.
    Heads {
        /// Of the sender's log.
        mine: Option<Signed<Header>>,
        /// Of the receiver's log.
        yours: Option<Signed<Header>>,
    },
    /// Asks for the next page of a log.
    Fetch {
        /// The log's author.
        author: NodeId,
        /// The last position held.
        after: u64,
    },
    /// Entries of one log, in order: a page that was fetched, or new ones.
    Entries(Vec<SignedEntry>),
    /// The sender has all that the receiver's heads showed.
    Ready,
    /// The receiver's log is on the sender's disk up to this position.
    Stored(u64),
    /// In place of [`Ready`](Self::Ready): the sender's copy of the account is frozen.
    Frozen,
}

/// Spreads the newest header of each log, from which every balance follows.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Gossip {
    /// Headers that the receiver may lack.
    Heads(Vec<Signed<Header>>),
    /// Asks for the headers in each bucket whose checksum differs from the sender's.
    Checksums {
        /// One for each bucket.
        buckets: Box<[u64; BUCKETS]>,
        /// Whether the receiver should ask in return.
        ask_back: bool,
    },
}

/// What a client says about a task.
#[derive(Clone, Debug, Encode, Decode)]
pub enum FromClient {
    /// Places the order. Sending it again is harmless.
    Order {
        /// The promise to pay.
        order: Signed<Order>,
        /// The request, as JSON.
        request: Blob,
    },
    /// The client has this many bytes of the result. It opens the window, and on a new link it
    /// says where to resume.
    Collect(u64),
    /// Stop, and bill what was written. On link 2 the order itself may never come.
    Cancel,
}

/// What a provider says about a task.
#[derive(Clone, Debug, Encode, Decode)]
pub enum FromProvider {
    /// The order is on the provider's disk.
    Accepted,
    /// The next piece of the result.
    Output(String),
    /// A sentence that explains a wait.
    Notice(String),
    /// The whole result has been sent, and its receipt is in the provider's log.
    Finished,
    /// There will be no receipt.
    Ended(Refusal),
    /// On each new link: an order that is not billed yet, in case a restore has lost it.
    Holding(Signed<Order>),
}
