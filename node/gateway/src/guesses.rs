//! The rate limit on wrong keys and login links.

use std::{collections::HashMap, net::IpAddr, time::Instant};

use hansa_host::access::Rate;
use parking_lot::Mutex;

use crate::failure::Failure;

const FAILED_LOGINS_A_MINUTE: u32 = 10;
const MAX_ADDRESSES: usize = 4096;

/// The failed logins of each address.
#[derive(Default)]
pub(crate) struct Guesses(Mutex<HashMap<IpAddr, Rate>>);

impl Guesses {
    pub(crate) fn count(&self, from: IpAddr) -> Result<(), Failure> {
        let mut rates = self.0.lock();
        if rates.len() >= MAX_ADDRESSES {
            rates.clear();
        }
        let rate = rates.entry(from).or_insert_with(|| Rate::per_minute(FAILED_LOGINS_A_MINUTE));
        rate.admit(Instant::now()).map_err(|wait| {
            Failure::too_many(
                format!("more than {FAILED_LOGINS_A_MINUTE} wrong keys came in a minute"),
                wait,
            )
        })
    }
}
