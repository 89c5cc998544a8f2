//! Addenda: keeping and passing on those of others, and signing this host's own.

use hansa_protocol::{
    Addendum, Alarms, Availability, Credits, Declaration, MonthlyRaise, NodeId, Raised, Signed,
    Verified, wire::Frame,
};
use hansa_store::StoreError;

use crate::{Federation, FederationError, node::Node, now, tables};

impl Node {
    /// Keeps and passes on those that are new.
    pub(crate) async fn add_addenda(&self, addenda: Vec<Signed<Addendum>>, from: NodeId) {
        if self.keep_addenda(addenda, from).await {
            // One of them may be this host's own, from before a restore.
            self.declare_availability().await;
        }
    }

    /// Returns whether any was new. If they cannot be stored, the first link after a restart brings
    /// them again.
    async fn keep_addenda(&self, addenda: Vec<Signed<Addendum>>, from: NodeId) -> bool {
        let add = |signed| self.directory.lock().add_addendum(signed);
        let new: Vec<_> = addenda.into_iter().filter_map(add).collect();
        if new.is_empty() {
            return false;
        }
        self.update(|directory| {
            self.allowance.send_replace(directory.addenda.allowance(directory.roster.charter()))
        });
        self.spread(from, Frame::Addenda(new.iter().map(|it| it.signed().clone()).collect()));
        if let Err(error) = self.db.write(move |db| tables::put_addenda(db, &new)).await {
            tracing::warn!(%error, "addenda cannot be stored");
        }
        true
    }

    /// Signs it anew, unless the last says the same.
    pub(crate) async fn declare_availability(&self) {
        let signed = {
            let wanted = self.availability.lock();
            let (declared, version) = self.declared::<Availability>();
            let is_due = declared != *wanted && !self.key_elsewhere.is_cancelled();
            is_due.then(|| self.sign(&*wanted, after(version)).signed().clone())
        };
        self.keep_addenda(Vec::from_iter(signed), self.me).await;
    }

    fn declared<T: Declaration + Default>(&self) -> (T, u64) {
        self.directory.lock().addenda.declared(self.me).unwrap_or_default()
    }

    fn sign(&self, what: &impl Declaration, version: u64) -> Verified<Addendum> {
        let federation = self.directory.lock().roster.id();
        Verified::sign(Addendum::of(what, federation, self.me, version), &self.key)
    }

    /// Nobody hears of it before it is on disk.
    async fn declare(&self, what: &impl Declaration, version: u64) -> Result<(), StoreError> {
        let addendum = self.sign(what, version);
        let signed = addendum.signed().clone();
        self.db.write(move |db| tables::put_addenda(db, &[addendum])).await?;
        self.keep_addenda(vec![signed], self.me).await;
        Ok(())
    }
}

/// By the clock, so that it also follows a version that a restore has lost.
fn after(version: u64) -> u64 {
    now().0.max(version.saturating_add(1))
}

impl Federation {
    /// Each member's allowance, with the founder's raises.
    pub fn allowance(&self) -> Credits {
        *self.node.allowance.borrow()
    }

    /// The founder's raises so far, and what it means to add each month.
    pub fn raises(&self) -> (Raised, MonthlyRaise) {
        let addenda = &self.node.directory.lock().addenda;
        let monthly = addenda.declared(self.charter().founder).unwrap_or_default().0;
        (addenda.raised(self.charter()), monthly)
    }

    /// Signs a new total of raises. It counts only on the founder's host, and only if it is higher.
    pub async fn set_raised(&self, raised: Raised) -> Result<(), FederationError> {
        Ok(self.node.declare(&raised, raised.total.0).await?)
    }

    /// Tells the members what the founder means to add each month.
    pub async fn set_monthly_raise(&self, monthly: MonthlyRaise) -> Result<(), FederationError> {
        let (_, version) = self.node.declared::<MonthlyRaise>();
        Ok(self.node.declare(&monthly, after(version)).await?)
    }

    /// The offers against which a member's spot checks have raised an alarm.
    pub fn alarms_of(&self, member: NodeId) -> Alarms {
        self.node.directory.lock().addenda.declared(member).unwrap_or_default().0
    }

    /// Tells the members of this host's alarms.
    pub async fn set_alarms(&self, alarms: Alarms) -> Result<(), FederationError> {
        let (_, version) = self.node.declared::<Alarms>();
        Ok(self.node.declare(&alarms, after(version)).await?)
    }
}
