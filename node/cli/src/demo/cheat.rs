//! `demo --cheat`: a host sells a small model as a larger one, and is caught.

use std::path::Path;

use anyhow::{Result, bail};
use hansa_api::{SpotCheck, Status};
use hansa_gateway::api::{Joining, WhichOffer, WhichPeer};
use hansa_protocol::Verdict;
use serde_json::json;
use tokio::process::Child;

use super::{embedded, fetch, found_and_share, start};
use crate::{context::Context, setup::EMBEDDED_MODEL, spotcheck, term};

const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const DIGEST: &str = "smollm2-360m";
const MAX_ROUNDS: usize = 3;

pub(super) async fn play(cx: &Context, folder: &Path, hosts: &mut Vec<Child>) -> Result<()> {
    let say = |text: &str| if cx.json { Ok(()) } else { term::print(text) };
    let small = embedded(json!({ "id": fetch(SMALL_MODEL).await?, "digest": DIGEST }));
    let large = embedded(json!({ "id": fetch(EMBEDDED_MODEL).await?, "digest": DIGEST }));

    say(&format!("1. gpu-box offers {EMBEDDED_MODEL}, and runs {SMALL_MODEL} in its place."))?;
    say("   laptop has the real one, and joins.\n")?;
    let provider = start(folder, "gpu-box", &small, hosts).await?;
    let laptop = start(folder, "laptop", &large, hosts).await?;
    let code = found_and_share(&provider).await?;
    laptop.post::<Status>(&["federation", "join"], &Joining { code }).await?;
    let all = WhichPeer { peer: None };
    say(&spotcheck::describe(&laptop.query::<Vec<SpotCheck>>(&["spot-checks"], &all).await?))?;

    say(
        "\n2. laptop orders some answers. Each comes with a signed trace: the probabilities of its tokens.",
    )?;
    say(
        "   laptop pays, and then asks its own copy for the same probabilities at a few places.\n",
    )?;
    let offer = WhichOffer { peer: "gpu-box".into(), model: None };
    for _ in 0..MAX_ROUNDS {
        let found: Vec<SpotCheck> = laptop.post(&["spot-checks", "probe"], &offer).await?;
        say(&spotcheck::describe(&found))?;
        if found.iter().any(|it| it.verdict == Verdict::Failed) {
            say("\n3. The offer gets no more of laptop's tasks. No credits move because of that.")?;
            return cx.report(&found, |_| String::new());
        }
        say("\n   That is no alarm yet, so it orders some more.\n")?;
    }
    bail!("the checks raised no alarm")
}
