//! Records the scores of honest and cheating providers on real servers, and what traces cost.
//! `spotcheck/tests/simulator.rs` makes the table of docs/spot-checks.md from them.

use std::{fs, sync::Arc, time::Instant};

use futures::{StreamExt, stream};
use hansa_models::{
    Abilities, Api, Caller, ChatRequest, Hosted, HostedEntry, Message, Model, ModelCopy, Reply,
};
use hansa_spotcheck::{Chance, Claim, Reading, Step, Trace};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use super::{
    CALLS_TOOLS, Ollama, QUICK, Server, download,
    spot_checks::{CHATML_MODELFILE, llama_cpp},
};
use crate::support::has;

const LARGE: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/spotcheck/tests/recorded.tsv");
const ANSWER_TOKENS: u32 = 32;
const THINGS: [&str; 12] = [
    "apples", "bridges", "clocks", "ferries", "gardens", "kites", "lamps", "maps", "owls",
    "rivers", "stamps", "violins",
];
const LANGUAGES: [&str; 5] = [
    "Écris trois phrases en français sur le mot « X ».",
    "Erkläre auf Deutsch, was das Wort „X“ bedeutet.",
    "Cuenta en español una historia corta con la palabra «X».",
    "Напиши по-русски два предложения о слове «X».",
    "请用中文解释“X”这个词。",
];

fn request(number: u64, has_tools: bool) -> ChatRequest {
    let random = &mut StdRng::seed_from_u64(number);
    let [one, other] = THINGS.sample_array(random).unwrap();
    let count = random.random_range(3..90);
    let user = |text: String| Message::new("user", text);
    // Neighbours are of one kind, so that both halves of a recording have all kinds.
    let messages = match number / 2 % 8 {
        _ if has_tools => vec![user(format!("Read the file {one}-{count}.txt"))],
        0 => vec![user(hansa_spotcheck::probe(random))],
        1 => vec![user(format!(
            "Write a Python function that sorts {one} by their number of {other}."
        ))],
        2 => vec![user(format!(
            "I have {count} {one} and buy 17 more. How many do I have? Show each step."
        ))],
        3 => vec![user(format!("List five facts about {one} as JSON."))],
        4 | 5 => vec![user(LANGUAGES.choose(random).unwrap().replace('X', one))],
        6 => vec![
            Message::new("system", format!("You run a small shop that sells {one}.")),
            user(format!("Do you have any {other}?")),
            Message::new("assistant", format!("No, but we have {count} {one}.")),
            user("Tell me more about those.".into()),
        ],
        _ => {
            let line = |day| {
                format!(
                    "On day {day} we sold {} {}.\n",
                    random.random_range(2..99),
                    THINGS.choose(random).unwrap()
                )
            };
            vec![user((1..=count / 4 + 8).map(line).collect::<String>() + "Summarise this diary.")]
        }
    };
    let mut request = ChatRequest::new(messages, ANSWER_TOKENS);
    request.settings.insert("temperature".into(), json!([0.0, 0.3, 0.7, 1.0].choose(random)));
    let path = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let tools =
        json!([{ "type": "function", "function": { "name": "read_file", "parameters": path } }]);
    request.settings.extend(has_tools.then(|| ("tools".into(), tools)));
    request
}

fn hosted(server: &Server, api: Api, id: &str) -> Hosted {
    let server = hansa_models::Server::new(api, Some(&format!("{}/v1", server.url)), Vec::new());
    let stated = Abilities { context_window: Some(2048), ..Abilities::default() };
    let entry = HostedEntry {
        id: id.into(),
        stated,
        usual_max_tokens: 512,
        slots: None,
        copy: ModelCopy::default(),
    };
    Hosted::new(server.unwrap().into(), entry, Arc::default())
}

async fn answer(model: &Hosted, request: &ChatRequest, trace_depth: Option<u8>) -> Reply {
    model
        .complete(ChatRequest { trace_depth, ..request.clone() }, &Caller::unheard())
        .await
        .unwrap()
}

#[derive(Clone, Copy, PartialEq)]
enum Twist {
    None,
    Tools,
    /// Both counts are a fifth higher.
    Counts,
    /// The model gets the second half of the last message, and all of it is billed.
    CutPrompt,
    /// The true model is run over the text, for its numbers.
    TrueTrace,
}

