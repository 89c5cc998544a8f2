//! Whether a call's time grows in step with its request, its longest event and its answer.

use crate::{
    support::{model::ModelServer, noise, pair},
    way::{Way, median},
};

const ROUNDS: usize = 5;

pub(crate) async fn run() {
    let model = ModelServer::start().await;
    let (_provider, client) = pair(&model).await;
    let way = Way::through(&client);
    for what in ["request", "event", "answer"] {
        for kilobytes in [250, 1000, 4000] {
            let mut times = Vec::new();
            for _ in 0..ROUNDS {
                let prompt = match what {
                    "request" => noise(kilobytes * 1000),
                    "event" => format!("block {kilobytes}"),
                    _ => format!("long {kilobytes} 0"),
                };
                times.push(way.call(&prompt).await.end);
                model.seen.lock().requests.clear();
            }
            println!("one {what} of {kilobytes} kB, through a peer: {:.1?}", median(times));
        }
    }
}
