//! A plain call to a model, with no agent: routed, stored and settled like any other task.

use hansa_agent::{Answer, Redactor};
use hansa_federation::now;
use hansa_models::{Caller, ChatRequest, Model, Reply};
use hansa_protocol::{Credits, Event, Finish, Refusal, TaskId, TaskReport};

use crate::{
    ApiKey, Error, Host, Result, Task,
    chain::Chain,
    envelope::EmbedRequest,
    local::Local,
    route::{Link, Thinking},
    run::Run,
    usage::Spent,
};

/// How much of the last message a call's report keeps.
const PROMPT_CHARS: usize = 2000;

/// One call to a model.
pub struct Call {
    /// `group/name`, `group/name@PEER` or a tier.
    pub model: String,
    /// What it is asked.
    pub input: Input,
    /// The longest answer. Default: `defaults.maxTokens`.
    pub max_tokens: Option<u32>,
    /// The most that it may cost.
    pub max_cost: Option<Credits>,
    /// The API key that it is for.
    pub key: Option<ApiKey>,
}

/// What a [`Call`] asks.
pub enum Input {
    /// An answer. Its tool calls come in the report's `message`.
    Chat(ChatRequest),
    /// A vector for each text. They come as [`Event::Text`]s of whole lines, each the base64 of
    /// little-endian 32-bit floats, and are not stored.
    Embed(Vec<String>),
}

impl Call {
    /// A call with the config's limits.
    pub fn new(model: impl Into<String>, input: Input) -> Self {
        Self { model: model.into(), input, max_tokens: None, max_cost: None, key: None }
    }
}

impl Host {
    /// Starts a call. An error means that it could not start; how it ends is in its report.
    pub async fn call(&self, call: Call) -> Result<Task> {
        self.call_as(None, call).await
    }

    /// The same, under any id that the caller has stored.
    pub(crate) async fn call_as(&self, id: Option<TaskId>, call: Call) -> Result<Task> {
        let Call { model, mut input, max_tokens, max_cost, key } = call;
        self.require_open(id.is_some()).await?;
        let (local, cancel) = (self.local(), self.until_paused()?);
        let link = fit(self.link(&model, &local, None).await?, &input, &local)
            .map_err(|fault| Error::invalid(format!("{model} {fault}")))?;
        input.redact(&local.kit.secrets);
        let mut report = TaskReport::new(id.unwrap_or_else(|| TaskId(rand::random())), now());
        (report.prompt, report.max_cost_micro) = (input.describe(), max_cost);
        report.session = report.task_id.to_string();
        let mut run = self.new_run(local, report.task_id, max_cost);
        (run.tree.key, run.tree.max_tokens) = (key, max_tokens);
        let (caller, events) = self.admit(&run, &mut report, cancel.clone())?;
        self.spawn(async move {
            let outcome = async {
                run.open(&report, Default::default(), &caller).await?;
                match input {
                    Input::Chat(request) => run.chat(link, request, &caller).await,
                    Input::Embed(texts) => run.embed(&link, &texts, &caller).await,
                }
            };
            let outcome = outcome.await;
            run.conclude(report, outcome, caller).await;
        });
        Ok(Task::new(events, cancel))
    }
}

/// Leaves out the offers that cannot take the input, or says why none can. An offer without tools
/// serves a request that has them only if no other does.
fn fit(link: Link, input: &Input, local: &Local) -> Result<Link, &'static str> {
    let (needs_vectors, fault) = match input {
        Input::Embed(_) => (true, "does not turn text into vectors"),
        Input::Chat(_) => (false, "only turns text into vectors"),
    };
    match link {
        Link::Here(ref name, _) => (local.models.embeds(name) == needs_vectors).then_some(link),
        Link::Peers(mut candidates) => {
            candidates.retain(|candidate| candidate.offer.embeds == needs_vectors);
            let has_tools = matches!(input, Input::Chat(request) if request.has_tools());
            if has_tools && candidates.iter().any(|candidate| candidate.offer.tools) {
                candidates.retain(|candidate| candidate.offer.tools);
            }
            (!candidates.is_empty()).then_some(Link::Peers(candidates))
        }
    }
    .ok_or(fault)
}

impl Input {
    fn describe(&self) -> String {
        match self {
            Self::Embed(texts) => format!("(vectors of {} texts)", texts.len()),
            Self::Chat(request) => {
                let last = request.messages.last().map(|last| last.text()).unwrap_or_default();
                last.chars().take(PROMPT_CHARS).collect()
            }
        }
    }

    fn redact(&mut self, secrets: &Redactor) {
        match self {
            Self::Embed(texts) => texts.iter_mut().for_each(|text| *text = secrets.redact(&*text)),
            Self::Chat(request) => {
                request.edit_strings(|text| *text = secrets.redact(std::mem::take(text)))
            }
        }
    }
}

impl Run {
    async fn chat(
        &self,
        link: Link,
        mut request: ChatRequest,
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        request.max_tokens = self.max_tokens();
        self.tree.bill().adapted = std::mem::take(&mut request.adapted);
        let model = Chain::new(self, "", Thinking { link, fallback: Vec::new() }, true);
        Ok(self.answer_of(model.complete(request, caller).await?))
    }

    pub(crate) fn answer_of(&self, reply: Reply) -> Answer {
        self.tree.bill().message = reply.rest;
        Answer::new(reply.text, reply.finish)
    }

    async fn embed(
        &self,
        link: &Link,
        texts: &[String],
        caller: &Caller,
    ) -> Result<Answer, Refusal> {
        for texts in texts.chunks(EmbedRequest::MAX_TEXTS) {
            let lines = match link {
                Link::Here(name, model) => self.embed_here((name, &**model), texts, caller).await?,
                Link::Peers(candidates) => {
                    let request = serde_json::json!({ "input": texts }).to_string().into_bytes();
                    let remote = self.remote("", false)?;
                    let order =
                        async |muted| remote.order(candidates.clone(), (request, 1), &muted).await;
                    caller.muted(order).await?.0.text
                }
            };
            if caller.cancel.is_cancelled() {
                return Ok(Answer::new(String::new(), Finish::Cancelled));
            }
            // Read and written again, since a peer may have sent anything.
            let vectors = EmbedRequest::vectors(&lines);
            if vectors.len() != texts.len() || vectors.iter().any(Vec::is_empty) {
                return Err(Refusal::failed("the model did not give a vector for each text"));
            }
            caller.tell(Event::Text { text: EmbedRequest::result(&vectors) }).await;
        }
        Ok(Answer::new(format!("({} vectors)", texts.len()), Finish::Complete))
    }

    async fn embed_here(
        &self,
        (name, model): (&str, &dyn Model),
        texts: &[String],
        caller: &Caller,
    ) -> Result<String, Refusal> {
        let embedded = caller.cancel.run_until_cancelled(model.embed(texts, caller)).await;
        let (vectors, usage) = embedded.transpose()?.unwrap_or_default();
        self.host.0.meter.add(("", name, self.tree.key_name()), Spent::Here, usage);
        let mut bill = self.tree.bill();
        (bill.ran_on, bill.model) = (Some(self.host.name()), Some(name.into()));
        bill.usage = bill.usage + usage;
        Ok(EmbedRequest::result(&vectors))
    }
}
