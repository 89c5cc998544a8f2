//! The certificate that the gateway serves. It is read again whenever one of its files has changed.

use std::{path::PathBuf, sync::Arc, time::SystemTime};

use hansa_host::Host;
use parking_lot::Mutex;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

pub(crate) struct Tls {
    host: Host,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    /// The files that were last read, each with the time of its last change.
    from: Vec<(PathBuf, Option<SystemTime>)>,
    /// The last pair that worked, since a renewal writes one file before the other.
    acceptor: Option<TlsAcceptor>,
    problem: Option<String>,
}

impl Tls {
    pub(crate) fn new(host: Host) -> Self {
        Self { host, loaded: Mutex::default() }
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.host.config().values.gateway.tls.files().is_some()
    }

    /// What serves a connection now, and what is wrong with the files.
    pub(crate) async fn current(self: &Arc<Self>) -> (Option<TlsAcceptor>, Option<String>) {
        let tls = self.clone();
        tokio::task::spawn_blocking(move || tls.refresh()).await.unwrap_or_default()
    }

    fn refresh(&self) -> (Option<TlsAcceptor>, Option<String>) {
        let config = self.host.config();
        let Some(files) = config.values.gateway.tls.files() else { return (None, None) };
        let files = files.map(|file| self.host.home().resolve(file));
        let dated =
            |file: &PathBuf| (file.clone(), file.metadata().and_then(|it| it.modified()).ok());
        let from: Vec<_> = files.iter().map(dated).collect();
        let mut loaded = self.loaded.lock();
        // What mends a file may leave its time as it is, as a change of its owner does.
        if from != loaded.from || loaded.problem.is_some() {
            let read = read(&files);
            let problem = read.as_ref().err().map(|why| format!("gateway.tls: {why}"));
            problem
                .iter()
                .filter(|_| from != loaded.from)
                .for_each(|problem| tracing::warn!("{problem}"));
            *loaded = Loaded { from, problem, acceptor: read.ok().or(loaded.acceptor.take()) };
        }
        (loaded.acceptor.clone(), loaded.problem.clone())
    }
}

fn read([cert, key]: &[PathBuf; 2]) -> Result<TlsAcceptor, String> {
    let chain =
        CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.map_err(|error| format!("{}: {error}", cert.display()))?;
    if chain.is_empty() {
        return Err(format!("{} holds no certificate in PEM", cert.display()));
    }
    let private = PrivateKeyDer::from_pem_file(key);
    let private =
        private.map_err(|error| format!("{} gives no private key: {error}", key.display()))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|it| it.with_no_client_auth().with_single_cert(chain, private));
    let unfit = |error| format!("{} cannot be served with that key: {error}", cert.display());
    Ok(Arc::new(config.map_err(unfit)?).into())
}
