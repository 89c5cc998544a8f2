//! A task that takes the place of an earlier turn, as a retry or an edit does.

use hansa_agent::history;
use hansa_api::{Ask, Error, File, Result};
use hansa_protocol::{Principal, TaskId};
use hansa_store::StoreError;
use rusqlite::Connection;

use super::{Tasks, log, texts::move_out_of_session, turns};
use crate::access::Asker;

pub(super) const UNDER_WAY: &str = "a turn of that conversation is under way; stop it first";

/// The first turn to go.
pub(super) struct Replaced {
    conversation: String,
    task: TaskId,
}

impl Tasks {
    /// Finds the turn that `ask` replaces, and gives `ask` its files. Nothing changes yet.
    pub(super) async fn replaced_by(
        &self,
        ask: &mut Ask,
        asker: &Asker,
    ) -> Result<Option<Replaced>> {
        let Some(task) = ask.replaces.take() else { return Ok(None) };
        if asker.grant().principal != Principal::Owner {
            return Err(Error::refused("only the owner's own task can replace a turn"));
        }
        let conversation = ask.session.clone().unwrap_or_default();
        let name = conversation.clone();
        let files = self.db.read(move |db| turns::files_of(db, &name, task)).await?;
        let no_turn = || Error::not_found(format!("task {task} is no turn of that session"));
        ask.files.extend(files.ok_or_else(no_turn)?);
        File::check(&ask.files).map_err(Error::invalid)?;
        Ok(Some(Replaced { conversation, task }))
    }

    /// Takes that turn and all after it out of their conversation. Their tasks stay.
    pub(super) async fn take_back(&self, Replaced { conversation, task }: Replaced) -> Result<()> {
        let name = conversation.clone();
        let read = self.db.read(move |db| {
            let later = turns::tasks_in(db, &name)?.into_iter().skip_while(|it| *it != task);
            later.map(|it| Ok((it, history::sessions_of(db, it)?))).collect()
        });
        let later: Vec<_> = read.await?;
        let count = later.len();
        let (idle, _held) = self.hold_idle(later);
        if idle.len() < count {
            return Err(Error::refused(UNDER_WAY));
        }
        let delete = move |db: &Connection| -> Result<(), StoreError> {
            for task in &idle {
                move_out_of_session(db, &conversation, *task)?;
                history::delete_messages(db, *task)?;
                log::forget_choices(db, *task)?;
            }
            turns::delete_but_keep_title(db, &conversation, &idle)
        };
        Ok(self.db.write(delete).await?)
    }
}
