//! Recordings that come with a task: a model that takes audio hears them, and any other reads them.

use std::{io::Cursor, time::Duration};

use data_encoding::BASE64;
use hansa_api::File;
use hansa_audio::{Clip, Format, Pieces, SPEECH_RATE, is_named_as_recording};
use hansa_host::integrations::{Prompt, VOICE_ALONE, VOICE_MESSAGE};
use hansa_models::{Caller, Part};
use hansa_protocol::{Medium, Refusal};

use crate::{Speech, model::coding};

/// As WAV in base64, all that a model hears of one task must fit in an order.
const LONGEST_HEARD: Duration = Duration::from_secs(120);
const NO_MODEL: &str =
    "I have no speech model, so I cannot hear voice messages; my owner can add one";

pub(crate) async fn read(
    speech: &Speech,
    prompt: &mut Prompt,
    caller: &Caller,
) -> Result<(), Refusal> {
    let mut room = LONGEST_HEARD;
    for file in std::mem::take(&mut prompt.files) {
        let name = file.name();
        if name.strip_prefix(VOICE_MESSAGE).is_some_and(|number| number.parse::<usize>().is_ok()) {
            let Some(words) = hear(speech, &file, prompt, &mut room, caller).await? else {
                continue;
            };
            if words.is_empty() {
                return Err(Refusal::unfit("I heard no words in that voice message"));
            }
            prompt.text = if prompt.text == VOICE_ALONE {
                words
            } else {
                format!("{}\n\n{words}", prompt.text)
            };
            continue;
        }
        // Whatever happens, an agent's tools can still open the file.
        if is_named_as_recording(name) {
            match hear(speech, &file, prompt, &mut room, caller).await {
                Ok(Some(words)) => {
                    prompt.text += &format!("\n\nWhat is said in {name}:\n<file>\n{words}\n</file>")
                }
                Ok(None) => {}
                Err(why) => caller.notice(format!("{name} is not transcribed: {why}")).await,
            }
        }
        prompt.files.push(file);
    }
    Ok(())
}

/// Its words, or `None` if the agent's model is to hear it.
async fn hear(
    speech: &Speech,
    file: &File,
    prompt: &mut Prompt,
    room: &mut Duration,
    caller: &Caller,
) -> Result<Option<String>, Refusal> {
    let content = file.content().map_err(Refusal::unfit)?;
    if let Some(recordings) = &mut prompt.recordings {
        let whole = content.clone();
        let longest = *room;
        if let Ok(clip) = coding(move || Clip::decode(whole, Some(SPEECH_RATE), longest)).await {
            *room = room.saturating_sub(clip.duration());
            recordings.push(Part::wav(BASE64.encode(&Speech::encode(clip, Format::Wav).await?)));
            return Ok(None);
        }
    }
    let model = speech.within(Medium::Transcription, &prompt.converter, caller);
    let model = model.map_err(|_| Refusal::declined(NO_MODEL))?;
    let pieces = coding(move || Pieces::of(Cursor::new(content))).await?;
    Ok(Some(model.transcribe(pieces, &speech.hints(), None).await?.text()))
}
