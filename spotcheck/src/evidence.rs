//! The file with which one member shows another why it has failed an offer.

use bincode::{Decode, Encode};
use data_encoding::BASE64_MIME;
use hansa_protocol::{
    Blob, Body, Hash, NodeId, Signable, Signed, SignedEntry, Target, TaskId, Usage, Verified, codec,
};

const FIRST_LINE: &str = "hansa-evidence/1";

/// Its author picks the tasks, so it shows that these happened, and not how common they are.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Evidence {
    /// The client, which signs it.
    pub accuser: NodeId,
    /// The provider.
    pub accused: NodeId,
    /// The offer, as `GROUP/NAME`.
    pub model: String,
    /// The tasks that missed.
    pub exhibits: Vec<Exhibit>,
}

/// One task, with the provider's receipt for it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Exhibit {
    /// It holds the order, and the hashes of the next two.
    pub receipt: SignedEntry,
    /// The request's bytes.
    pub request: Blob,
    /// The whole result, with its trace.
    pub result: String,
}

/// A task whose request and result the accused has signed for.
pub struct ProvenTask<'a> {
    /// Its order's id.
    pub task: TaskId,
    /// The tokens that were billed.
    pub usage: Usage,
    /// The rest.
    pub exhibit: &'a Exhibit,
}

/// A file that proves nothing.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EvidenceError {
    /// It is some other file.
    #[error("it is not evidence: its first line is not {FIRST_LINE}")]
    OtherFile,
    /// It is cut short, or has been changed.
    #[error("it is damaged, or was changed after it was signed")]
    Damaged,
    /// A task in it is not as its provider signed it.
    #[error("a task in it does not match the accused host's receipt")]
    Unproven,
}

impl Signable for Evidence {
    const TAG: &'static str = "hansa/evidence/1";

    fn signer(&self) -> NodeId {
        self.accuser
    }
}

impl Evidence {
    /// The most tasks in one: enough for an alarm.
    pub const EXHIBITS: usize = 6;

    /// The file's text.
    pub fn write(signed: &Signed<Self>) -> String {
        format!("{FIRST_LINE}\r\n{}", BASE64_MIME.encode(&codec::encode(signed)))
    }

    /// Reads a file, however a mail or an editor has wrapped its lines, and checks its signature.
    pub fn read(text: &str) -> Result<Verified<Self>, EvidenceError> {
        let mut words = text.trim_start_matches('\u{feff}').split_whitespace();
        if !words.next().is_some_and(|first| first.eq_ignore_ascii_case(FIRST_LINE)) {
            return Err(EvidenceError::OtherFile);
        }
        let bytes = BASE64_MIME.decode(words.collect::<String>().as_bytes()).ok();
        let signed = bytes.and_then(|bytes| codec::decode::<Signed<Self>>(&bytes).ok());
        signed.and_then(|it| it.verify().ok()).ok_or(EvidenceError::Damaged)
    }

    /// Its tasks, if each is another one, and just as the accused has signed it.
    pub fn proven_tasks(&self) -> Result<Vec<ProvenTask<'_>>, EvidenceError> {
        let mut tasks: Vec<ProvenTask> = Vec::new();
        for exhibit in &self.exhibits {
            let is_new = |new: &ProvenTask| tasks.iter().all(|old| old.task != new.task);
            let proven =
                self.prove(exhibit).filter(|it| is_new(it) && tasks.len() < Self::EXHIBITS);
            tasks.push(proven.ok_or(EvidenceError::Unproven)?);
        }
        Ok(tasks)
    }

    fn prove<'a>(&self, exhibit: &'a Exhibit) -> Option<ProvenTask<'a>> {
        let entry = exhibit.receipt.clone().verify().ok()?;
        let Body::Receipt(receipt) = entry.body() else { return None };
        let order = receipt.order.clone().verify().ok()?;
        let holds = entry.header().author == self.accused
            && order.client == self.accuser
            && order.target == Target::Model(self.model.clone())
            && order.request_hash == Hash::of(&*exhibit.request)
            && receipt.result_hash == Hash::of(&exhibit.result);
        holds.then_some(ProvenTask { task: order.task, usage: receipt.usage, exhibit })
    }
}
