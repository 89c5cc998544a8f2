//! The time of day.

use std::time::SystemTime;

use hansa_protocol::Timestamp;

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}
