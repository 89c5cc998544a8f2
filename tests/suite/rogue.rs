//! A peer that speaks the wire protocol by hand, so that it can break it.

use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use hansa_protocol::{
    Body, Card, Credits, Entry, Hash, Header, HostKey, Invite, Offer, Order, Price, SignedEntry,
    Target, TaskId, Timestamp, Verified,
    codec::{self, Decode, Encode},
    wire::{Answer, Books, DOOR, Frame, FromClient, Knock, LINK, LINK_2, Message},
};
use libp2p::{Stream, StreamProtocol, SwarmBuilder, swarm::SwarmEvent};
use libp2p_stream::Control;

use crate::support::PATIENCE;

pub(crate) fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}

pub(crate) struct Wire(Stream);

impl Wire {
    pub(crate) async fn send_raw(&mut self, length: u32, bytes: &[u8]) {
        self.0.write_all(&[&length.to_be_bytes(), bytes].concat()).await.unwrap();
        self.0.flush().await.unwrap();
    }

    pub(crate) async fn send(&mut self, value: impl Encode) {
        let bytes = codec::encode(&value);
        self.send_raw(bytes.len().try_into().unwrap(), &bytes).await;
    }

    /// Skips frames until `pick` takes one.
    pub(crate) async fn until<T: Decode<()>, U>(
        &mut self,
        mut pick: impl FnMut(T) -> Option<U>,
    ) -> U {
        let reading = async {
            loop {
                let mut length = [0; 4];
                self.0.read_exact(&mut length).await.unwrap();
                let mut frame = vec![0; u32::from_be_bytes(length) as usize];
                self.0.read_exact(&mut frame).await.unwrap();
                if let Some(picked) = pick(codec::decode(&frame).unwrap()) {
                    return picked;
                }
            }
        };
        tokio::time::timeout(PATIENCE, reading).await.unwrap()
    }

    /// Why the host closed the link.
    pub(crate) async fn goodbye(&mut self) -> String {
        self.until(|message| if let Message::Goodbye(why) = message { Some(why) } else { None })
            .await
    }
}

pub(crate) struct Rogue {
    pub(crate) key: HostKey,
    pub(crate) invite: Invite,
    control: Control,
    head: Option<Verified<Header>>,
}

impl Rogue {
    /// Connects to an invite's inviter, as a stranger. Its id is the lower, so it opens the link.
    pub(crate) async fn connect(code: &str) -> Self {
        let invite: Invite = code.parse().unwrap();
        let mut keys = std::iter::repeat_with(|| HostKey::from_seed(rand::random()));
        let key = keys.find(|key| key.id() < invite.inviter).unwrap();
        let builder = SwarmBuilder::with_existing_identity(key.keypair()).with_tokio().with_quic();
        let mut swarm =
            builder.with_behaviour(|_| libp2p_stream::Behaviour::new()).unwrap().build();
        let mut control = swarm.behaviour().new_control();
        let knocks = control.accept(StreamProtocol::new(DOOR)).unwrap();
        tokio::spawn(knocks.for_each(async |(_, stream)| {
            let mut wire = Wire(stream);
            wire.until(|_: Knock| Some(())).await;
            wire.send(Answer::Known).await;
            drop(wire.0.close().await);
        }));
        let quic = invite.addresses.iter().find(|address| address.0.to_string().contains("quic"));
        swarm.dial(quic.unwrap().0.clone()).unwrap();
        while !matches!(swarm.select_next_some().await, SwarmEvent::ConnectionEstablished { .. }) {}
        tokio::spawn(swarm.count());
        Self { key, invite, control, head: None }
    }

    /// Joins as `rogue`.
    pub(crate) async fn joined(code: &str) -> Self {
        let mut rogue = Self::connect(code).await;
        let Invite { federation, secret, .. } = rogue.invite;
        let answer =
            rogue.knock(Knock::Join { federation, secret, name: "rogue".parse().unwrap() });
        assert!(matches!(answer.await, Answer::Welcome { .. }));
        rogue
    }

