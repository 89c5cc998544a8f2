//! A Hansa host inside your own program: the same one that `hansa start` runs, without the gateway.
//!
//! Here one host founds a federation and shares a model, and another joins it and sees the offer.
//!
//! ```
//! use std::{path::Path, time::Duration};
//!
//! use hansa::{Home, Host, api::Share};
//!
//! fn home(folder: &Path, name: &str) -> hansa::Result<Home> {
//!     let home = Home::new(folder.join(name))?;
//!     home.init(Some(name))?;
//!     home.set_config("federation.listen", r#"["/ip4/127.0.0.1/udp/0/quic-v1"]"#)?;
//!     home.set_config("federation.discovery.mdns", "false")?;
//!     Ok(home)
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let gpu = home(folder.path(), "gpu")?;
//! gpu.set_config("models.lab", r#"{
//!     provider: "openai-compat",
//!     apiBaseUrl: "http://127.0.0.1:8080/v1",
//!     models: { llama: { id: "llama3.2" } },
//! }"#)?;
//! let gpu = Host::start(gpu).await?;
//! gpu.create_federation("friends", None).await?;
//! gpu.share(Share::new("model:lab/llama")).await?;
//! let code = gpu.invite(Duration::from_secs(60), None).await?;
//!
//! let laptop = Host::start(home(folder.path(), "laptop")?).await?;
//! laptop.join(&code).await?;
//! assert_eq!(laptop.peers()?[0].offers, ["model:lab/llama"]);
//!
//! laptop.shutdown().await;
//! gpu.drain().await;
//! gpu.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`Host::ask`] would now run the laptop's tasks on that model, and pay for them. The programs in
//! `examples/` do so with a real one.
//!
//! This crate is the whole of the public Rust interface: the `hansa-*` crates behind it are internal.
//! All else that a host does is in the gateway's `/api`.

mod home;
mod host;

pub use hansa_api::{Error, ErrorKind, Result};
pub use hansa_host::tasks::Task;
pub use hansa_protocol::{
    AccountState, Credits, Event, Grant, Hash, NodeId, Price, Principal, RefusalKind, Role, TaskId,
    TaskReport, TaskStatus, Timestamp, Trust, Usage, Wait,
};
pub use home::Home;
pub use host::Host;

/// What a [`Host`] takes and gives. These are also the JSON of `/api` and of `--json`.
pub mod api {
    pub use hansa_api::{
        AccountReport, Ask, Balance, EntryFilter, EntryReport, File, ForkReport, HeaderReport,
        LimitReport, LinkReport, MemberBalance, Membership, Paused, PeerReport, ReceiptReport,
        Share, Status, Tried,
    };
}
