//! What was signed about a task, with each signature checked again from the stored bytes.

use data_encoding::BASE64;
use hansa_api::{OrderReport, Proof, Result, SignatureReport};
use hansa_protocol::{Body, SignedEntry, TaskId, billing, codec};
use hansa_store::StoreError;

use super::{Books, entries::report};

impl Books {
    /// One proof for each order of a task.
    pub async fn proofs_of(&self, task: TaskId) -> Result<Vec<Proof>> {
        let mut proofs = Vec::new();
        for entry in self.signed_entries_of(task).await? {
            self.add_to_proof(entry, &mut proofs).map_err(StoreError::damaged)?;
        }
        let deals = self.peers.federation()?.read_books(move |books| books.deals_of(task)).await?;
        for proof in &mut proofs {
            proof.part_of =
                deals.iter().find(|it| it.key.task == proof.task_id).map(|it| it.parent);
        }
        Ok(proofs)
    }

    fn add_to_proof(
        &self,
        entry: SignedEntry,
        proofs: &mut Vec<Proof>,
    ) -> Result<(), codec::DecodeError> {
        let report = report(&entry, |id| self.peers.name_of(id))?;
        let task_id = report.task_id;
        let proof = match proofs.iter_mut().find(|proof| proof.task_id == task_id) {
            Some(proof) => proof,
            None => proofs.push_mut(Proof {
                task_id,
                part_of: None,
                order: None,
                entries: Vec::new(),
                signatures: Vec::new(),
            }),
        };
        if let Body::Receipt(receipt) = codec::decode(&entry.body)? {
            let order = receipt.order.peek()?;
            proof.signatures.push(SignatureReport {
                of: "order".into(),
                signer: self.peers.name_of(order.client),
                signature: BASE64.encode(receipt.order.signature()),
                fault: receipt.order.verify().err().map(|why| why.to_string()),
            });
            proof.order = Some(OrderReport {
                client: self.peers.name_of(order.client),
                provider: self.peers.name_of(order.provider),
                placed_at: order.placed_at,
                request_hash: order.request_hash,
                max_tokens: order.max_tokens,
                due_micro: billing::amount(&order, receipt.usage),
            });
        }
        proof.signatures.push(SignatureReport {
            of: report.kind.clone(),
            signer: report.author.clone(),
            signature: BASE64.encode(entry.header.signature()),
            fault: entry.verify().err().map(|why| why.to_string()),
        });
        proof.entries.push(report);
        Ok(())
    }
}
