//! `usage`: tokens, money and earnings.

use anyhow::Result;
use clap::Args;
use hansa_api::{BudgetReport, Money, UsageReport, UsageTotals};

use crate::{
    context::Context,
    pages::{self, PageOrAll},
    term,
};

#[derive(Args)]
pub(crate) struct Usage {
    /// Sum over all but these [default: all five]
    #[arg(long, value_delimiter = ',', value_parser = ["day", "agent", "model", "peer", "key"])]
    by: Vec<String>,
    /// How many UTC days, today included
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    days: u32,
    /// Only the money, the earnings and what is left
    #[arg(long, conflicts_with = "by")]
    totals: bool,
    #[command(flatten)]
    page: PageOrAll,
}

pub(crate) async fn run(cx: &Context, args: Usage) -> Result<()> {
    let totals: UsageTotals =
        cx.client()?.query(&["usage", "totals"], &[("days", args.days)]).await?;
    if args.totals {
        return cx.report(&totals, describe);
    }
    sums(cx, &args.by, args.days, &args.page).await?;
    if cx.json { Ok(()) } else { term::print(&format!("\n{}", describe(&totals))) }
}

fn describe(totals: &UsageTotals) -> String {
    let UsageTotals { money_micro, money_for_peers_micro, earned_micro, spent_micro, .. } = totals;
    let credits = totals.balance_micro.map(|balance| {
        format!("{earned_micro} earned, {spent_micro} spent, {} left", term::balance(balance))
    });
    let summary = term::fields([
        ("money", format!("{money_micro}, of which {money_for_peers_micro} for peers")),
        ("credits", credits.unwrap_or_default()),
    ]);
    if totals.budgets.is_empty() {
        return summary;
    }
    let rows = totals.budgets.iter().map(
        |BudgetReport { group, key, limit_micro, spent_micro, left_micro, resets_at, .. }| {
            [
                format!("{group} {key}"),
                limit_micro.to_string(),
                spent_micro.to_string(),
                left_micro.to_string(),
                term::time(*resets_at),
            ]
        },
    );
    format!(
        "{summary}\n\n{}",
        term::table(["BUDGET", "LIMIT", "SPENT", "LEFT", "STARTS AGAIN"], rows)
    )
}

pub(crate) async fn sums(cx: &Context, by: &[String], days: u32, page: &PageOrAll) -> Result<()> {
    let query = [("by", (!by.is_empty()).then(|| by.join(","))), ("days", Some(days.to_string()))];
    let sums = cx.client()?.page::<UsageReport>(&["usage"], &query, page).await?;
    let rows = sums.rows.iter().map(|sum| {
        let [day, agent, model, key] = [&sum.day, &sum.agent, &sum.model, &sum.key]
            .map(|part| part.clone().unwrap_or("-".into()));
        let served = sum.client.as_ref().map(|peer| format!("for {peer}"));
        let peer =
            sum.ran_on.as_ref().map(|peer| format!("on {peer}")).or(served).unwrap_or("-".into());
        [
            day,
            agent,
            model,
            peer,
            key,
            sum.calls.to_string(),
            term::tokens(sum.usage),
            sum.cost_micro.to_string(),
            if sum.money_micro == Money::ZERO { "-".into() } else { sum.money_micro.to_string() },
        ]
    });
    pages::report(cx, &sums, |sums| match sums {
        [] => "no model was called in that time".into(),
        _ => term::table(
            ["DAY (UTC)", "AGENT", "MODEL", "PEER", "KEY", "CALLS", "USAGE", "PAID", "MONEY"],
            rows,
        ),
    })
}
