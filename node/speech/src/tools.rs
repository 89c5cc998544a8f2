//! The tools that transcribe, speak and draw. An agent has each only while there is a model for it.

use std::{io::Cursor, sync::Arc};

use hansa_agent::{Concurrency, Tool, Workplace};
use hansa_audio::{Format, Pieces};
use hansa_host::integrations::TurnInfo;
use hansa_protocol::{Medium, Refusal, Trust};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{MediaModel, Speech, model::coding};

pub(crate) const NAMES: &[&str] =
    &[tool_name(Medium::Transcription), tool_name(Medium::Speech), tool_name(Medium::Image)];
const MAX_RECORDING_BYTES: usize = 64 << 20;

#[derive(Deserialize, JsonSchema)]
struct Recording {
    /// The file, in the workspace.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Words {
    /// What to say.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Picture {
    /// What it shows.
    prompt: String,
    /// Such as 1024x1024.
    size: Option<String>,
}

/// What one call works with.
struct Context {
    speech: Arc<Speech>,
    model: MediaModel,
    workplace: Arc<Workplace>,
}

const fn tool_name(medium: Medium) -> &'static str {
    match medium {
        Medium::Transcription => "transcribe_audio",
        Medium::Speech => "speak_text",
        Medium::Image => "draw_image",
    }
}

pub(crate) fn all(speech: &Arc<Speech>, turn: &TurnInfo) -> Vec<Tool> {
    let all = [
        tool(
            speech,
            turn,
            Medium::Transcription,
            "Returns the words that are spoken in an audio file.",
            transcribe,
        ),
        tool(
            speech,
            turn,
            Medium::Speech,
            "Speaks a text into an MP3 file, and returns its path.",
            speak,
        ),
        tool(
            speech,
            turn,
            Medium::Image,
            "Draws a picture into a file, and returns its path.",
            draw,
        ),
    ];
    all.into_iter().flatten().collect()
}

fn tool<
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: Future<Output = Result<String, Refusal>> + Send + 'static,
>(
    speech: &Arc<Speech>,
    turn: &TurnInfo,
    medium: Medium,
    description: &str,
    work: fn(Context, A) -> F,
) -> Option<Tool> {
    let name = speech.default_model(medium).ok()?;
    let speech = speech.clone();
    let converter = turn.converter.clone();
    let workplace = Arc::new(turn.workplace.clone());
    let run = move |arguments, caller| {
        let model = MediaModel { name: name.clone(), converter: converter.clone(), caller };
        let working = work(
            Context { speech: speech.clone(), model, workplace: workplace.clone() },
            arguments,
        );
        async { working.await.map_err(|refusal| refusal.reason) }
    };
    Some(Tool::new(tool_name(medium), description, run).with(Trust::Safe, Concurrency::Delegates))
}

async fn transcribe(cx: Context, Recording { path }: Recording) -> Result<String, Refusal> {
    let file = cx.workplace.read(&path, MAX_RECORDING_BYTES).await.map_err(Refusal::unfit)?;
    let pieces = coding(move || Pieces::of(Cursor::new(file))).await?;
    let text = cx.model.transcribe(pieces, &cx.speech.hints(), None).await?.text();
    Ok(if text.is_empty() { "(no words)".into() } else { text })
}

async fn speak(cx: Context, Words { text }: Words) -> Result<String, Refusal> {
    let file =
        Speech::encode(cx.model.speak(&text, &cx.speech.voice()).await?, Format::Mp3).await?;
    cx.workplace.save("speech.mp3", file).await.map_err(Refusal::failed)
}

async fn draw(cx: Context, Picture { prompt, size }: Picture) -> Result<String, Refusal> {
    let (file, ending) = cx.model.draw(prompt, size).await?;
    cx.workplace.save(&format!("picture.{ending}"), file).await.map_err(Refusal::failed)
}
