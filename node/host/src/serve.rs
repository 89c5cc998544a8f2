//! Does the work that peers order, with this host's own models and agents only.

use std::{
    num::NonZeroU64,
    path::Path,
    sync::{Arc, Weak},
    time::Instant,
};

use async_trait::async_trait;
use hansa_agent::{Attachment, OutputFolder, SessionKey};
use hansa_federation::{Failure, Job, Served, Worker};
use hansa_models::{Broken, Caller, ChatRequest, Model, Reply};
use hansa_protocol::{
    Credits, Event, Finish, MemoryAnswer, MemoryAsk, NodeId, Refusal, Target, Usage,
};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::{
    Host,
    api::Change,
    envelope::{self, AgentRequest, Cursor, EmbedRequest, MAX_SESSION_BYTES, Trailer},
    host::Inner,
    local::Local,
    route::{Link, Thinking},
    run::{Run, Seat},
    task::check_sampling,
    tree::{Guest, Tree},
    usage::Spent,
};

/// The host owns its federation, so this must not own the host.
pub(crate) struct Server(pub(crate) Weak<Inner>);

fn parse<T: DeserializeOwned>(request: &[u8]) -> Result<T, Refusal> {
    envelope::parse(request)
        .map_err(|error| Refusal::unfit(format!("the request cannot be read: {error}")))
}

#[async_trait]
impl Worker for Server {
    async fn run(
        &self,
        job: Job,
        events: mpsc::Sender<Event>,
        cancel: CancellationToken,
    ) -> Result<Served, Failure> {
        let host = Host(self.0.upgrade().ok_or_else(|| Refusal::declined("it is stopping"))?);
        tracing::debug!(client = %job.client, task = %job.task, target = %job.target, "serving");
        let (local, halt) = (
            host.local(),
            host.until_paused().map_err(|_| Refusal::declined("its owner has paused it"))?,
        );
        let secrets = &local.kit.secrets;
        let (mut cursor, is_model) = (Cursor::default(), matches!(job.target, Target::Model(_)));
        let clean = |event| {
            Some(match event {
                Event::Text { text } => cursor.write(&text, false),
                // An agent may think about what its owner has not shared.
                Event::Reasoning { text } if is_model => cursor.write(&text, true),
                Event::Notice { text } => Event::Notice { text: secrets.redact(text) },
                other => other,
            })
        };
        let caller = Caller { events, cancel };
        let serving = caller.filtered(clean, async |caller| match &job.target {
            Target::Model(name) => host.serve_model(name, &job, &local, &caller).await,
            Target::Agent(id) => host.serve_agent(id, &job, &local, &caller).await,
        });
        let reported = |Failure { refusal, usage }| {
            let cause = secrets.redact(refusal.reason);
            let peer = host.name_of(job.client);
            tracing::warn!(task = %job.task, ?peer, cause = ?format!("{cause:.1000}"), "a peer's task failed");
            Failure { refusal: Refusal::new(refusal.kind, cause), usage }
        };
        let (served, trailer) =
            stopped_by(halt.cancelled(), &caller, serving).await.map_err(reported)?;
        if let Some(text) = trailer.encode() {
            drop(caller.events.send(Event::Text { text }).await);
        }
        host.announce(Change::Served { task_id: job.task, client: host.name_of(job.client) });
        Ok(served)
    }

    async fn answer(&self, member: NodeId, ask: MemoryAsk) -> MemoryAnswer {
        let Some(host) = self.0.upgrade().map(Host) else {
            return MemoryAnswer::Refused("it is stopping".into());
        };
        host.answer(member, ask)
            .await
            .unwrap_or_else(|error| MemoryAnswer::Refused(error.to_string()))
    }
}

async fn embed(model: &dyn Model, request: &[u8], caller: &Caller) -> Result<Reply, Refusal> {
    let most = EmbedRequest::MAX_TEXTS;
    let request = parse(request).ok().filter(|EmbedRequest { input }| input.len() <= most);
    let unfit = || Refusal::unfit(format!("that model only turns up to {most} texts into vectors"));
    let EmbedRequest { input } = request.ok_or_else(unfit)?;
    if caller.cancel.is_cancelled() {
        return Ok(Reply::cancelled());
    }
    let embedded = caller.cancel.run_until_cancelled(model.embed(&input, caller)).await;
    let Some((vectors, usage)) = embedded.transpose()? else {
        let usage = Usage::estimated(input.iter().map(String::len).sum(), 0);
        return Ok(Reply::new(String::new(), usage, Finish::Cancelled));
    };
    caller.tell(Event::Text { text: EmbedRequest::result(&vectors) }).await;
    Ok(Reply::new(String::new(), usage, Finish::Complete))
}

