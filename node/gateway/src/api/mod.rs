//! `/api`: all that the commands do. Each route is one call to the host.

mod agents;
mod approvals;
mod automation;
mod books;
mod channels;
#[cfg(feature = "assistant")]
mod connections;
mod console;
mod conversations;
pub(crate) mod document;
mod files;
#[cfg(feature = "flows")]
mod flows;
mod home;
mod host;
mod keys;
mod me;
mod members;
mod memory;
mod models;
mod pages;
mod shares;
mod spot_checks;
mod streams;
mod tasks;
mod users;
#[cfg(feature = "speech")]
mod voice;
mod webhooks;

pub use agents::Trusting;
use aide::transform::TransformOperation;
use axum::Json;
pub use books::{AccountChange, Changed, Raising};
#[cfg(feature = "assistant")]
pub use connections::{LoginAddress, WhichConnection};
pub use console::LoginLink;
pub use conversations::Retitling;
use hansa_api::{Error, ErrorKind};
pub use host::{GatewayStatus, Reloaded};
pub use members::{Founded, Founding, Inviting, Joining, MemberChange, Rejoining};
pub use memory::{Following, Importing};
pub use pages::NEXT_PAGE;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use shares::{Pausing, Sharing};
pub use spot_checks::{EvidenceFile, WhichModel, WhichOffer, WhichPeer};
pub(crate) use streams::server_sent;
pub use users::Invited;
pub use webhooks::SecretUrl;

use crate::{failure::Failure, route_list::Routes};

type JsonResult<T> = Result<Json<T>, Failure>;

pub(crate) fn routes() -> Routes {
    let parts = [
        ("host", host::routes().merge(document::routes())),
        ("tasks", tasks::routes().merge(streams::routes())),
        #[cfg(feature = "speech")]
        ("tasks", voice::routes()),
        #[cfg(feature = "flows")]
        ("flows", flows::routes()),
        (
            "agents",
            agents::routes()
                .merge(approvals::routes())
                .merge(models::routes())
                .merge(conversations::routes()),
        ),
        ("memory", memory::routes()),
        ("federation", members::routes().merge(shares::routes()).merge(spot_checks::routes())),
        ("books", books::routes()),
        ("home", home::routes().merge(files::routes())),
        ("console", console::routes()),
        ("keys", keys::routes()),
        ("users", users::routes().merge(me::routes())),
        ("automation", automation::routes().merge(webhooks::routes())),
        #[cfg(feature = "assistant")]
        ("connections", connections::routes()),
        ("channels", channels::routes()),
    ];
    parts.into_iter().map(|(tag, routes)| routes.tagged(tag)).fold(Routes::new(), Routes::merge)
}

/// What the document says that a route does.
fn about(summary: &str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    |operation| operation.summary(summary).default_response::<Failure>()
}

/// The reply of a route that has nothing to say.
#[derive(Serialize, JsonSchema)]
struct Done {}

/// The query of a list that leaves some out.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    /// Whether to leave none out.
    #[serde(default)]
    all: bool,
}

fn default_rows() -> u32 {
    50
}

/// Runs a change of several steps to its end, even if the client hangs up.
async fn finish<T: Send + 'static>(
    change: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    tokio::spawn(change).await.map_err(|error| Error::new(ErrorKind::Internal, error))?
}
