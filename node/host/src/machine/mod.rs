//! The machine that a host runs on: its power, its load, its sleep and its network cards.

mod awake;
mod load;
mod power;

use std::net::IpAddr;

pub(crate) use awake::stay_awake;
use hansa_protocol::WakeAddress;
pub(crate) use load::LoadMeter;
pub(crate) use power::is_on_battery;

/// Its interfaces on private networks. It blocks.
pub(crate) fn wake_addresses() -> Vec<WakeAddress> {
    let mut all = Vec::new();
    for interface in
        sysinfo::Networks::new_with_refreshed_list().iter().flat_map(|all| all.values())
    {
        let mac = interface.mac_address().0;
        all.extend(interface.ip_networks().iter().filter_map(|network| match network.addr {
            IpAddr::V4(ip) if ip.is_private() && mac != [0; 6] => Some(WakeAddress { mac, ip }),
            _ => None,
        }));
    }
    all.sort_by_key(|address| address.ip);
    all
}
