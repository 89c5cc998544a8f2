//! How the owner is known: by a token, or as a browser that is logged in to the console.

use std::time::Duration;

use hansa_api::Result;
use hansa_federation::now;
use hansa_protocol::{Hash, Timestamp, codec};
use hansa_store::{Database, Schema, StoreError};
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::watch;

pub(crate) const SCHEMA: Schema = Schema {
    name: "logins",
    steps: &[
        "CREATE TABLE logins (cookie BLOB PRIMARY KEY, proof BLOB NOT NULL, expires INTEGER NOT NULL) STRICT;",
    ],
};

/// Of links, and of logins. One more pushes out the oldest.
const MOST: usize = 100;

/// What a browser is given. Cookies go to every port of a machine, so the cookie alone opens only
/// the console's own files; `/api` also wants the proof, which only the console's pages can read.
pub struct Login {
    /// For an HttpOnly cookie.
    pub cookie: String,
    /// For a header, which no other site can send.
    pub proof: String,
}

impl Login {
    /// How long a link works.
    pub const LINK_LIFETIME: Duration = Duration::from_secs(5 * 60);
    /// How long a login lasts.
    pub const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
}

/// Only hashes are kept.
#[derive(Clone, Copy)]
struct Stored {
    cookie: Hash,
    proof: Hash,
    expires: Timestamp,
}

/// The owner's token, and the logins that stand on it.
pub struct Logins {
    db: Database,
    token: Mutex<String>,
    links: Mutex<Vec<(Hash, Timestamp)>>,
    open: Mutex<Vec<Stored>>,
    /// Held while the table is changed and read back.
    changing: tokio::sync::Mutex<()>,
    changed: watch::Sender<()>,
}

fn read(db: &Connection) -> Result<Vec<Stored>, StoreError> {
    let stored = |row: &rusqlite::Row<'_>| {
        Ok(Stored {
            cookie: Hash(row.get(0)?),
            proof: Hash(row.get(1)?),
            expires: Timestamp(row.get(2)?),
        })
    };
    Ok(db.prepare("SELECT * FROM logins")?.query_map([], stored)?.collect::<Result<_, _>>()?)
}

fn secret() -> String {
    Hash(rand::random()).to_string()
}

impl Logins {
    pub(super) async fn load(db: Database, token: String) -> Result<Self, StoreError> {
        Ok(Self {
            token: token.into(),
            links: Mutex::default(),
            open: db.write(read).await?.into(),
            changing: Default::default(),
            changed: watch::Sender::default(),
            db,
        })
    }

    /// The token that makes a request the owner's.
    pub fn owner_token(&self) -> String {
        self.token.lock().clone()
    }

    /// Another token logs every browser out.
    pub(crate) fn set_owner_token(&self, token: String) {
        if std::mem::replace(&mut *self.token.lock(), token.clone()) != token {
            self.changed.send_replace(());
        }
    }

    /// Fires when a browser logs in or out.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The code of a link that logs one browser in.
    pub fn new_code(&self) -> String {
        let code = secret();
        let mut links = self.links.lock();
        links.truncate(MOST - 1);
        links.insert(0, (self.digest(&code), now().plus(Login::LINK_LIFETIME)));
        code
    }

    /// `None` if the code is wrong, used or old.
    pub async fn log_in(&self, code: &str) -> Result<Option<Login>> {
        let code = self.digest(code);
        let link = self.links.lock().extract_if(.., |(link, _)| *link == code).next();
        if link.is_none_or(|(_, expires)| expires < now()) {
            return Ok(None);
        }
        self.open().await.map(Some)
    }

    /// A login for someone who has shown who they are.
    pub async fn open(&self) -> Result<Login> {
        let login = Login { cookie: secret(), proof: secret() };
        let row = (
            self.digest(&login.cookie).0,
            self.digest(&login.proof).0,
            now().plus(Login::LIFETIME).0,
        );
        self.change(move |db| {
            let oldest = "SELECT cookie FROM logins ORDER BY expires DESC LIMIT -1 OFFSET ?";
            db.execute(&format!("DELETE FROM logins WHERE cookie IN ({oldest})"), [MOST - 1])?;
            db.execute("INSERT INTO logins VALUES (?, ?, ?)", row)
        })
        .await?;
        Ok(login)
    }

    /// Whether `cookie` is of a login, and any `proof` is of the same one.
    pub fn is_logged_in(&self, cookie: &str, proof: Option<&str>) -> bool {
        let cookie = self.digest(cookie);
        let proof = proof.map(|proof| self.digest(proof));
        let is_it = |login: &Stored| {
            login.cookie == cookie && proof.is_none_or(|proof| proof == login.proof)
        };
        self.open.lock().iter().any(|login| is_it(login) && login.expires > now())
    }

    /// Logs one browser out.
    pub async fn close(&self, cookie: &str) -> Result<()> {
        let row = [self.digest(cookie).0];
        self.change(move |db| db.execute("DELETE FROM logins WHERE cookie = ?", row)).await
    }

    /// Logs every browser out, and voids every link.
    pub async fn log_out(&self) -> Result<()> {
        self.links.lock().clear();
        self.change(|db| db.execute("DELETE FROM logins", [])).await
    }

    async fn change(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    ) -> Result<()> {
        let _changing = self.changing.lock().await;
        let open =
            self.db.write(|db| change(db).map_err(Into::into).and_then(|_| read(db))).await?;
        *self.open.lock() = open;
        self.changed.send_replace(());
        Ok(())
    }

    /// The owner's token is part of it, so a login lasts no longer than that.
    fn digest(&self, secret: &str) -> Hash {
        Hash::of(codec::encode(&(self.owner_token(), secret)))
    }
}
