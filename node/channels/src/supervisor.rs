//! Keeps the running channels in step with the config, and sends the host's own messages.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use hansa_config::channels::Login;
use hansa_host::{Host, chats::Chat, chats::Delivery};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    bot::{Failure, ReplyTarget},
    channel::Channel,
    dispatcher::Dispatcher,
    inbox::ChannelInbox,
    registration::Registration,
    responder::Responder,
    services,
    spawner::Spawner,
};

const DELIVERIES_AT_ONCE: usize = 16;
/// How long chats that were waiting get to hear that the host has stopped.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct ChannelSupervisor {
    host: Host,
    running: Mutex<BTreeMap<&'static str, Running>>,
    dispatcher: Arc<Dispatcher>,
    spawner: Spawner,
    /// Ends the connections, the reloads and the deliveries, so that no new work comes in.
    stop_intake: CancellationToken,
}

struct Running {
    /// Or why there is none.
    login: Result<Login, String>,
    /// Or why the login cannot be used.
    channel: Result<Arc<Channel>, String>,
    _listening: DropGuard,
}

impl ChannelSupervisor {
    pub(crate) fn start(host: &Host, spawner: Spawner) -> Arc<Self> {
        let supervisor = Arc::new(Self {
            host: host.clone(),
            running: Mutex::default(),
            dispatcher: Dispatcher::new(host.clone(), spawner.clone()).into(),
            spawner,
            stop_intake: CancellationToken::new(),
        });
        let mut reloads = host.runtime().reloads();
        supervisor.apply_config();
        let mut deliveries = host.chats().deliveries();
        let this = supervisor.clone();
        let work =
            async move {
                let following = async {
                    while reloads.changed().await.is_ok() {
                        this.apply_config();
                    }
                };
                let delivering = stream::poll_fn(|cx| deliveries.poll_recv(cx))
                    .for_each_concurrent(DELIVERIES_AT_ONCE, |Delivery { chat, text, outcome }| {
                        let this = this.clone();
                        async move { drop(outcome.send(this.deliver(&chat, &text).await)) }
                    });
                tokio::join!(following, delivering);
            };
        supervisor.spawner.spawn(supervisor.stop_intake.clone().run_until_cancelled_owned(work));
        supervisor
    }

    pub(crate) async fn shutdown(&self) {
        self.stop_intake.cancel();
        self.spawner.shutdown(SHUTDOWN_GRACE).await;
    }

    /// The channel, or why it is not running.
    pub(crate) fn channel(&self, service: &str) -> Result<Arc<Channel>, String> {
        let running = self.running.lock().get(service).map(|running| running.channel.clone());
        running.unwrap_or_else(|| Err("the channel is not enabled".into()))
    }

    pub(crate) fn inbox(&self, channel: &Arc<Channel>) -> ChannelInbox {
        ChannelInbox::new(self.host.clone(), channel.clone(), self.dispatcher.clone())
    }

    /// A channel whose login is unchanged keeps its connection.
    fn apply_config(&self) {
        for registration in services::ALL {
            let service = registration.name;
            let login = self.host.chats().login(service);
            let mut running = self.running.lock();
            if running.get(service).map(|running| &running.login) != login.as_ref() {
                running.remove(service);
                running.extend(login.map(|login| (service, self.connect(registration, login))));
            }
        }
    }

    fn connect(&self, registration: &Registration, login: Result<Login, String>) -> Running {
        let service = registration.name;
        let status = self.host.chats().new_status(service);
        let listening = self.stop_intake.child_token();
        let bot = login.as_ref().map_err(Failure::denied).and_then(registration.build);
        let channel = match bot {
            Ok(bot) => {
                let channel = Arc::new(Channel::new(self.host.clone(), service, bot, status));
                let inbox = self.inbox(&channel);
                let listener = channel.clone();
                let listen = async move { listener.keep_listening(&inbox).await };
                self.spawner.spawn(listening.clone().run_until_cancelled_owned(listen));
                Ok(channel)
            }
            Err(failure) => {
                tracing::warn!(channel = %service, "{failure}");
                status.failed(&failure.to_string(), true);
                Err(failure.to_string())
            }
        };
        Running { login, channel, _listening: listening.drop_guard() }
    }

    async fn deliver(&self, chat: &Chat, text: &str) -> Result<(), String> {
        let channel = self.channel(chat.service())?;
        let target = ReplyTarget { chat: chat.id().into(), ..ReplyTarget::default() };
        let responder = Responder::new(&channel, target);
        responder.say(text).await.map_err(|failure| channel.describe(&failure))
    }
}
