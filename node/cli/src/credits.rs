//! `credits`: the statement, and the commands that change an account.

use anyhow::Result;
use clap::{Args, Subcommand};
use hansa_api::{
    AccountReport, Balance, ForkReport, HeaderReport, LimitReport, MemberBalance, RaiseReport,
};
use hansa_gateway::api::{AccountChange, Changed, Raising};
use hansa_protocol::{AccountState, Credits};

use crate::{context::Context, term};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct CreditsArgs {
    /// Show every member's balance too
    #[arg(long)]
    all: bool,
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    /// Give credits to a member
    Give {
        peer: String,
        #[arg(value_name = "FC")]
        amount: Credits,
    },
    /// Give up what a member has left unpaid or disputed here
    Waive { peer: String },
    /// Pay a receipt that this host disputed
    Pay {
        /// The task's id, or a unique prefix
        task: String,
    },
    /// Reopen a frozen account at each side's highest signed total; both sides must run it
    Resolve { peer: String },
    /// As the founder, raise every member's allowance. A raise cannot be taken back
    Raise {
        #[arg(value_name = "FC", required_unless_present = "stop")]
        amount: Option<Credits>,
        /// Also in each month to come
        #[arg(long)]
        monthly: bool,
        /// End the monthly raises
        #[arg(long, conflicts_with_all = ["amount", "monthly"])]
        stop: bool,
    },
}

pub(crate) async fn run(cx: &Context, args: CreditsArgs) -> Result<()> {
    match args.change {
        Some(wanted) => change(cx, wanted).await,
        None => show(cx, args.all).await,
    }
}

pub(crate) async fn show(cx: &Context, all: bool) -> Result<()> {
    let credits: Balance = cx.client()?.query(&["credits"], &[("all", all)]).await?;
    cx.report(&credits, |credits| {
        let mut parts = vec![statement(credits), limits(credits)];
        parts.extend((!credits.members.is_empty()).then(|| members(&credits.members)));
        parts.extend(credits.accounts.iter().filter_map(advice));
        parts.join("\n\n")
    })
}

fn unless_zero(amount: Credits) -> String {
    if amount == Credits::ZERO { "-".into() } else { amount.to_string() }
}

/// The balance, how it comes about, and the accounts.
pub(crate) fn statement(credits: &Balance) -> String {
    let sum =
        |part: fn(&AccountReport) -> Credits| credits.accounts.iter().map(part).sum::<Credits>();
    let received = sum(|line| line.received_micro);
    let paid = sum(|line| line.paid_micro);
    let balance = term::balance(credits.balance_micro);
    let allowance = credits.allowance_micro;
    let monthly = credits.monthly_raise_micro;
    let summary = term::fields([
        (
            "balance",
            format!("{balance} ({allowance} allowance + {received} received - {paid} paid)"),
        ),
        (
            "raise",
            if monthly > Credits::ZERO { format!("{monthly} each month") } else { String::new() },
        ),
        ("held", format!("{}, for open orders", credits.held_micro)),
    ]);
    if credits.accounts.is_empty() {
        return summary;
    }
    let rows = credits.accounts.iter().map(|account| {
        let AccountReport { paid_micro, received_micro, due_micro, owed_micro, .. } = *account;
        let [paid, received, due, owed] =
            [paid_micro, received_micro, due_micro, owed_micro].map(unless_zero);
        [account.peer.clone(), paid, received, due, owed, term::word(account.state)]
    });
    let header = ["PEER", "PAID", "RECEIVED", "IT OWES", "YOU OWE", "STATE"];
    format!("{summary}\n\n{}", term::table(header, rows))
}

fn limits(credits: &Balance) -> String {
    let rows = credits.limits.iter().map(
        |LimitReport { key, limit_micro, used_micro, held_micro, .. }| {
            let [used, held] =
                [used_micro, held_micro].map(|part| part.map(unless_zero).unwrap_or_default());
            [key.clone(), limit_micro.to_string(), used, held]
        },
    );
    let table = term::table(["LIMIT", "VALUE", "USED TODAY", "HELD"], rows);
    let unbilled = credits.unbilled_micro.iter().map(|(peer, amount)| {
        format!(
            "{amount} of work for {peer} ended with no receipt, and counts against its limit.\n"
        )
    });
    let unbilled: String = unbilled.collect();
    format!("{table}\n{unbilled}The daily limits reset at {}.", term::time(credits.resets_at))
}

