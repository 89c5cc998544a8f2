//! A household: several users on one host.

mod apart;
mod budgets;
mod limits;
mod logins;
mod transport;

use std::path::PathBuf;

use reqwest::{Method, RequestBuilder, header};
use serde_json::{Value, json};

use crate::support::{
    merged,
    model::{ModelServer, calls},
    node::Node,
};

const PASSWORD: &str = "three plain words";

/// A host with `lab/m`, whose memory searches words alone.
async fn home_server(model: &ModelServer, config: Value) -> Node {
    let words = json!({ "memory": { "embed": { "provider": "none" } } });
    Node::start("home", merged(merged(model.config(), words), config)).await
}

/// The status, and the body as JSON or else as text.
async fn reply(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let text = response.text().await.unwrap();
    (status, serde_json::from_str(&text).unwrap_or(text.into()))
}

async fn refused(request: RequestBuilder, status: u16, cause: &str) {
    let (answered, body) = reply(request).await;
    assert!(
        answered == status && body.to_string().contains(cause),
        "{answered} {body}, not {status} {cause}"
    );
}

/// Sets a password with the link that `user add` or `user reset` has printed.
fn accept(node: &Node, link: &str, password: &str) -> RequestBuilder {
    let (name, code) = link.trim().split_once('#').unwrap().1.split_once('.').unwrap();
    let body = json!({ "name": name, "code": code, "password": password });
    node.bare(Method::POST, "/login/invitation").json(&body)
}

fn log_in(node: &Node, name: &str, password: &str, code: Option<&str>) -> RequestBuilder {
    let body = json!({ "name": name, "password": password, "code": code });
    node.bare(Method::POST, "/login/password").json(&body)
}

/// A user's browser.
#[derive(Clone)]
pub(crate) struct Browser {
    cookie: String,
    proof: String,
}

impl Browser {
    /// Adds a user with `flags`, and logs them in.
    pub(crate) async fn of_new(node: &Node, name: &str, flags: &[&str]) -> Self {
        let link = node.ok(&[&["user", "add", name], flags].concat()).await;
        assert_eq!(reply(accept(node, &link, PASSWORD)).await.0, 200);
        Self::from(log_in(node, name, PASSWORD, None)).await
    }

    async fn from(login: RequestBuilder) -> Self {
        let response = login.send().await.unwrap();
        let cookie = response.headers().get(header::SET_COOKIE).cloned();
        let body: Value = response.json().await.unwrap();
        let cookie = cookie.unwrap_or_else(|| panic!("{body}"));
        Self {
            cookie: cookie.to_str().unwrap().split(';').next().unwrap().into(),
            proof: body["proof"].as_str().unwrap().into(),
        }
    }

    fn request(&self, node: &Node, method: Method, path: &str) -> RequestBuilder {
        node.bare(method, path)
            .header(header::COOKIE, &self.cookie)
            .header("x-hansa-proof", &self.proof)
    }

    async fn status(&self, node: &Node, path: &str) -> u16 {
        self.request(node, Method::GET, path).send().await.unwrap().status().as_u16()
    }

    /// The reply to a request that must succeed.
    pub(crate) async fn ok(&self, node: &Node, method: Method, path: &str, body: Value) -> Value {
        let (status, body) = reply(self.request(node, method, path).json(&body)).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    async fn get(&self, node: &Node, path: &str) -> Value {
        self.ok(node, Method::GET, path, Value::Null).await
    }

    pub(crate) async fn post(&self, node: &Node, path: &str, body: Value) -> Value {
        self.ok(node, Method::POST, path, body).await
    }

    async fn ask(&self, node: &Node, text: &str) -> Value {
        self.post(node, "/api/tasks", json!({ "text": text })).await
    }

    /// The result of one tool call.
    async fn tool(&self, node: &Node, name: &str, arguments: Value) -> String {
        self.ask(node, &calls(json!([[[name, arguments]]]))).await["text"].as_str().unwrap().into()
    }

    fn set_settings(&self, node: &Node, settings: &Value) -> RequestBuilder {
        let file = json!({ "text": settings.to_string() });
        self.request(node, Method::PUT, "/api/me/settings").json(&file)
    }

    pub(crate) async fn configure(&self, node: &Node, settings: Value) {
        let (status, body) = reply(self.set_settings(node, &settings)).await;
        assert_eq!(status, 200, "{body}");
    }

    async fn key(&self, node: &Node, scope: &str) -> String {
        let made = self.post(node, "/api/keys", json!({ "name": scope, "scope": scope })).await;
        made["key"].as_str().unwrap().into()
    }

    async fn folder(&self, node: &Node) -> PathBuf {
        self.get(node, "/api/me").await["user"]["folder"].as_str().unwrap().into()
    }
}
