//! The MCP client, against the protocol's own reference server.

use std::process::Stdio;

use serde_json::json;

use crate::{
    agents::desk,
    support::{assert_holds, has, node::free_port, until},
};

const SERVER: &str = "mcp-server-everything";

#[tokio::test]
async fn tools_come_over_stdio_and_the_server_gets_only_its_own_environment() {
    if !has(SERVER) {
        return;
    }
    let everything = json!({ "command": SERVER, "args": ["stdio"], "env": { "COLOUR": "green" } });
    let servers = json!({ "all": everything, "gone": { "command": "/nowhere/server" } });
    let (_model, node) = desk(json!({ "mcp": { "servers": servers } })).await;
    let steps = json!([[["mcp__all__get-sum", { "a": 2, "b": 40 }], ["mcp__all__get-env", {}], ["mcp__all__get-sum", {}]]]);
    let results = node.tools(steps).await;
    assert_holds(&results, &["is 42", "green", "error: "]);
    assert!(!results.contains("CARGO"), "{results}");
    let doctor = String::from_utf8(node.run(&["doctor"]).await.stdout).unwrap();
    assert_holds(&doctor, &["ok      mcp all: it has", "fault   mcp gone"]);
}

#[tokio::test]
async fn tools_come_over_streamable_http() {
    if !has(SERVER) {
        return;
    }
    // Left to itself the server listens on every interface.
    let on_loopback = "import{Server}from'net';const{listen}=Server.prototype;\
                       Server.prototype.listen=function(port,done){return(listen.call(this,port,'127.0.0.1',done))}";
    let (port, mut server) = (free_port(), tokio::process::Command::new(SERVER));
    server.arg("streamableHttp").env("PORT", port.to_string());
    server.env("NODE_OPTIONS", format!("--import=data:text/javascript,{on_loopback}"));
    let _server =
        server.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    until("the server listens", async || {
        tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
    })
    .await;
    let servers = json!({ "all": { "url": format!("http://127.0.0.1:{port}/mcp") } });
    let (_model, node) = desk(json!({ "mcp": { "servers": servers } })).await;
    assert_eq!(
        node.tools(json!([[["mcp__all__echo", { "message": "ahoy" }]]])).await,
        "Echo: ahoy\n"
    );
}
