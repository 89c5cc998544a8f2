//! A home's line on loopback: 5 Mbit/s up, 40 ms of round trip, and a router with a long queue.
//!
//! It runs on threads, since Tokio's timers round up to a millisecond.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

pub(crate) const ONE_WAY: Duration = Duration::from_millis(20);
const UP_BYTES_PER_SECOND: f64 = 625_000.0;
const QUEUED_PACKETS: usize = 1000;
const PACKET_BYTES: usize = 1460;
/// IP's and UDP's, which TCP is charged too, although its own are longer.
const HEADER_BYTES: usize = 28;

/// One direction.
struct Direction {
    queue: mpsc::SyncSender<(Instant, Vec<u8>)>,
    is_up: bool,
    busy_until: Instant,
}

impl Direction {
    fn new(is_up: bool, mut deliver: impl FnMut(&[u8]) + Send + 'static) -> Self {
        let (queue, waiting) = mpsc::sync_channel::<(Instant, Vec<u8>)>(QUEUED_PACKETS);
        thread::spawn(move || {
            for (due, packet) in waiting {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                deliver(&packet);
            }
        });
        Self { queue, is_up, busy_until: Instant::now() }
    }

    fn send(&mut self, packet: &[u8]) {
        self.busy_until = self.busy_until.max(Instant::now());
        if self.is_up {
            let bytes = (packet.len() + HEADER_BYTES) as f64;
            self.busy_until += Duration::from_secs_f64(bytes / UP_BYTES_PER_SECOND);
        }
        self.queue.send((self.busy_until + ONE_WAY, packet.into())).unwrap();
    }
}

/// A port that leads one caller's datagrams to `port`, and a count of the bytes that went up.
pub(crate) fn udp_to(port: u16) -> (u16, Arc<AtomicU64>) {
    let inlet = UdpSocket::bind("127.0.0.1:0").unwrap();
    let own = inlet.local_addr().unwrap().port();
    let count = Arc::<AtomicU64>::default();
    let counted = count.clone();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        let far = SocketAddr::from(([127, 0, 0, 1], port));
        let (_, near) = inlet.peek_from(&mut buffer).unwrap();
        let [mut up, mut down] = [far, near].map(|to| {
            let outlet = inlet.try_clone().unwrap();
            Direction::new(to == far, move |packet| drop(outlet.send_to(packet, to)))
        });
        while let Ok((size, from)) = inlet.recv_from(&mut buffer) {
            if from == far {
                down.send(&buffer[..size]);
            } else {
                counted.fetch_add((size + HEADER_BYTES) as u64, Ordering::Relaxed);
                up.send(&buffer[..size]);
            }
        }
    });
    (own, count)
}

/// A port that leads connections to `port`. They pay for no handshake and no slow start.
pub(crate) fn tcp_to(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for near in listener.incoming().map(Result::unwrap) {
            let far = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (from, to, is_up) in [(&near, &far, true), (&far, &near, false)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || carry(from, to, is_up));
            }
        }
    });
    own
}

fn carry(mut from: TcpStream, mut to: TcpStream, is_up: bool) {
    to.set_nodelay(true).unwrap();
    let mut direction = Direction::new(is_up, move |packet| {
        drop(if packet.is_empty() { to.shutdown(Shutdown::Write) } else { to.write_all(packet) });
    });
    let mut buffer = [0; PACKET_BYTES];
    while let Ok(size @ 1..) = from.read(&mut buffer) {
        direction.send(&buffer[..size]);
    }
    direction.send(&[]);
}
