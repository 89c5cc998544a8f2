//! Log-probabilities for the clients that ask for them, and for no others.

use reqwest::Method;
use serde_json::{Value, json};

use super::{DIGEST, Toy, founder_with_copy, member};
use crate::{
    gateway::{CHAT, post, said},
    support::{assert_has, merged},
};

#[tokio::test]
async fn each_face_gives_them_only_when_asked() {
    let laptop = founder_with_copy(Toy::default(), json!({})).await.node;
    let _gpu = member("gpu", &laptop, Toy::default(), DIGEST).await;
    for model in ["own/m", "lab/m"] {
        let chat = |more| merged(said(model, "hi"), more);
        let asked = json!({ "logprobs": true, "top_logprobs": 7, "stream": false });
        let faces = [
            (CHAT, chat(asked.clone()), "/choices/0/logprobs/content"),
            ("/ollama/api/chat", chat(asked.clone()), "/logprobs"),
            (
                "/v1/responses",
                json!({ "model": model, "input": "hi", "top_logprobs": 7 }),
                "/output/0/content/0/logprobs",
            ),
        ];
        for (path, request, at) in faces {
            let (_, answer) = post(&laptop, path, &request).await;
            let listed = answer.pointer(at).unwrap_or_else(|| panic!("{answer}"));
            let shape = json!({ "/29/logprob": -0.5, "/30": null, "/0/top_logprobs/6/logprob": -6.5, "/0/top_logprobs/7": null });
            assert_has(listed, shape);
        }
        let (_, answer) = post(
            &laptop,
            "/v1/completions",
            &json!({ "model": model, "prompt": "hi", "logprobs": 2, "max_tokens": 99 }),
        )
        .await;
        let choice = &answer["choices"][0];
        let tokens =
            choice["logprobs"]["tokens"].as_array().unwrap().iter().flat_map(Value::as_str);
        assert_eq!(tokens.collect::<String>(), choice["text"]);
        assert_eq!(choice["logprobs"]["top_logprobs"][0].as_object().unwrap().len(), 2);

        for (request, count) in [(chat(asked), 30), (chat(json!({})), 0)] {
            let streamed =
                laptop.api(Method::POST, CHAT).json(&merged(request, json!({ "stream": true })));
            let stream = streamed.send().await.unwrap().text().await.unwrap();
            assert_eq!(stream.matches("top_logprobs").count(), count, "{stream}");
            assert!(!stream.contains("trace"));
        }
    }
    let too_many = merged(said("lab/m", "hi"), json!({ "logprobs": true, "top_logprobs": 21 }));
    assert_eq!(post(&laptop, CHAT, &too_many).await.0, 400);
}
