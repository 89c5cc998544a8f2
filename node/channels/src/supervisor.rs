//! Keeps the running channels in step with the config, and owns all their tasks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use hansa_host::{
    Host,
    channels::{Chat, Delivery, Login, Service},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{bot::Place, channel::Channel, inbox::Inbox, lines::Lines, reply::Reply, services};

/// Short replies on their way. More are dropped.
const MAX_NOTES: usize = 128;
const DELIVERIES_AT_ONCE: usize = 16;
/// How long chats that were waiting get to hear that the host has stopped.
const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) struct Desk {
    pub(crate) host: Host,
    /// These outlast a channel's restart, so that a running task can still be stopped or approved.
    pub(crate) lines: Lines,
    running: Mutex<BTreeMap<Service, Running>>,
    notes: Arc<Semaphore>,
    tasks: TaskTracker,
    /// Ends all that takes work in.
    closing: CancellationToken,
    /// Ends the rest.
    closed: CancellationToken,
}

struct Running {
    login: Login,
    /// Or why the login cannot be used.
    channel: Result<Arc<Channel>, String>,
    _listening: DropGuard,
}

impl Desk {
    pub(crate) fn open(host: &Host) -> Arc<Self> {
        let desk = Arc::new(Self {
            host: host.clone(),
            lines: Lines::default(),
            running: Mutex::default(),
            notes: Semaphore::new(MAX_NOTES).into(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        let mut reloads = host.reloads();
        desk.follow_config();
        let (own, mut deliveries) = (desk.clone(), host.deliveries());
        desk.spawn(desk.closing.clone().run_until_cancelled_owned(async move {
            let following = async {
                while reloads.changed().await.is_ok() {
                    own.follow_config();
                }
            };
            let delivering = stream::poll_fn(|cx| deliveries.poll_recv(cx)).for_each_concurrent(
                DELIVERIES_AT_ONCE,
                |Delivery { chat, text, outcome }| {
                    let own = own.clone();
                    async move { drop(outcome.send(own.deliver(&chat, &text).await)) }
                },
            );
            tokio::join!(following, delivering);
        }));
        desk
    }

    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        drop(tokio::time::timeout(FAREWELL, self.tasks.wait()).await);
        self.closed.cancel();
        self.tasks.wait().await;
    }

    pub(crate) fn spawn(&self, task: impl Future + Send + 'static) {
        let closed = self.closed.clone();
        self.tasks.spawn(async move { drop(closed.run_until_cancelled(task).await) });
    }

    /// Says something short, without holding up the channel's connection.
    pub(crate) fn note(&self, reply: Reply, text: String) {
        if let Ok(permit) = self.notes.clone().try_acquire_owned() {
            self.spawn(async move { (reply.say(&text).await, permit) });
        }
    }

    /// The channel, or why it is not running.
    pub(crate) fn channel(&self, service: Service) -> Result<Arc<Channel>, String> {
        let running = self.running.lock().get(&service).map(|running| running.channel.clone());
        running.unwrap_or_else(|| Err("the channel is not enabled".into()))
    }

    /// A channel whose login is unchanged keeps its connection.
    fn follow_config(self: &Arc<Self>) {
        for service in Service::ALL {
            let login = self.host.channel_login(service);
            let mut running = self.running.lock();
            if running.get(&service).map(|running| &running.login) != login.as_ref() {
                running.remove(&service);
                running.extend(login.map(|login| (service, self.start(service, login))));
            }
        }
    }

    fn start(self: &Arc<Self>, service: Service, login: Login) -> Running {
        let (standing, listening) = (self.host.new_standing(service), self.closing.child_token());
        let channel = match services::bot(login.clone()) {
            Ok(bot) => {
                let (host, pace) = (self.host.clone(), Mutex::default());
                let channel = Arc::new(Channel { service, bot, host, standing, pace });
                let inbox = Inbox { desk: self.clone(), channel: channel.clone() };
                let listen = async move { inbox.channel.keep_listening(&inbox).await };
                self.spawn(listening.clone().run_until_cancelled_owned(listen));
                Ok(channel)
            }
            Err(failure) => {
                tracing::warn!(channel = %service, "{failure}");
                standing.failed(&failure.to_string(), true);
                Err(failure.to_string())
            }
        };
        Running { login, channel, _listening: listening.drop_guard() }
    }

    async fn deliver(&self, chat: &Chat, text: &str) -> Result<(), String> {
        let channel = self.channel(chat.service())?;
        let reply = Reply::new(&channel, Place { chat: chat.id().into(), ..Place::default() });
        reply.say(text).await.map_err(|failure| channel.describe(&failure))
    }
}