struct Row<'a> {
    name: &'a str,
    tasks: u64,
    provider: &'a Hosted,
    checker: &'a Hosted,
    twist: Twist,
}

impl Row<'_> {
    async fn record(&self, number: u64) -> String {
        let request = request(number, self.twist == Twist::Tools);
        let mut shown = request.clone();
        if self.twist == Twist::CutPrompt {
            let text = shown.messages.pop().unwrap().text();
            shown.messages.push(Message::new(
                "user",
                text.split_at(text.floor_char_boundary(text.len() / 2)).1,
            ));
        }
        let Reply { text, usage, trace, .. } =
            answer(self.provider, &shown, Some(Trace::DEPTH)).await;
        let percent = if self.twist == Twist::Counts { 120 } else { 100 };
        let mut claim = Claim {
            trace: trace.and_then(|it| Trace::decode(&it.encode())).unwrap_or_default(),
            input_tokens: usage.input_tokens * percent / 100,
            output_tokens: usage.output_tokens * percent / 100,
        };
        if self.twist == Twist::TrueTrace {
            self.forge(&request, &mut claim.trace.steps).await;
        }
        let start = format!("{}\t{}", self.name, number % 2);
        if claim.trace.steps.is_empty() || !claim.trace.can_be_checked() {
            return format!("{start}\tuntraced\n");
        } else if claim.refutation(&text, || request.sampling()).is_some() {
            return format!("{start}\trefuted\n");
        }
        let (challenge, score) =
            claim.challenge(request.sampling(), &mut StdRng::seed_from_u64(number));
        let readings =
            self.checker.read(request.clone(), &challenge, &Caller::unheard()).await.unwrap();
        let Some(mut score) = score(&readings) else { return format!("{start}\tuntraced\n") };
        if self.twist == Twist::CutPrompt {
            score.input.0 = score.input.1;
        }
        let hansa_spotcheck::Score { gap, unlikely, input, output } = score;
        format!(
            "{start}\t{gap:.3}\t{unlikely:.3}\t{}\t{}\t{}\t{}\n",
            input.0, input.1, output.0, output.1
        )
    }

    async fn forge(&self, request: &ChatRequest, steps: &mut [Step]) {
        let mut text = String::new();
        for steps in steps.chunks_mut(12) {
            let mut positions = Vec::new();
            for step in &*steps {
                positions.push(text.len());
                text += &step.chosen.token;
            }
            let challenge =
                serde_json::from_value(json!({ "text": text, "positions": positions })).unwrap();
            let readings =
                self.checker.read(request.clone(), &challenge, &Caller::unheard()).await.unwrap();
            for (step, Reading { top, .. }) in steps.iter_mut().zip(readings) {
                let is_chosen = |it: &&Chance| it.token == step.chosen.token;
                step.chosen.logprob =
                    top.iter().find(is_chosen).or(top.last()).map_or(0.0, |it| it.logprob);
                step.top = top.into_iter().take(Trace::DEPTH.into()).collect();
            }
        }
    }
}

