//! Both ends of a link, joined by a line whose clock the test controls.
#![cfg(test)]

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use hansa_link::{HeldMemory, LinkError, Receiver, Sender, Version};
use hansa_protocol::{
    Blob, Hash, Order, Signed, TaskId, codec,
    wire::{Frame, FromClient, FromProvider, MAX_REQUEST_BYTES, Message, PACKING, Packed},
};
use rand::{Rng, RngExt, SeedableRng, rngs::StdRng};

/// 5 Mbit/s, with a queue that never drops anything.
const BYTES_PER_SECOND: f64 = 625_000.0;
const ONE_WAY: Duration = Duration::from_millis(20);

struct Line {
    sender: Sender,
    receiver: Receiver,
    now: Instant,
    busy_until: Instant,
    out: VecDeque<(Instant, Vec<u8>)>,
    back: VecDeque<(Instant, Frame)>,
    bytes: usize,
    arrived: Vec<Message>,
    missed: Vec<TaskId>,
}

impl Line {
    fn new(providers_room: HeldMemory) -> Self {
        let now = Instant::now();
        let mut sender = Sender::new(Version::Two, HeldMemory::default());
        sender.hear(&Frame::Meet { features: vec![PACKING.into()], addenda: Hash::default() }, now);
        let receiver = Receiver::new(Version::Two, providers_room);
        let (out, back, bytes, arrived, missed) = Default::default();
        Self { sender, receiver, now, busy_until: now, out, back, bytes, arrived, missed }
    }

    fn send(&mut self, message: Message) {
        self.sender.send(message.into(), self.now).unwrap();
    }

    /// Lets a millisecond pass.
    fn step(&mut self) {
        while let Some(packing) = self.sender.next_to_pack(self.now) {
            self.sender.packed(&packing.run());
        }
        while let Some(frame) = self.sender.next_frame(self.now) {
            self.bytes += frame.len();
            let time = Duration::from_secs_f64(frame.len() as f64 / BYTES_PER_SECOND);
            self.busy_until = self.busy_until.max(self.now) + time;
            self.out.push_back((self.busy_until + ONE_WAY, frame));
        }
        self.now += Duration::from_millis(1);
        while let Some((_, bytes)) = self.out.pop_front_if(|(at, _)| *at <= self.now) {
            self.receive(&bytes);
        }
        while let Some((_, frame)) = self.back.pop_front_if(|(at, _)| *at <= self.now) {
            self.sender.hear(&frame, self.now);
        }
    }

    fn receive(&mut self, bytes: &[u8]) {
        let read = self.receiver.read(bytes).unwrap();
        let at = self.now + ONE_WAY;
        self.back.extend(self.receiver.acknowledgement().map(|frame| (at, frame)));
        match read {
            Some((Frame::Message(message), _)) => self.arrived.push(message),
            Some((Frame::Packed(packed), _)) => {
                let task = packed.task;
                match self.receiver.to_unpack(packed) {
                    Ok(unpacking) => {
                        let order = unpacking.run().unwrap();
                        self.receiver.unpacked(&order, self.now);
                        self.arrived.push(order);
                    }
                    Err(missed) => {
                        self.missed.push(task);
                        self.back.push_back((at, *missed));
                    }
                }
            }
            _ => {}
        }
    }

    fn wait(&mut self, millis: u32) {
        (0..millis).for_each(|_| self.step());
    }

    fn drain(&mut self) {
        self.step();
        while !self.out.is_empty() || !self.back.is_empty() {
            self.step();
        }
    }

    /// Sends a message, and returns how long it took to arrive.
    fn time(&mut self, message: Message) -> Duration {
        let (start, bytes) = (self.now, codec::encode(&message));
        let before = self.arrived.len();
        self.send(message);
        while !self.arrived[before..].iter().any(|it| is_short(it) && codec::encode(it) == bytes) {
            self.step();
        }
        self.now - start
    }

    /// Sends an order, and returns how many bytes it took.
    fn cost(&mut self, task: u8, request: &[u8]) -> usize {
        let before = self.bytes;
        self.send(order(task, request));
        self.drain();
        self.bytes - before
    }

