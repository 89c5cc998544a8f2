//! Every table of the database.

use hansa_config::Home;
use hansa_store::Schema;

use crate::{access, books, budgets, chats, memory, peers, tasks, verdicts};

/// Those of each part of the host, and then those of the crates beside it.
pub(crate) fn all(home: &Home) -> Vec<Schema> {
    let own = [
        books::SCHEMAS,
        peers::SCHEMAS,
        access::SCHEMAS,
        memory::SCHEMAS,
        tasks::SCHEMAS,
        chats::SCHEMAS,
        budgets::SCHEMAS,
        verdicts::SCHEMAS,
    ];
    let extensions = home.extensions().iter().map(|extension| extension.schemas);
    own.into_iter().chain(extensions).flatten().copied().collect()
}
