//! The ledger as JSON Lines, and the checking of such a file with no home and no network.
//!
//! Each line has fields for people and programs, and the signed bytes that they were read from.
//! The check reads them again from those bytes, so an edit to either is a fault.

use std::{
    io::{BufRead, Read},
    sync::Arc,
};

use data_encoding::BASE64;
use hansa_api::{EntryReport, Error, Result};
use hansa_federation::{Federation, now};
use hansa_ledger::{Audit, Tables, audit};
use hansa_protocol::{
    Charter, HostKey, Manifest, NodeId, Record, Roster, Sealer, Signed, SignedEntry, Verified,
    codec::{self, Decode},
};
use hansa_store::StoreError;
use serde_json::{Value, json};

use super::{Books, entries::report};

const FORMAT: &str = "hansa-ledger/1";
const PAGE: u64 = 1000;
/// The first line holds the roster.
const MAX_LINE_BYTES: u64 = 16 << 20;

type Preface = (Signed<Manifest>, Signed<Charter>, Vec<Signed<Record>>);

fn first_line(manifest: &Verified<Manifest>, roster: &Roster) -> Value {
    let records = roster.records().map(|record| record.signed().clone()).collect();
    let signed: Preface = (manifest.signed().clone(), roster.charter().signed().clone(), records);
    json!({
        "format": FORMAT,
        "federation": roster.charter().name.as_str(),
        "federation_id": manifest.federation,
        "host": roster.label(manifest.host),
        "node_id": manifest.host,
        "exported_at": manifest.at,
        "peer": manifest.peer.map(|peer| roster.label(peer)),
        "entries": manifest.entries,
        "signed": BASE64.encode(&codec::encode(&signed)),
    })
}

fn entry_line(entry: &SignedEntry, roster: &Roster) -> Result<Value, codec::DecodeError> {
    let mut line = json!(report(entry, |id| roster.label(id))?);
    if let Some(fields) = line.as_object_mut() {
        fields.insert("signed".into(), BASE64.encode(&codec::encode(entry)).into());
    }
    Ok(line)
}

/// An export in progress, of the entries that the ledger held when it began.
pub struct Export {
    federation: Arc<Federation>,
    roster: Roster,
    peer: Option<NodeId>,
    first_line: Option<Value>,
    cursor: u64,
    left: u64,
}

impl Export {
    /// The next whole lines, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<String>> {
        if let Some(line) = self.first_line.take() {
            return Ok(Some(format!("{line}\n")));
        }
        // Entries are only ever appended, so pages read at different times still fit together.
        let peer = self.peer;
        let cursor = self.cursor;
        let limit = self.left.min(PAGE);
        let page =
            self.federation.read_books(move |books| books.entries_after(peer, cursor, limit));
        let mut lines = String::new();
        for (entry, cursor) in page.await? {
            lines +=
                &format!("{}\n", entry_line(&entry, &self.roster).map_err(StoreError::damaged)?);
            self.cursor = cursor;
            self.left -= 1;
        }
        Ok(Some(lines).filter(|lines| !lines.is_empty()))
    }
}

impl Books {
    /// Exports the whole ledger, or the account with `peer`, for [`verify_export`].
    pub async fn export(&self, peer: Option<&str>) -> Result<Export> {
        let federation = self.peers.federation()?;
        let peer = peer.map(|peer| self.peers.find_other(peer)).transpose()?;
        let extent = federation.read_books(move |books| {
            Ok((books.count_entries(peer)?, books.heads_digest(peer)?, books.forked(peer)?))
        });
        let (entries, heads, forked) = extent.await?;
        let roster = federation.roster();
        let host = self.runtime.node_id();
        let at = now();

        let manifest = Manifest {
            federation: roster.id(),
            host,
            roster: roster.digest(),
            peer,
            entries,
            heads,
            forked,
            at,
        };
        let first_line = Some(first_line(&Verified::sign(manifest, self.runtime.key()), &roster));
        Ok(Export {
            federation: federation.clone(),
            roster,
            peer,
            first_line,
            cursor: 0,
            left: entries,
        })
    }
}

