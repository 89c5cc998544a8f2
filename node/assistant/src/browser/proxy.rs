//! The SOCKS5 proxy that is Chromium's only way out, so that every request keeps `fetch_page`'s rule.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Error, Result, bail, ensure};
use hansa_host::Host;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

const MAX_CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(15);
const VERSION: u8 = 5;
const CONNECT: u8 = 1;

/// It closes every connection when it is dropped.
pub(super) struct Proxy {
    pub(super) port: u16,
    last_refusal: Arc<Mutex<Option<String>>>,
    _serving: AbortOnDropHandle<()>,
}

impl Proxy {
    pub(super) async fn start(host: &Host) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let last_refusal = Arc::<Mutex<_>>::default();
        let serving = tokio::spawn(serve(listener, host.clone(), last_refusal.clone()));
        Ok(Self { port, last_refusal, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Why the latest request got no connection. Chromium knows only that it did not.
    pub(super) fn take_refusal(&self) -> Option<String> {
        self.last_refusal.lock().take()
    }
}

async fn serve(listener: TcpListener, host: Host, last_refusal: Arc<Mutex<Option<String>>>) {
    let mut open = JoinSet::new();
    loop {
        while open.try_join_next().is_some() {}
        if open.len() >= MAX_CONNECTIONS {
            open.join_next().await;
        }
        match listener.accept().await {
            Ok((browser, _)) => {
                drop(open.spawn(relay(browser, host.clone(), last_refusal.clone())))
            }
            // Such as too many open files, which passes.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay(
    mut browser: TcpStream,
    host: Host,
    last_refusal: Arc<Mutex<Option<String>>>,
) -> Result<()> {
    let (name, port) = timeout(PATIENCE, target(&mut browser)).await??;
    let connecting = async {
        let addresses = host.config().web().addresses_of(&name, port).await.map_err(Error::msg)?;
        anyhow::Ok(timeout(PATIENCE, TcpStream::connect(&*addresses)).await??)
    };
    let server = connecting.await.inspect_err(|why| *last_refusal.lock() = Some(why.to_string()));
    browser.write_all(&[VERSION, server.is_err().into(), 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    copy_bidirectional(&mut browser, &mut server?).await?;
    Ok(())
}

/// Reads the greeting and the request of RFC 1928.
async fn target(browser: &mut TcpStream) -> Result<(String, u16)> {
    ensure!(browser.read_u8().await? == VERSION);
    let _ways_to_log_in = counted(browser).await?;
    browser.write_all(&[VERSION, 0]).await?;
    let name = match browser.read_u32().await?.to_be_bytes() {
        [VERSION, CONNECT, _, 1] => Ipv4Addr::from(browser.read_u32().await?).to_string(),
        [VERSION, CONNECT, _, 3] => String::from_utf8(counted(browser).await?)?,
        [VERSION, CONNECT, _, 4] => Ipv6Addr::from(browser.read_u128().await?).to_string(),
        _ => bail!("that is no request to connect"),
    };
    Ok((name, browser.read_u16().await?))
}

async fn counted(browser: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; browser.read_u8().await?.into()];
    browser.read_exact(&mut bytes).await.map(|_| bytes)
}
