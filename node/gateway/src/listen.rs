//! The sockets, and the limits on connections.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use futures::future::join_all;
use hansa_api::{Error, ErrorKind, Result};
use hyper::{
    Request,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::tls::Tls;

/// For this machine, and as many again for others, so that no stranger can shut the owner out.
const MAX_CONNECTIONS: u32 = 4096;
/// For the head of a request, and so also for an idle connection.
const HEAD_PATIENCE: Duration = Duration::from_secs(10);
/// The longest head, and the most that waits for a slow reader.
const BUFFER_BYTES: usize = 64 << 10;
/// The first byte of TLS, which starts no request in plain HTTP.
const TLS_HANDSHAKE: u8 = 22;

/// Where a request came from. It counts as an open connection until its last clone is dropped.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) from: IpAddr,
    /// This machine's end.
    pub(crate) to: IpAddr,
    pub(crate) is_tls: bool,
    _place: Arc<OwnedSemaphorePermit>,
}

pub(crate) struct Listeners {
    sockets: Vec<TcpListener>,
    addresses: Vec<SocketAddr>,
}

impl Listeners {
    /// With port 0, all get the port that the first does.
    pub(crate) fn bind(ips: &[IpAddr], mut port: u16) -> Result<Self> {
        let mut sockets = Vec::new();
        let mut addresses = Vec::new();
        for ip in ips {
            let (socket, address) = listen(SocketAddr::new(*ip, port)).map_err(|error| {
                let next = "choose another with --port, or `hansa config set gateway.port N`";
                let why = match error.kind() {
                    io::ErrorKind::AddrInUse => format!("port {port}: it is in use; {next}"),
                    _ => format!("port {port} of {ip}: {error}; check --bind and --port"),
                };
                Error::new(ErrorKind::Refused, format!("cannot listen on {why}"))
            })?;
            port = address.port();
            sockets.push(socket);
            addresses.push(address);
        }
        Ok(Self { sockets, addresses })
    }

    pub(crate) fn bind_loopback(port: u16) -> io::Result<Self> {
        let (socket, address) = listen(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port))?;
        Ok(Self { sockets: vec![socket], addresses: vec![address] })
    }

    pub(crate) fn urls(&self) -> Vec<String> {
        let urls = self.addresses.iter().flat_map(|address| {
            let ips = if address.ip().is_unspecified() { own_ips() } else { vec![address.ip()] };
            ips.into_iter().map(|ip| format!("http://{}", SocketAddr::new(ip, address.port())))
        });
        urls.collect()
    }

    /// Returns once `closing` has fired and each open request has been answered.
    pub(crate) async fn serve(
        self,
        routes: Router,
        tls: Option<Arc<Tls>>,
        closing: CancellationToken,
    ) {
        let [near, far] = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)));
        let open = TaskTracker::new();
        let accept = async |socket: TcpListener| loop {
            let Ok((stream, from)) = socket.accept().await else {
                // Out of file descriptors, which only time gives back.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let places = if from.ip().is_loopback() { &near } else { &far };
            if let (Ok(place), Ok(to)) = (places.clone().try_acquire_owned(), stream.local_addr()) {
                let connection = Connection {
                    from: from.ip(),
                    to: to.ip(),
                    is_tls: false,
                    _place: place.into(),
                };
                let tls = tls.clone().filter(|tls| tls.is_configured());
                open.spawn(greet(stream, connection, tls, routes.clone(), closing.clone()));
            }
        };
        closing.run_until_cancelled(join_all(self.sockets.into_iter().map(accept))).await;
        open.close();
        open.wait().await;
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Left to itself, the kernel would hold megabytes for each slow reader.
    socket.set_send_buffer_size(256 << 10)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(MAX_CONNECTIONS)?, address))
}

/// Loopback first.
fn own_ips() -> Vec<IpAddr> {
    let all =
        if_addrs::get_if_addrs().unwrap_or_default().into_iter().map(|interface| interface.ip());
    let others = all.filter(|ip| ip.is_ipv4() && !ip.is_loopback());
    [Ipv4Addr::LOCALHOST.into()].into_iter().chain(others).collect()
}

/// HTTPS shares its port with plain HTTP, which this machine's commands go on using.
async fn greet(
    stream: TcpStream,
    connection: Connection,
    tls: Option<Arc<Tls>>,
    routes: Router,
    closing: CancellationToken,
) -> Option<()> {
    // Streamed answers are many small writes, which Nagle's algorithm would hold back.
    drop(stream.set_nodelay(true));
    let mut first = [0];
    if tls.is_some() {
        closing
            .run_until_cancelled(timeout(HEAD_PATIENCE, stream.peek(&mut first)))
            .await?
            .ok()?
            .ok()?;
    }
    match tls.filter(|_| first == [TLS_HANDSHAKE]) {
        Some(tls) => {
            let handshake = timeout(HEAD_PATIENCE, tls.current().await.0?.accept(stream));
            let stream = closing.run_until_cancelled(handshake).await?.ok()?.ok()?;
            converse(stream, Connection { is_tls: true, ..connection }, routes, closing).await;
        }
        None => converse(stream, connection, routes, closing).await,
    }
    Some(())
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Connection,
    routes: Router,
    closing: CancellationToken,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(BUFFER_BYTES);
    let mut talk = pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
    if closing.run_until_cancelled(talk.as_mut()).await.is_none() {
        talk.as_mut().graceful_shutdown();
        drop(talk.await);
    }
}