fn members(members: &[MemberBalance]) -> String {
    let rows = members.iter().map(|member| {
        let flag = match (member.overdrawn, member.inflated_micro) {
            (true, _) => "overdrawn, under its own signature".into(),
            (false, Credits::ZERO) => String::new(),
            (false, part) => format!("may be inflated: {part} came from overdrafts"),
        };
        [member.name.clone(), term::balance(member.balance_micro), flag]
    });
    term::table(["MEMBER", "BALANCE", "FLAG"], rows)
}

fn advice(account: &AccountReport) -> Option<String> {
    let AccountReport { peer, disputed_micro, .. } = account;
    if account.state != AccountState::Frozen {
        return (*disputed_micro > Credits::ZERO).then(|| {
            format!(
                "{disputed_micro} is disputed with {peer}. The provider can run `hansa credits waive \
                 PEER`, or the client `hansa credits pay TASK`."
            )
        });
    }
    let evidence = account.forks.iter().filter(|fork| !fork.resolved).map(evidence);
    let next = match account.awaits_peer {
        true => format!("This host has resolved it; {peer} must run `hansa credits resolve` too."),
        false => format!("To go on, run `hansa credits resolve {peer:?}`, and the same on {peer}."),
    };
    Some(format!("The account with {peer} is frozen.{}\n{next}", evidence.collect::<String>()))
}

fn evidence(ForkReport { author, held, shown, .. }: &ForkReport) -> String {
    let describe = |HeaderReport { seq, at, total_paid_micro, hash, .. }: &HeaderReport| {
        let at = term::time(*at);
        let hash = hash.to_string();
        format!("entry {seq} ({hash:.8}, signed {at}, {total_paid_micro} paid in all)")
    };
    let held = held.as_ref().map_or("no entry".into(), describe);
    format!("\n  {author} signed {},\n  and this host's copy has {held}.", describe(shown))
}

async fn change(cx: &Context, change: Change) -> Result<()> {
    let (change, done) = match change {
        Change::Give { peer, amount } => {
            (AccountChange::Give { peer, amount_micro: amount }, "gave")
        }
        Change::Raise { amount, monthly, .. } => return raise(cx, amount, monthly).await,
        Change::Waive { peer } => (AccountChange::Waive { peer }, "waived"),
        Change::Pay { task } => (AccountChange::Pay { task }, "paid"),
        Change::Resolve { peer } => {
            (AccountChange::Resolve { peer }, "signed a checkpoint at a total paid of")
        }
    };
    let changed: Changed = cx.client()?.post(&["credits"], &change).await?;
    cx.report(&changed, |changed| format!("{done} {}", changed.amount_micro))?;
    if let AccountChange::Resolve { .. } = change {
        term::hint("the account opens once both sides have done so; `hansa credits` shows it");
    }
    Ok(())
}

/// With no `amount`, it ends the monthly raises.
async fn raise(cx: &Context, amount: Option<Credits>, monthly: bool) -> Result<()> {
    let path = ["credits", "raise"];
    let report: RaiseReport = match amount {
        Some(amount_micro) => cx.client()?.post(&path, &Raising { amount_micro, monthly }).await?,
        None => cx.client()?.delete(&path).await?,
    };
    cx.report(&report, |RaiseReport { allowance_micro, monthly_raise_micro, .. }| {
        match *monthly_raise_micro {
            Credits::ZERO => format!("each member's allowance is {allowance_micro}"),
            monthly => format!(
                "each member's allowance is {allowance_micro}, and rises by {monthly} each month"
            ),
        }
    })?;
    if amount.is_some() && !report.unaware.is_empty() {
        term::warn(&format!(
            "release 0.1 never hears of a raise. Until they upgrade, these members cannot spend it, and will refuse and flag whoever does: {}",
            report.unaware.join(", ")
        ));
    }
    Ok(())
}