/// Cancels `work` when `stop` comes, and still waits for its end.
async fn stopped_by<T>(
    stop: impl Future<Output = ()>,
    caller: &Caller,
    work: impl Future<Output = T>,
) -> T {
    let mut work = std::pin::pin!(work);
    tokio::select! {
        done = &mut work => return done,
        () = stop => caller.cancel.cancel(),
    }
    work.await
}

impl Host {
    async fn serve_model(
        &self,
        name: &str,
        job: &Job,
        local: &Local,
        caller: &Caller,
    ) -> Result<(Served, Trailer), Failure> {
        let model = local.models.get(name).map_err(Refusal::declined)?;
        let reply = if local.models.embeds(name) {
            embed(&*model, &job.request, caller).await?
        } else {
            let mut request = ChatRequest { max_tokens: job.max_tokens, ..parse(&job.request)? };
            request.restrict_to_peer(local.peer_fields(name)).map_err(Refusal::unfit)?;
            let outline = self.0.sent_prompts.outline(job.client, name, &request);
            let completed = model.complete_counting(request, caller).await;
            let mut reply =
                completed.map_err(|Broken { refusal, usage }| Failure { refusal, usage })?;
            let own = self.0.sent_prompts.record(&outline, &reply, Instant::now());
            reply.cache.read = reply.cache.read.min(own);
            reply
        };
        self.0.meter.add(("", name, None), Spent::For(&self.name_of(job.client)), reply.usage);
        let served = Served { model: name.into(), usage: reply.usage, finish: reply.finish };
        // An empty result is how the exchange tells that a stopped job gave its client nothing.
        if reply.finish == Finish::Cancelled {
            return Ok((served, Trailer::default()));
        }
        let trailer = Trailer {
            message: reply.rest,
            adapted: reply.adapted,
            cached_tokens: NonZeroU64::new(reply.cache.read),
            ..Trailer::default()
        };
        Ok((served, trailer))
    }

    async fn serve_agent(
        &self,
        id: &str,
        job: &Job,
        local: &Arc<Local>,
        caller: &Caller,
    ) -> Result<(Served, Trailer), Failure> {
        let (own, name, model) = local.serving_agent(id).map_err(Refusal::declined)?;
        let mut request: AgentRequest = parse(&job.request)?;
        if request.session.len() > MAX_SESSION_BYTES {
            return Err(Refusal::declined("the session's name is too long").into());
        }
        Attachment::check(&request.files).map_err(Refusal::declined)?;
        check_sampling(&request.sampling).map_err(Refusal::unfit)?;
        let changes = self.0.grants.subscribe();
        let grant = self.grant(job.client).await.map_err(Refusal::declined)?;
        let session =
            SessionKey { owner: Some(job.client), agent: id.into(), name: request.session.clone() };
        let workspace = self.0.home.guest_workspace(&session);
        let output = OutputFolder::watch(&workspace, Path::new(&own.agent.persona.output_dir));
        let mut tree = Tree::new(job.task, None, Credits::ZERO);
        tree.sampling = std::mem::take(&mut request.sampling);
        tree.guest = Some(Guest {
            id: job.client,
            name: self.name_of(job.client),
            workspace,
            shared: grant.folders.clone(),
            price: job.price,
            cap: job.cap,
            max_tokens: job.max_tokens,
        });
        let fallback = local.values.defaults.fallback.iter().map(|name| local.untier(name));
        let fallback = fallback
            .filter(|other| *other != name && local.models.has(other))
            .map(Into::into)
            .collect();
        let thinking = Thinking { link: Link::Here(name.into(), model), fallback };
        let run = Arc::new(Run { host: self.clone(), local: local.clone(), tree });
        let turn = run.take_turn(
            Seat::asked(own.clone(), thinking, grant.trust, 0),
            request,
            None,
            caller,
        );
        let failure = |refusal| {
            let bill = run.tree.bill();
            Failure { refusal, usage: bill.usage + bill.wasted }
        };
        let narrowed = self.narrowed(job.client, &grant, changes);
        let answer = stopped_by(narrowed, caller, turn).await.map_err(failure)?;

        let collected = tokio::task::spawn_blocking(move || output.collect()).await;
        let (files, left_out) = collected.map_err(Refusal::failed).map_err(failure)?;
        if left_out > 0 {
            let (most, megabytes) = (Attachment::MAX_FILES, Attachment::MAX_BYTES >> 20);
            let limit = format!("the limit is {most} files, of {megabytes} MiB together");
            let text = format!("\n[{left_out} of its files stayed behind: {limit}]");
            caller.tell(Event::Text { text }).await;
        }
        let files = files.into_iter().map(|file| file.redacted(&local.kit.secrets)).collect();
        let bill = run.tree.bill();
        let model = bill.model.clone().unwrap_or(name.into());
        Ok((
            Served { model, usage: bill.usage, finish: answer.finish },
            Trailer {
                files,
                stopped: answer.stopped,
                adapted: bill.adapted.clone(),
                ..Trailer::default()
            },
        ))
    }
}