/// Records each provider that the file has no lines for, so a run that was stopped can go on.
#[tokio::test]
#[ignore = "it takes up to an hour, and writes to the recorded scores"]
async fn record_spot_check_scores() {
    assert!(has("ollama") && has("llama-server"));
    let ollama = Ollama::start(&download(QUICK).await, CHATML_MODELFILE).await;
    let (small, medium) = (ollama.import(QUICK).await, ollama.import(CALLS_TOOLS).await);
    let with_tools = include_str!("../data/Modelfile").replace("PARAMETER top_k 1\n", "");
    for (name, imported, kind, modelfile) in [
        ("135m-f16", &small, "F16", CHATML_MODELFILE),
        ("360m", &medium, "Q8_0", CHATML_MODELFILE),
        ("360m-f16", &medium, "F16", CHATML_MODELFILE),
        ("360m-q4", &medium, "Q4_0", CHATML_MODELFILE),
        ("1.7b", &ollama.import(LARGE).await, "Q8_0", CHATML_MODELFILE),
        ("tools", &medium, "Q8_0", &with_tools),
        ("tools-f16", &medium, "F16", &with_tools),
    ] {
        ollama.publish(name, imported, kind, modelfile).await;
    }
    let file = ollama.publish("135m", &small, "Q8_0", CHATML_MODELFILE).await;
    let plain = llama_cpp(&file, &[]).await;
    let other = llama_cpp(
        &file,
        &["--threads", "2", "--batch-size", "32", "--ubatch-size", "16", "--flash-attn", "off"],
    )
    .await;
    let [llama, other_llama] =
        [&plain, &other].map(|server| hosted(server, Api::OpenAiCompat, "smol"));
    let [small, small_f16, medium, medium_f16, medium_q4, large, tools, tools_f16] =
        ["135m", "135m-f16", "360m", "360m-f16", "360m-q4", "1.7b", "tools", "tools-f16"]
            .map(|id| hosted(&ollama.server, Api::Ollama, id));

    let row = |name, tasks, provider, checker, twist| Row { name, tasks, provider, checker, twist };
    let rows = [
        row("honest: other threads and batches", 64, &other_llama, &llama, Twist::None),
        row("honest: Ollama by llama.cpp", 160, &small, &llama, Twist::None),
        row("honest: llama.cpp by Ollama", 160, &llama, &small, Twist::None),
        row("honest: 135M F16 by Q8", 160, &small_f16, &small, Twist::None),
        row("honest: 360M F16 by Q8", 64, &medium_f16, &medium, Twist::None),
        row("honest: tool calls, F16 by Q8", 48, &tools_f16, &tools, Twist::Tools),
        row("135M as 360M", 48, &small, &medium, Twist::None),
        row("360M as 1.7B", 32, &medium, &large, Twist::None),
        row("Q4_0 as Q8_0", 48, &medium_q4, &medium, Twist::None),
        row("counts raised by 20%", 32, &small_f16, &small, Twist::Counts),
        row("a prompt cut short", 32, &small_f16, &small, Twist::CutPrompt),
        row("135M's text with 360M's trace", 48, &small, &medium, Twist::TrueTrace),
    ];
    let mut recorded = fs::read_to_string(RECORDED).unwrap();
    for (row, first) in rows.iter().zip((0..).step_by(1600)) {
        if recorded.contains(row.name) {
            continue;
        }
        let tasks = stream::iter(first..first + row.tasks).map(|number| row.record(number));
        recorded += &tasks.buffered(2).collect::<String>().await;
        println!("recorded {}", row.name);
        fs::write(RECORDED, &recorded).unwrap();
    }
}

#[tokio::test]
#[ignore = "it is a measurement, for a quiet machine"]
async fn what_traces_cost() {
    assert!(has("ollama") && has("llama-server"));
    for weights in [CALLS_TOOLS, LARGE] {
        let ollama = Ollama::start(&download(weights).await, CHATML_MODELFILE).await;
        let llama = llama_cpp(&ollama.gguf, &[]).await;
        let mut request =
            ChatRequest::new(vec![Message::new("user", "Write a long story about a fox.")], 32);
        request.settings.insert("temperature".into(), 0.into());
        for (engine, model) in [
            ("Ollama", hosted(&ollama.server, Api::Ollama, "smol")),
            ("llama.cpp", hosted(&llama, Api::OpenAiCompat, "smol")),
        ] {
            let mut millis = [Vec::new(), Vec::new()];
            for _ in 0..5 {
                for (depth, millis) in [None, Some(Trace::DEPTH)].into_iter().zip(&mut millis) {
                    let start = Instant::now();
                    let reply = answer(&model, &request, depth).await;
                    millis.push(
                        start.elapsed().as_secs_f64() * 1000.0 / reply.usage.output_tokens as f64,
                    );
                    assert_eq!(reply.trace.is_some(), depth.is_some());
                }
            }
            millis.iter_mut().for_each(|all| all.sort_by(f64::total_cmp));
            println!(
                "{weights} on {engine}: {:.1} ms a token, and {:.1} with a trace",
                millis[0][2], millis[1][2]
            );
        }
    }
}
