//! The client's side of the Agent Client Protocol: JSON-RPC on the program's pipes, one message to a line.

use std::time::Duration;

use hansa_models::Json;
use hansa_protocol::Finish;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::ChildStdin, time::timeout};

use crate::{output::Output, program::Program, tool_calls::ToolCalls};

const VERSION: u8 = 1;
const NO_SUCH_METHOD: i32 = -32601;
/// How long it may take to be ready for a prompt.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long it gets to end its own commands, which may be in process groups of their own.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Client<'a, 'o> {
    program: &'a mut Program,
    input: ChildStdin,
    output: &'a mut Output<'o>,
    pub(crate) calls: ToolCalls<'o>,
    /// Of our last request.
    id: u32,
    /// Set once it has the prompt. Updates before that replay its history.
    pub(crate) session: Option<String>,
}

/// The prompt, in the form that suits each case.
pub(crate) struct Prompt<'a> {
    /// The program's own session from an earlier turn.
    pub(crate) earlier_session: Option<&'a str>,
    /// For that session.
    pub(crate) alone: &'a str,
    /// For a new one.
    pub(crate) with_history: &'a str,
}

impl<'a, 'o> Client<'a, 'o> {
    pub(crate) fn new(
        program: &'a mut Program,
        input: ChildStdin,
        output: &'a mut Output<'o>,
    ) -> Self {
        Self {
            calls: ToolCalls::new(output.tools, output.caller),
            program,
            input,
            output,
            id: 0,
            session: None,
        }
    }

    pub(crate) async fn prompt(&mut self, prompt: Prompt<'_>) -> Result<Finish, String> {
        let opened = timeout(START_TIMEOUT, self.open_session(prompt.earlier_session)).await;
        let session = opened
            .map_err(|_| format!("it was not ready within {} s", START_TIMEOUT.as_secs()))??;
        let text = if prompt.earlier_session == Some(&session) {
            prompt.alone
        } else {
            prompt.with_history
        };
        let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
        self.session = Some(session);
        match self.request("session/prompt", params).await??.text("/stopReason") {
            "max_tokens" | "max_turn_requests" => Ok(Finish::Length),
            "cancelled" => Ok(Finish::Cancelled),
            "refusal" => Err("its model refused to go on".into()),
            _ => Ok(Finish::Complete),
        }
    }

    /// It is offered no files and no terminal, and so uses its own.
    async fn open_session(&mut self, earlier: Option<&str>) -> Result<String, String> {
        let about = json!({ "name": "hansa", "version": env!("CARGO_PKG_VERSION") });
        let greeting =
            json!({ "protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": about });
        let agent = self.request("initialize", greeting).await??;
        if agent.get("protocolVersion") != Some(&json!(VERSION)) {
            return Err(format!(
                "it does not speak version {VERSION} of the Agent Client Protocol"
            ));
        }
        let folder = self.output.tools.workspace().to_string_lossy();
        if let Some(id) = earlier
            .filter(|_| agent.pointer("/agentCapabilities/loadSession") == Some(&json!(true)))
            && self
                .request(
                    "session/load",
                    json!({ "sessionId": id, "cwd": folder, "mcpServers": [] }),
                )
                .await?
                .is_ok()
        {
            return Ok(id.into());
        }
        Ok(self
            .request("session/new", json!({ "cwd": folder, "mcpServers": [] }))
            .await??
            .text("/sessionId")
            .into())
    }

    /// For a prompt that is no longer awaited.
    pub(crate) async fn cancel(&mut self) {
        let Some(session) = self.session.clone() else { return };
        let ending = async {
            self.send(json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } })).await;
            self.reply().await
        };
        drop(timeout(CANCEL_TIMEOUT, ending).await);
    }

    /// The inner error is the program's own answer. After the outer one, it can be asked nothing more.
    async fn request(
        &mut self,
        method: &str,
        params: Value,
    ) -> Result<Result<Value, String>, String> {
        self.id += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.id, "method": method, "params": params }))
            .await;
        self.reply().await
    }

    /// Serves the program until it has answered our last request.
    async fn reply(&mut self) -> Result<Result<Value, String>, String> {
        loop {
            let Some(line) = self.program.next_line().await? else {
                self.program.exit().await?;
                return Err("it ended without an answer".into());
            };
            // Some programs log to their output too.
            let message: Value = serde_json::from_str(&line).unwrap_or_default();
            let params = message.at("/params");
            match (message.text("/method"), message.get("id")) {
                ("", Some(id)) if *id == self.id => return Ok(self.outcome(&message)),
                ("session/update", None) if self.session.is_some() => {
                    self.show(params.at("/update")).await?
                }
                ("", _) | (_, None) => {}
                ("session/request_permission", Some(id)) => {
                    let result = self.calls.decide(params).await?;
                    self.send(json!({ "jsonrpc": "2.0", "id": id, "result": result })).await;
                }
                (_, Some(id)) => {
                    let error =
                        json!({ "code": NO_SUCH_METHOD, "message": "Hansa does not offer this" });
                    self.send(json!({ "jsonrpc": "2.0", "id": id, "error": error })).await;
                }
            }
        }
    }

    async fn show(&mut self, update: &Value) -> Result<(), String> {
        let text = update.text("/content/text");
        match update.text("/sessionUpdate") {
            "agent_message_chunk" if !text.is_empty() => self.output.say(text).await?,
            "agent_thought_chunk" => self.output.think(text).await?,
            "tool_call" | "tool_call_update" => {
                self.output.leave_gap("\n\n").await;
                self.calls.update(update).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn send(&mut self, message: Value) {
        // A program that has gone has closed its output too, which says why.
        drop(self.input.write_all(format!("{message}\n").as_bytes()).await);
    }

    fn outcome(&self, reply: &Value) -> Result<Value, String> {
        let Some(error) = reply.get("error") else { return Ok(reply.at("/result").clone()) };
        let said = self.output.tools.redact(format!(
            "{} {}",
            error.text("/message"),
            error.text("/data/details")
        ));
        Err(format!("it says: {:.1000}", said.trim_end()))
    }
}
