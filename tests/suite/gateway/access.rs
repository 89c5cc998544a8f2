//! Every route declares who may call it, and the gateway does as it declares.

use std::{fs, path::Path};

use reqwest::Method;
use serde_json::json;

use super::reply;
use crate::{
    imports::rust_files,
    support::{assert_holds, node::Node},
};

/// The methods of axum and aide that add a route. They take no access, and `Routes::add` does.
const UNDECLARED: [&str; 6] =
    [".route(", ".route_service(", ".api_route", ".typed_", ".nest(", ".nest_"];
/// Each scope, with the declarations that admit it.
const SCOPES: [(&str, &[&str]); 4] = [
    ("models", &["models"]),
    ("agents", &["models", "agents"]),
    ("read", &["read", "metrics"]),
    ("metrics", &["metrics"]),
];

fn undeclared(code: &str) -> Vec<&str> {
    let adds_route = |line: &&str| UNDECLARED.iter().any(|call| line.contains(call));
    code.lines().filter(adds_route).map(str::trim).collect()
}

#[test]
fn no_route_is_added_without_its_access() {
    let files = rust_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("node/gateway/src"));
    assert!(files.len() > 40);
    for file in files.iter().filter(|file| !file.ends_with("route_list.rs")) {
        let code = fs::read_to_string(file).unwrap();
        let found = undeclared(&code);
        assert!(found.is_empty(), "{}: use `Routes::add` for {found:?}", file.display());
    }
}

#[test]
fn a_route_without_its_access_is_found() {
    let code = r#"
        .add("/api/tasks", Read, get_with(list, about("The newest tasks")))
        .route("/api/open", get(open))
        .api_route("/api/ajar", get_with(ajar, about("Ajar")))
    "#;
    assert_eq!(undeclared(code).len(), 2);
}

#[tokio::test]
async fn each_route_of_the_document_admits_whom_it_declares() {
    let node = Node::start("desk", json!({ "memory": { "embed": { "provider": "none" } } })).await;
    let (_, document) = reply(node.api(Method::GET, "/api/openapi.json")).await;
    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths["/api/tasks"]["get"]["x-hansa-access"], "read");
    assert_eq!(paths["/api/chat"]["get"]["x-hansa-access"], "owner");
    assert!(paths.keys().all(|path| path.starts_with("/api/")));
    for (scope, admitted) in SCOPES {
        let key = node.key(&[scope, "--scope", scope]).await;
        for (path, item) in paths {
            let operations = item.as_object().unwrap().iter();
            for (method, operation) in operations.filter(|(name, _)| *name != "parameters") {
                let route = format!("{scope}: {method} {path}");
                let access = operation["x-hansa-access"].as_str().expect(&route);
                let method: Method = method.to_uppercase().parse().unwrap();
                let request = || node.bare(method.clone(), &path.replace(['{', '}'], ""));
                let status = request().send().await.unwrap().status();
                assert_eq!(status == 401, access != "anyone", "{route}");
                let response = request().bearer_auth(&key).send().await.unwrap();
                let is_admitted = access == "anyone" || admitted.contains(&access);
                assert_eq!(response.status() != 403, is_admitted, "{route}");
                if !is_admitted {
                    let needs = operation["description"].as_str().unwrap();
                    let needs = needs.trim_start_matches("Needs").trim_end_matches('.');
                    assert_holds(&response.text().await.unwrap(), &[needs]);
                }
            }
        }
    }
}

#[tokio::test]
async fn a_key_is_told_why_it_reaches_no_route() {
    let node = Node::start("desk", json!({})).await;
    let read = node.key(&["read", "--scope", "read"]).await;
    let models = node.key(&["models"]).await;
    for (key, method, path, status) in [
        (&read, Method::GET, "/api/none", 404),
        (&read, Method::GET, "/api/stop", 405),
        (&read, Method::HEAD, "/api/status", 403),
        (&read, Method::POST, "/api/openapi.json", 403),
        (&read, Method::GET, "/v1/none", 403),
        (&read, Method::GET, "/none", 404),
        (&models, Method::GET, "/api/none", 403),
        (&models, Method::GET, "/v1/none", 404),
        (&models, Method::GET, "/v1/chat/completions", 405),
        (&models, Method::HEAD, "/ollama/", 200),
    ] {
        let (answered, _) = reply(node.bare(method.clone(), path).bearer_auth(key)).await;
        assert_eq!(answered, status, "{method} {path}");
    }
}
