//! OpenAI's image generation.

use axum::{Extension, Json, response::Response};
use data_encoding::BASE64;
use hansa_host::access::Asker;
use hansa_models::Caller;
use hansa_protocol::Medium;
use hansa_speech::MediaModel;
use serde_json::json;

use crate::{
    app::App,
    failure::Failure,
    v1::{answering::settlement, fields::Fields, media},
};

const MAX_IMAGES: u8 = 4;

pub(super) async fn create(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    mut fields: Fields,
) -> Result<Response, Failure> {
    let job = media::job(Medium::Image, asker, &mut fields)?;
    let prompt: String = fields.need("prompt")?;
    let size = fields.take::<String>("size")?.filter(|size| size != "auto");
    let count = fields.take("n")?.unwrap_or(1);
    if !(1..=MAX_IMAGES).contains(&count) {
        return Err(fields.fault("n", format!("it is 1 to {MAX_IMAGES}")));
    }
    fields.only("response_format", "b64_json")?;
    fields.only("stream", false)?;
    fields.refuse_rest()?;
    let work = async move |model: MediaModel| {
        let mut images = Vec::new();
        for _ in 0..count {
            let (file, _) = model.draw(prompt.clone(), size.clone()).await?;
            images.push(json!({ "b64_json": BASE64.encode(&file) }));
        }
        Ok(images)
    };
    media::reply(app.speech.run(job, &Caller::unheard(), work).await, |images, report| {
        Json(
            json!({ "created": report.created_at.0 / 1000, "data": images, "hansa": settlement(report) }),
        )
    })
}