    fn last_request(&self) -> &[u8] {
        let Some(Message::Client(_, FromClient::Order { request, .. })) = self.arrived.last()
        else {
            panic!("no order arrived")
        };
        request
    }
}

fn is_short(message: &Message) -> bool {
    !matches!(message, Message::Client(_, FromClient::Order { request, .. }) if request.len() > 1 << 20)
}

/// A link does not look into it.
fn unsigned() -> Signed<Order> {
    codec::decode(&[0; 65]).unwrap()
}

fn order(task: u8, request: &[u8]) -> Message {
    let request = request.to_vec().into();
    Message::Client(TaskId([task; 12]), FromClient::Order { order: unsigned(), request })
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

#[test]
fn an_upload_fills_the_line_and_holds_up_nothing() {
    let mut line = Line::new(HeldMemory::default());
    let start = line.now;
    line.send(order(1, &noise(1, 4_000_000)));
    line.send(order(2, &noise(2, 4_000_000)));
    for round in 0..10 {
        line.wait(700);
        assert!(line.sender.take_progress(line.now));
        assert!(line.time(Message::Load(round)) < Duration::from_millis(200));
        assert!(line.time(order(3, b"{}")) < Duration::from_millis(200));
    }
    assert!(line.time(order(4, &noise(4, 100_000))) < Duration::from_millis(600));
    line.drain();
    assert_eq!(line.last_request(), noise(2, 4_000_000));
    assert!((line.now - start).as_secs_f64() < 8.1e6 / BYTES_PER_SECOND * 1.05);
    line.sender.take_progress(line.now);
    line.wait(100);
    assert!(!line.sender.take_progress(line.now));
}

#[test]
fn a_request_costs_what_is_new_wherever_that_is() {
    let mut line = Line::new(HeldMemory::default());
    let (mut one, mut other) = (noise(1, 3_000_000), noise(2, 900_000));
    line.cost(1, &one);
    line.cost(2, &other);
    for turn in 3..9 {
        one.extend(noise(turn.into(), 2000));
        // A clock in the system prompt.
        one[50] = turn;
        other.splice(400_000..400_000, noise(u64::from(turn) + 100, 2000));
        for (task, request) in [(turn, &one), (turn + 100, &other)] {
            let cost = line.cost(task, request);
            assert!(cost < 10_000, "request {task} took {cost} bytes");
            assert!(line.last_request() == request);
        }
    }
}

#[test]
fn a_miss_costs_one_round_trip_and_old_requests_are_let_go() {
    let mut line = Line::new(HeldMemory::default());
    let request = noise(1, 50_000);
    line.cost(1, &request);
    line.cost(2, &request);
    line.receiver.expire(line.now + Duration::from_secs(601));
    assert!(line.cost(3, &request) < 200);
    assert_eq!(line.missed, [TaskId([3; 12])]);
    assert!(line.cost(3, &request) > 50_000);
    assert_eq!((line.missed.len(), line.arrived.len()), (1, 3));

    line.now += Duration::from_secs(9 * 60);
    assert!(line.cost(4, &request) > 50_000);
}

#[test]
fn busy_links_leave_room_for_another() {
    let room = HeldMemory::default();
    let request = Blob::from(vec![0; 400_000]);
    let held_on = |requests: u8| {
        let mut receiver = Receiver::new(Version::Two, room.clone());
        for task in (0..requests).map(|task| TaskId([task; 12])) {
            let order = FromClient::Order { order: unsigned(), request: request.clone() };
            receiver.unpacked(&Message::Client(task, order), Instant::now());
        }
        receiver
    };
    let _busy = [50; 6].map(held_on);
    assert!(held_on(1).to_unpack(packed(Some(TaskId([0; 12])), 1, b"")).is_ok());
}

fn packed(base: Option<TaskId>, length: usize, bytes: &[u8]) -> Packed {
    let (task, length) = (TaskId([9; 12]), length.try_into().unwrap());
    Packed { task, order: unsigned(), base, length, bytes: bytes.to_vec().into() }
}

#[test]
fn another_links_request_is_missed_exactly_as_one_that_never_was() {
    let room = HeldMemory::default();
    let (mut one, other) = (Line::new(room.clone()), Line::new(room));
    one.cost(1, &noise(1, 50_000));
    assert!(one.receiver.to_unpack(packed(Some(TaskId([1; 12])), 1, b"")).is_ok());
    for base in [1, 2].map(|task| TaskId([task; 12])) {
        let answer = other.receiver.to_unpack(packed(Some(base), 1, b"")).err().unwrap();
        assert!(matches!(*answer, Frame::Missed { base: named, .. } if named == base));
    }
}

#[test]
fn a_small_frame_unpacks_to_no_more_than_it_states_or_than_a_request_may_hold() {
    let mut bomb = Vec::with_capacity(1 << 20);
    zstd_safe::compress(&mut bomb, &vec![0; 64 << 20], 1).unwrap();
    let mut receiver = Receiver::new(Version::Two, HeldMemory::default());
    let unpack = |length| receiver.to_unpack(packed(None, length, &bomb)).ok().unwrap().run();
    assert!(matches!(unpack(64 << 20), Err(LinkError::TooLong)));
    assert!(matches!(unpack(MAX_REQUEST_BYTES), Err(LinkError::Packing)));

    for (lane, length) in [(0, 9000), (6, 1)] {
        let piece = Frame::Piece { lane, is_last: false, bytes: Blob::from(vec![0; length]) };
        assert!(matches!(receiver.read(&codec::encode(&piece)), Err(LinkError::Lane)));
    }
}

#[test]
fn a_cancel_stops_its_upload_and_leaves_the_lane_whole() {
    let mut line = Line::new(HeldMemory::default());
    line.send(order(1, &noise(1, 4_000_000)));
    line.send(order(2, &noise(2, 3_000_000)));
    line.send(order(3, &noise(3, 3_500_000)));
    line.wait(500);
    for task in [1, 2] {
        line.send(Message::Client(TaskId([task; 12]), FromClient::Cancel));
    }
    line.drain();
    assert_eq!((line.arrived.len(), line.last_request()), (3, &*noise(3, 3_500_000)));
    assert!(line.bytes < 4_000_000);
}

#[test]
fn each_result_arrives_whole_and_in_order_and_never_ahead_of_control() {
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut line = Line::new(HeldMemory::default());
        let mut sent = [const { String::new() }; 4];
        for number in 0..100 {
            let task = random.random_range(0..4);
            let text = format!("{number} {}", "x".repeat(1 << random.random_range(0..17)));
            sent[usize::from(task)] += &text;
            line.send(Message::Load(number));
            line.send(Message::Provider(TaskId([task; 12]), FromProvider::Output(text)));
            line.wait(random.random_range(0..10));
        }
        line.drain();
        let mut got = [const { String::new() }; 4];
        let mut controls = 0;
        for message in line.arrived {
            let Message::Provider(task, FromProvider::Output(text)) = message else {
                controls += 1;
                continue;
            };
            assert!(text.split_once(' ').unwrap().0.parse::<u32>().unwrap() < controls);
            got[usize::from(task.0[0])] += &text;
        }
        assert!(got == sent, "seed {seed}");
    }
}

#[test]
fn link_1_is_allowed_time_for_all_its_uploads_until_the_last_is_answered() {
    let now = Instant::now();
    let mut sender = Sender::new(Version::One, HeldMemory::default());
    for task in [1, 2] {
        sender.send(order(task, &[0; 320 << 10]).into(), now).unwrap();
    }
    assert_eq!(sender.next_frame(now), Some(codec::encode(&order(1, &[0; 320 << 10]))));
    assert!(sender.take_progress(now + Duration::from_secs(19)));
    assert!(!sender.take_progress(now + Duration::from_secs(21)));
    sender.hear(&Message::Provider(TaskId([2; 12]), FromProvider::Accepted).into(), now);
    assert!(!sender.take_progress(now));
}
