//! Where the gateway listens, and the names that this machine has there.

use std::net::{IpAddr, Ipv4Addr};

use hansa_api::{Error, NextStep, Result};

use super::Bind;

impl Bind {
    /// The addresses to listen on. The first serves this machine's own commands.
    pub async fn addresses_and_names(self) -> Result<(Vec<IpAddr>, Vec<String>)> {
        let with_short = |name: &str| {
            let name = name.trim_end_matches('.');
            vec![name.to_owned(), name.split('.').next().unwrap_or(name).to_owned()]
        };
        match self {
            Self::Loopback => Ok((vec![Ipv4Addr::LOCALHOST.into()], Vec::new())),
            Self::Local => {
                let mut names = with_short(&gethostname::gethostname().to_string_lossy());
                names.extend(names.last().map(|short| format!("{short}.local")));
                Ok((vec![Ipv4Addr::UNSPECIFIED.into()], names))
            }
            Self::Tailscale => {
                let program = hansa_discovery::tailscale_program();
                let (mut addresses, name) =
                    hansa_discovery::own_tailnet_place(&program).await.map_err(|why| {
                        Error::refused(format!("{why}; connect it first"))
                            .with_next_step(NextStep::BindLoopback)
                    })?;
                addresses.insert(0, Ipv4Addr::LOCALHOST.into());
                Ok((addresses, name.as_deref().map(with_short).unwrap_or_default()))
            }
        }
    }
}
