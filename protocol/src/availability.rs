//! What a card leaves out: the offers that do not stand now, and how to wake their host.

use std::{fmt, net::Ipv4Addr};

use bincode::{Decode, Encode};

use crate::{Addendum, Declaration, Fields, Offer, Timestamp, codec};

/// A host declares this beside its card.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Availability {
    /// While it serves nobody for a time. It keeps the orders that [can wait](crate::Order::can_wait).
    pub pause: Option<Absence>,
    /// What it shares and cannot serve, for any other reason.
    pub withdrawn: Vec<Absence>,
    /// Empty unless its owner agrees to its being woken.
    pub wake: Vec<WakeAddress>,
}

/// Offers that are off the card, and why.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Absence {
    /// For a person. From a peer it is untrusted text.
    pub reason: String,
    /// When it ends, if that is known.
    pub until: Option<Timestamp>,
    /// As they would be on the card.
    pub offers: Vec<Offer>,
}

/// A network interface that listens for Wake-on-LAN.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct WakeAddress {
    /// Its hardware address.
    pub mac: [u8; 6],
    /// Its address on the LAN.
    pub ip: Ipv4Addr,
}

impl Availability {
    /// The pause, and then the rest.
    pub fn absences(&self) -> impl Iterator<Item = &Absence> + Clone {
        self.pause.iter().chain(&self.withdrawn)
    }
}

impl Declaration for Availability {
    const KIND: &str = "availability";

    fn fields(&self) -> Fields {
        let fields = [
            ("pause".into(), codec::encode(&self.pause)),
            ("withdrawn".into(), codec::encode(&self.withdrawn)),
            ("wake".into(), codec::encode(&self.wake)),
        ];
        fields.into()
    }

    fn read(addendum: &Addendum) -> Self {
        Self {
            pause: addendum.field("pause"),
            withdrawn: addendum.field("withdrawn"),
            wake: addendum.field("wake"),
        }
    }
}

impl Absence {
    /// One that has no offers yet.
    pub fn new(reason: impl Into<String>, until: Option<Timestamp>) -> Self {
        Self { reason: reason.into(), until, offers: Vec::new() }
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.until.map_or(Ok(()), |until| write!(f, " until {until}"))
    }
}
