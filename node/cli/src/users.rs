//! `user add|list|set|reset|remove`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use hansa_api::{Money, NewUser, TermsChange, UserReport};
use hansa_gateway::api::Invited;
use hansa_protocol::Credits;
use reqwest::Method;

use crate::{client::reply, context::Context, term};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add a user, and print the link with which they choose a password
    Add {
        /// What they log in with
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// The users, and what each has spent today
    List,
    /// Change what a user gets
    Set {
        name: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Void a user's password, end their logins, and print a new link
    Reset {
        name: String,
        /// Only clear their authenticator app and recovery codes
        #[arg(long)]
        totp: bool,
    },
    /// End a user's logins, keys and tasks
    Remove {
        name: String,
        /// Delete all that they have stored, too
        #[arg(long)]
        erase: bool,
    },
}

#[derive(Args)]
pub(crate) struct Terms {
    /// Whether they may do all that you may [at first: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    co_owner: Option<bool>,
    /// The models that they may use, such as 'ollama/*'; '' is none [at first: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    models: Option<Vec<String>>,
    /// The members whose models they may use [at first: all, if federation.routing is auto]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    peers: Option<Vec<String>>,
    /// The tools that their agents may have [at first: all but those of MCP servers]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// The most that they may pay peers in a UTC day [at first: 10]
    #[arg(long, value_name = "FC")]
    credits: Option<Credits>,
    /// The most that they may spend on your paid models in a UTC day [at first: 0]
    #[arg(long, value_name = "AMOUNT", value_parser = money)]
    money: Option<Money>,
}

fn money(typed: &str) -> Result<Money, &'static str> {
    let amount = typed.trim().trim_start_matches('$').parse::<Credits>();
    amount
        .map(|it| Money(it.0))
        .map_err(|_| "expected an amount with at most six decimals, such as 2.5")
}

impl From<Terms> for TermsChange {
    fn from(Terms { co_owner, models, peers, tools, credits, money }: Terms) -> Self {
        Self { co_owner, models, peers, tools, credits_micro: credits, money_micro: money }
    }
}

pub(crate) async fn run(cx: &Context, command: Command) -> Result<()> {
    let client = cx.client()?;
    match command {
        Command::Add { name, terms } => {
            invite(cx, client.post(&["users"], &NewUser { name, terms: terms.into() }).await?)
        }
        Command::List => cx.report(&client.get::<Vec<_>>(&["users"]).await?, |users| list(users)),
        Command::Set { name, terms } => {
            let change = TermsChange::from(terms);
            ensure!(
                change != TermsChange::default(),
                "say what to change; `hansa user set --help` lists it"
            );
            let user =
                reply(client.request(Method::PATCH, &["users", &name])?.json(&change)).await?;
            cx.report(&user, |user| list(std::slice::from_ref(user)))
        }
        Command::Reset { name, totp: false } => {
            invite(cx, client.post(&["users", &name, "reset"], &()).await?)
        }
        Command::Reset { name, totp: true } => {
            let user: UserReport = client.delete(&["users", &name, "totp"]).await?;
            cx.report(&user, |user| format!("{} needs no code to log in", user.name))
        }
        Command::Remove { name, erase } => {
            let removing = client.request(Method::DELETE, &["users", &name])?;
            let user = reply(removing.query(&[("erase", erase)])).await?;
            cx.report(&user, |UserReport { name, folder, .. }| match erase {
                true => format!("removed {name}, and erased all that they stored"),
                false => format!("removed {name}; what they stored stays in {folder}"),
            })
        }
    }
}

fn invite(cx: &Context, invited: Invited) -> Result<()> {
    cx.report(&invited, |invited| invited.url.clone())?;
    if cx.json {
        return Ok(());
    }
    invited.other_urls.iter().for_each(|url| term::hint(&format!("or: {url}")));
    let until = invited.user.link_expires_at.map(term::time).unwrap_or_default();
    term::hint(&format!("give it to {}; it works once, until {until}", invited.user.name));
    if invited.user.has_totp {
        term::hint("they still need their authenticator app; `--totp` clears that");
    }
    if invited.other_urls.is_empty() {
        term::hint(
            "only this machine can open it; other machines need gateway.bind, and HTTPS or a tailnet",
        );
    }
    Ok(())
}

fn list(users: &[UserReport]) -> String {
    if users.is_empty() {
        return "no users; `hansa user add NAME` adds one".into();
    }
    let listed = |names: &[String]| if names.is_empty() { "-".into() } else { names.join(",") };
    let rows = users.iter().map(|user| {
        let terms = &user.terms;
        let login = match (&user.problem, user.has_password, user.has_totp) {
            (Some(_), ..) => "closed; see `hansa status`",
            (_, false, _) => "invited",
            (.., false) => "password",
            (.., true) => "password and code",
        };
        [
            format!("{}{}", user.name, if terms.co_owner { " (co-owner)" } else { "" }),
            login.into(),
            format!("{} of {}", user.spent_micro.decimal(), terms.credits_micro),
            format!("{} of {}", user.money_spent_micro, terms.money_micro),
            listed(&terms.models),
            listed(&terms.peers),
            listed(&terms.tools),
        ]
    });
    term::table(["USER", "LOGIN", "CREDITS TODAY", "MONEY TODAY", "MODELS", "PEERS", "TOOLS"], rows)
}