/// Checks an exported ledger as [`Books::verify`] checks a stored one, and that it is whole.
/// An error means that the file is no export at all.
pub fn verify_export(mut file: impl BufRead) -> Result<Audit> {
    let mut number = 0;
    let mut faults = Audit::default();
    let not_an_export = |cause: &str| {
        Error::invalid(format!(
            "it is not a ledger that was exported as JSON Lines, or its first line was altered: {cause}"
        ))
    };
    let first = next_line(&mut file, &mut number)?.ok_or_else(|| not_an_export("it is empty"))?;
    let (manifest, roster) = read_preface(&first).map_err(|cause| not_an_export(&cause))?;

    let mut db = hansa_store::scratch(&[hansa_ledger::SCHEMA])?;
    let transaction = db.transaction().map_err(StoreError::from)?;
    let unused = Sealer::new(&HostKey::from_seed([0; 32]), "no result is exported");
    let tables = Tables::new(&transaction, manifest.host, &unused);
    let mut entries = 0;
    while let Some(line) = next_line(&mut file, &mut number)? {
        entries += 1;
        if let Err(cause) = file_entry(&line, manifest.host, &roster, &tables) {
            faults.fault(format!("line {number}: {cause}"));
        }
    }
    if entries != manifest.entries {
        faults.fault(format!("it holds {entries} entries, and {} were exported", manifest.entries));
    } else if tables.heads_digest(None)? != manifest.heads {
        faults.fault("its entries are not the ones that were exported".into());
    }
    for peer in &manifest.forked {
        faults.fault(format!("the account with {} is frozen by a fork", roster.label(*peer)));
    }
    let mut audit = audit(&tables, roster.id(), |id| roster.label(id))?;
    faults.faults.into_iter().for_each(|fault| audit.fault(fault));
    Ok(audit)
}

/// The next line that is not blank.
fn next_line(file: &mut impl BufRead, number: &mut u64) -> Result<Option<String>> {
    loop {
        *number += 1;
        let mut line = String::new();
        let size = file.take(MAX_LINE_BYTES).read_line(&mut line);
        let size = size.map_err(|error| Error::invalid(format!("line {number}: {error}")))?;
        match line.trim_start_matches('\u{feff}').trim() {
            _ if size == 0 => return Ok(None),
            _ if size as u64 == MAX_LINE_BYTES => {
                return Err(Error::invalid(format!("line {number} is longer than 16 MiB")));
            }
            "" => {}
            line => return Ok(Some(line.to_owned())),
        }
    }
}

fn parse<T: Decode<()>>(line: &str) -> Result<(Value, T), String> {
    let line: Value = serde_json::from_str(line).map_err(|_| "the line is not JSON")?;
    let signed =
        line.get("signed").and_then(Value::as_str).ok_or("the line has no signed bytes")?;
    let signed = BASE64.decode(signed.as_bytes()).ok().and_then(|bytes| codec::decode(&bytes).ok());
    Ok((line, signed.ok_or("the line's signed bytes are garbled")?))
}

/// A field that a later release adds is missing from older files, so only those present count.
fn matches(line: &Value, expected: &Value) -> Result<(), String> {
    line.as_object().into_iter().flatten().try_for_each(|(name, value)| match expected.get(name) {
        Some(expected) if expected.is_object() && value.is_object() => matches(value, expected),
        Some(expected) if expected == value => Ok(()),
        _ => Err(format!("its field {name:.40?} is not what was signed")),
    })
}

fn read_preface(line: &str) -> Result<(Verified<Manifest>, Roster), String> {
    let (line, (manifest, charter, records)) = parse::<Preface>(line)?;
    let manifest = manifest.verify().map_err(|error| error.to_string())?;
    let charter = charter.verify().map_err(|error| error.to_string())?;
    let roster = Roster::from_records(charter, records).map_err(|error| error.to_string())?;
    let its_own = (roster.id(), roster.digest()) == (manifest.federation, manifest.roster);
    if !its_own || roster.role(manifest.host).is_none() {
        return Err("its roster is not the one that was signed for".into());
    }
    matches(&line, &first_line(&manifest, &roster)).map(|()| (manifest, roster))
}

fn file_entry(
    line: &str,
    host: NodeId,
    roster: &Roster,
    tables: &Tables<'_>,
) -> Result<(), String> {
    // Only a typed reading notices a field that is missing, or there twice.
    let typed = serde_json::from_str::<EntryReport>(line).map_err(|error| error.to_string());
    let (line, entry) = parse::<SignedEntry>(line)?;
    let garbled = |error: codec::DecodeError| error.to_string();
    let expected = entry_line(&entry, roster).map_err(garbled)?;
    let header = entry.header.peek().map_err(garbled)?;
    let body = codec::decode(&entry.body).map_err(garbled)?;
    if ![header.author, header.counterparty].contains(&host) {
        return Err("the entry is of no account of this host".into());
    }
    let filed = tables.file(&header, &body, entry);
    filed.map_err(|error| format!("the entry is there twice, or cannot be held: {error}"))?;
    matches(&line, &expected).and(typed.map(drop))
}
