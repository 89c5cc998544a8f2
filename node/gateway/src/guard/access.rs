//! Who may call each route. A route says so on the line that adds it, and one that does not is
//! closed to every key.

use std::collections::HashMap;

use axum::{
    extract::{MatchedPath, Request},
    http::{Method, StatusCode},
};
use hansa_api::Scope;
use hansa_host::access::ApiKey;
use serde::Serialize;

use crate::{face::Face, failure::Failure};

/// Who may call a route. The owner always may.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RouteAccess {
    /// No key may.
    Owner,
    /// A key with the scope `models` or `agents`.
    Models,
    /// A key with the scope `agents`.
    Agents,
    /// A key with the scope `read`.
    Read,
    /// A key with the scope `metrics` or `read`.
    Metrics,
    /// It needs no key: it tells nothing, or checks a signature or a login of its own.
    Anyone,
}

impl RouteAccess {
    fn admits(self, scope: Scope) -> bool {
        match self {
            Self::Owner => false,
            Self::Models => matches!(scope, Scope::Models | Scope::Agents),
            Self::Agents => scope == Scope::Agents,
            Self::Read => scope == Scope::Read,
            Self::Metrics => matches!(scope, Scope::Metrics | Scope::Read),
            Self::Anyone => true,
        }
    }

    pub(crate) fn needs(self) -> &'static str {
        match self {
            Self::Owner => "the owner's token",
            Self::Models => "a key with `--scope models`",
            Self::Agents => "a key with `--scope agents`",
            Self::Read => "a key with `--scope read`",
            Self::Metrics => "a key with `--scope metrics`",
            Self::Anyone => "no key",
        }
    }

    fn require(self, key: &ApiKey) -> Result<(), Failure> {
        if self.admits(key.scope()) {
            return Ok(());
        }
        let name = key.name();
        let why = format!("the key {name} does not open this route, which needs {}", self.needs());
        Err(Failure::new(StatusCode::FORBIDDEN, why))
    }
}

/// What one route has declared.
pub(crate) struct Declaration {
    pub(crate) path: String,
    /// `None` stands for every method of the path.
    pub(crate) method: Option<String>,
    pub(crate) access: RouteAccess,
    pub(crate) is_per_user: bool,
}

/// What all routes have declared, by path.
pub(crate) struct AccessTable(HashMap<String, Vec<Declaration>>);

impl AccessTable {
    pub(crate) fn new(declarations: Vec<Declaration>) -> Self {
        let mut by_path = HashMap::<_, Vec<_>>::new();
        for declaration in declarations {
            by_path.entry(declaration.path.clone()).or_default().push(declaration);
        }
        Self(by_path)
    }

    fn of_path(&self, request: &Request) -> Option<&Vec<Declaration>> {
        self.0.get(request.extensions().get::<MatchedPath>()?.as_str())
    }

    pub(super) fn declared(&self, request: &Request) -> Option<RouteAccess> {
        self.declaration(request).map(|it| it.access)
    }

    pub(super) fn require_per_user(&self, request: &Request) -> Result<(), Failure> {
        match self.declaration(request) {
            Some(Declaration { is_per_user: true, .. }) => Ok(()),
            Some(_) => Err(Failure::new(StatusCode::FORBIDDEN, "only an owner can use this route")),
            None => Err(self.unmatched(request)),
        }
    }

    /// For a request that no route takes.
    fn unmatched(&self, request: &Request) -> Failure {
        if self.of_path(request).is_some() { Failure::no_method() } else { Failure::no_route() }
    }

    fn declaration(&self, request: &Request) -> Option<&Declaration> {
        let all = self.of_path(request)?;
        let method = request.method().as_str();
        if let Some(exact) = all.iter().find(|it| it.method.as_deref() == Some(method)) {
            return Some(exact);
        }
        // A declaration for the whole path must not open another route of that path.
        let whole = all.iter().find(|it| it.method.is_none())?;
        let terms = |it: &Declaration| (it.access, it.is_per_user);
        all.iter().all(|it| terms(it) == terms(whole)).then_some(whole)
    }

    pub(super) fn require_scope(&self, key: &ApiKey, request: &Request) -> Result<(), Failure> {
        match self.declared(request) {
            Some(access) => access.require(key),
            None => Err(self.refusal(key, request)),
        }
    }

    /// Words the refusal of a request that no declaration covers. A key that is at the wrong API
    /// is told so, which helps more than that the path is unknown.
    fn refusal(&self, key: &ApiKey, request: &Request) -> Failure {
        let usual = match Face::of(request) {
            Face::OpenAi | Face::Anthropic | Face::Ollama => RouteAccess::Models,
            Face::Mcp | Face::A2a => RouteAccess::Agents,
            Face::Metrics => RouteAccess::Metrics,
            Face::Api if request.method() == Method::GET => RouteAccess::Read,
            Face::Api => RouteAccess::Owner,
            Face::Other => return Failure::no_route(),
        };
        usual.require(key).err().unwrap_or_else(|| self.unmatched(request))
    }
}
