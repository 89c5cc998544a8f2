//! The entries that only an owner's command writes.

use hansa_ledger::{Account, BillState};
use hansa_protocol::{Body, Credits, NodeId, Refusal, TaskId, billing};

use super::{Command, Handled, Parts, Step, intake};

/// The amount that was given, waived or paid, or why nothing was signed.
type CommandResult = Handled<Result<Credits, Refusal>>;

const NOTHING_DUE: &str = "it has no unpaid or disputed receipt from this host";

fn refuse(reason: &str) -> CommandResult {
    Ok(Err(Refusal::declined(reason)))
}

impl Parts {
    pub(super) fn run_command(
        &mut self,
        id: TaskId,
        peer: NodeId,
        command: Command,
        step: &mut Step,
    ) -> CommandResult {
        let is_linked = step.accounts.get(peer).is_some_and(Account::is_linked);
        let is_compared = step.accounts.get(peer).is_some_and(Account::is_compared);
        match command {
            Command::WriteOff if !is_linked => self.write_off(peer, step),
            _ if !is_compared => {
                refuse("it is offline, and the two copies of the account must be compared first")
            }
            Command::Resolve => self.resolve(id, peer, step),
            _ if step.accounts.is_frozen(peer) => Ok(Err(super::frozen())),
            Command::Give(amount) => self.pay(peer, Body::Gift { id, amount }, step),
            Command::Pay(task) => self.pay_disputed(peer, task, step),
            Command::Waive | Command::WriteOff => {
                let bills = step.store.open_bills(step.accounts.me, peer)?;
                if bills.is_empty() {
                    return refuse(NOTHING_DUE);
                }
                bills.iter().try_for_each(|bill| self.provider.waive(peer, bill.task, step))?;
                Ok(Ok(bills.iter().map(|bill| bill.amount).sum()))
            }
        }
    }

    fn write_off(&mut self, peer: NodeId, step: &mut Step) -> CommandResult {
        let me = step.accounts.me;
        let bills = step.store.open_bills(me, peer)?;
        if bills.is_empty() {
            return refuse(NOTHING_DUE);
        }
        for open in &bills {
            let Some(bill) = step.store.bill(me, peer, open.task)? else { continue };
            let (account, key) = step.accounts.touch(peer, step.store)?;
            if !account.write_off(key, open.task, bill.hash, step.now, step.store)? {
                return Ok(Err(super::frozen()));
            }
            self.provider.follow_logs(peer, open.task, step)?;
        }
        Ok(Ok(bills.iter().map(|bill| bill.amount).sum()))
    }

    /// The owner overrules a dispute. The order must still be this host's, and its cap hold.
    fn pay_disputed(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> CommandResult {
        let me = step.accounts.me;
        let bill = step.store.bill(peer, me, task)?;
        let Some(bill) = bill.filter(|bill| bill.state == BillState::Disputed) else {
            return refuse("that task has no disputed receipt for this host to pay");
        };
        let usage = bill.receipt.usage;
        let amount = bill.receipt.amount;
        let expected = intake::Expected { client: me, provider: peer, task };
        let order = intake::authenticate(bill.receipt.order, expected, step);
        if !order.is_ok_and(|order| billing::amount(&order, usage) == amount) {
            return refuse("its amount does not follow from an order that this host signed");
        }
        let paid = self.pay(peer, Body::Payment { task, receipt: bill.hash, amount }, step)?;
        self.client.follow_logs(peer, task, step)?;
        Ok(paid)
    }

    fn pay(&self, peer: NodeId, body: Body, step: &mut Step) -> CommandResult {
        let amount = body.paid();
        let limit_usage = self.client.limit_usage(peer, step)?;
        let limits = &step.terms.limits;
        let allowed = match body {
            Body::Gift { .. } => limits.allow_gift(amount, step.accounts.balance(), limit_usage),
            _ => limits.allow_spending(amount, step.accounts.balance(), limit_usage),
        };
        if allowed.is_ok() {
            step.append(peer, body)?;
        }
        Ok(allowed.map(|()| amount))
    }

    fn resolve(&mut self, id: TaskId, peer: NodeId, step: &mut Step) -> CommandResult {
        let (account, key) = step.accounts.touch(peer, step.store)?;
        if !account.resolve(key, id, step.now, step.store)? {
            return refuse("the account is not frozen");
        }
        let total = account.paid();
        self.provider.end_all(peer, &Refusal::failed("the account with its client froze"), step)?;
        step.close(peer, "it has signed a checkpoint, so the books are compared again".into());
        Ok(Ok(total))
    }
}
