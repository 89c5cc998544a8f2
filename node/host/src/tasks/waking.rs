//! Wakes a peer that sleeps, for a task that needs it.

use std::time::Duration;

use hansa_federation::Federation;
use hansa_models::Caller;
use hansa_protocol::{NodeId, Refusal};
use tokio::time::{sleep, timeout};

/// Enough for a machine to wake, and for its network to come up.
const PATIENCE: Duration = Duration::from_secs(60);
const DIAL_EVERY: Duration = Duration::from_millis(500);
/// A packet may be lost, or come while the machine is still going to sleep.
const DIALS_PER_PACKET: u32 = 20;

/// Returns once the peer is online.
pub(super) async fn wake(
    federation: &Federation,
    peer: NodeId,
    caller: &Caller,
) -> Result<(), Refusal> {
    let is_online = || federation.peer(peer).is_some_and(|it| it.presence.route.is_some());
    let waking = async {
        let mut is_sent = false;
        for dial in (0..).take_while(|_| !is_online()) {
            federation.reach(peer).await;
            if dial % DIALS_PER_PACKET == 0 && !is_sent {
                is_sent = send_packet(federation, peer, caller).await;
                if !is_sent && !is_online() {
                    return Err(Refusal::declined(
                        "it is offline, and no member that is online is on its LAN to wake it",
                    ));
                }
            } else if dial % DIALS_PER_PACKET == 0 {
                federation.wake(peer).await;
            }
            sleep(DIAL_EVERY).await;
        }
        Ok(())
    };
    let unwoken = || Refusal::declined(format!("it did not wake within {} s", PATIENCE.as_secs()));
    timeout(PATIENCE, waking).await.unwrap_or_else(|_| Err(unwoken()))
}

/// Tells the caller who sent it, and returns whether anyone did.
pub(super) async fn send_packet(federation: &Federation, peer: NodeId, caller: &Caller) -> bool {
    let Some(sender) = federation.wake(peer).await else { return false };
    let [peer, sender] = [peer, sender].map(|host| federation.name_of(host));
    caller
        .notice(format!("{peer} seems to be asleep, so {sender} has sent it a wake-up packet"))
        .await;
    true
}