    /// Joins, opens link 1, and compares empty books.
    pub(crate) async fn member(code: &str) -> (Self, Wire) {
        let mut rogue = Self::joined(code).await;
        let link = rogue.link(Books::Ready).await;
        (rogue, link)
    }

    /// Opens link 2, and compares empty books.
    pub(crate) async fn link_2(&mut self) -> Wire {
        let mut link = self.open(LINK_2).await.unwrap();
        for books in [Books::Heads { mine: None, yours: None }, Books::Ready] {
            link.send(Frame::Message(Message::Books(books))).await;
        }
        let is_ready = |frame| matches!(frame, Frame::Message(Message::Books(Books::Ready)));
        link.until(|frame| is_ready(frame).then_some(())).await;
        link
    }

    /// Opens a link in place of the last, shows empty books, and gives its `verdict` on them.
    pub(crate) async fn link(&mut self, verdict: Books) -> Wire {
        let mut link = self.open(LINK).await.unwrap();
        link.send(Message::Books(Books::Heads { mine: None, yours: None })).await;
        link.send(Message::Books(verdict)).await;
        link.until(|message| matches!(message, Message::Books(Books::Ready)).then_some(())).await;
        link
    }

    /// `None` if the host does not offer it the protocol.
    pub(crate) async fn open(&mut self, protocol: &'static str) -> Option<Wire> {
        let host = self.invite.inviter.peer_id();
        self.control.open_stream(host, StreamProtocol::new(protocol)).await.ok().map(Wire)
    }

    pub(crate) async fn knock(&mut self, knock: impl Encode) -> Answer {
        let mut door = self.open(DOOR).await.unwrap();
        door.send(knock).await;
        door.until(Some).await
    }

    /// Offers `rogue/m`, and comes online.
    pub(crate) async fn advertise(&self, link: &mut Wire) {
        let (target, price) = (Target::Model("rogue/m".into()), Price::DEFAULT);
        let offer = Offer::new(target, price, 100_000, 200_000);
        let card = Card {
            federation: self.invite.federation,
            host: self.key.id(),
            version: 1,
            run: 1,
            replaces: None,
            software: "rogue".into(),
            slots: 1,
            offers: vec![offer],
            memories: vec![],
            addresses: vec![],
        };
        link.send(Message::Card(Verified::sign(card, &self.key).signed().clone())).await;
        link.send(Message::Pong { clock: now().0 }).await;
    }

    /// An order for `lab/m`, changed by `twist` before it is signed.
    pub(crate) fn order(&self, request: &str, twist: impl FnOnce(&mut Order)) -> Message {
        let mut order = Order {
            federation: self.invite.federation,
            client: self.key.id(),
            provider: self.invite.inviter,
            task: TaskId(rand::random()),
            target: Target::Model("lab/m".into()),
            request_hash: Hash::of(request),
            request_bytes: request.len() as u64,
            max_tokens: 100,
            price: Price::DEFAULT,
            cap: Credits::whole(1),
            placed_at: now(),
            expires_at: now().plus(Order::MAX_SKEW),
        };
        twist(&mut order);
        let (task, order) = (order.task, Verified::sign(order, &self.key).signed().clone());
        Message::Client(task, FromClient::Order { order, request: request.into() })
    }

    /// The next entry of its log, signed with `key`.
    pub(crate) fn entry(&mut self, body: Body, key: &HostKey) -> SignedEntry {
        let total_paid =
            self.head.as_ref().map_or(Credits::ZERO, |head| head.total_paid) + body.paid();
        let header = |body_hash| Header {
            federation: self.invite.federation,
            author: self.key.id(),
            counterparty: self.invite.inviter,
            epoch: 0,
            seq: self.head.as_ref().map_or(1, |head| head.seq + 1),
            previous: self.head.as_ref().map(Verified::hash).unwrap_or_default(),
            total_paid,
            at: now(),
            body_hash,
        };
        let entry = Entry::new(body, |body_hash| Verified::sign(header(body_hash), key)).unwrap();
        self.head = Some(entry.header().clone());
        entry.signed()
    }
}
