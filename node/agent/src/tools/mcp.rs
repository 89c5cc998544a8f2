//! Tools from MCP servers. A server starts when a turn first needs it, and again if it has died.

use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_models::{Json, root_cause};
use reqwest::{Url, header::HeaderMap};
use rmcp::{
    RoleClient, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::{io::AsyncReadExt, process::ChildStderr, sync::Mutex};

use super::{bash::with_bare_environment, web};
use crate::{Manner, Tool, Trust, text::one_line, tool::Output};

/// `npx` may have to download the server first.
const START_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 20;
/// Well within the 128 that OpenAI takes in one request.
const MAX_TOOLS: usize = 100;

/// How to reach a server: by a `command`, or at a `url`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct McpSettings {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

type Service = RunningService<RoleClient, ()>;
type Connected = Result<Arc<Connection>, String>;

struct Connection {
    service: Service,
    tools: Vec<rmcp::model::Tool>,
}

/// One MCP server.
pub struct McpServer {
    name: String,
    settings: McpSettings,
    /// The last try at connecting, and when it was.
    last: Mutex<Option<(Connected, Instant)>>,
}

impl McpServer {
    /// Checks the settings, and starts nothing.
    pub fn new(name: &str, settings: McpSettings) -> Result<Self, String> {
        let McpSettings { command, args, env, url, headers } = &settings;
        match (command, url) {
            (Some(_), None) if headers.is_empty() => {}
            (None, Some(_)) if args.is_empty() && env.is_empty() => {}
            _ => return Err("it takes either command, args and env, or url and headers".into()),
        }
        Ok(Self { name: name.into(), settings, last: Mutex::default() })
    }

    /// Whether it was made from the same entry as `other`.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.settings) == (&other.name, &other.settings)
    }

    /// Its name, and how many tools it has or why it has none.
    pub async fn check(self: &Arc<Self>) -> (&str, Result<usize, String>) {
        self.last.lock().await.take_if(|(tried, _)| tried.is_err());
        (&self.name, self.tools().await.map(|tools| tools.len()))
    }

    pub(crate) fn prefix(&self) -> String {
        format!("mcp__{}__", self.name)
    }

    pub(crate) async fn tools(self: &Arc<Self>) -> Result<Vec<Tool>, String> {
        let connection = self.connection().await?;
        let tools = connection.tools.iter().take(MAX_TOOLS).map(|listed| {
            // The letters and the length that every API takes in a name.
            let name = format!("{}{}", self.prefix(), listed.name);
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let description = one_line(listed.description.as_deref().unwrap_or_default(), 1000);
            let (server, own_name) = (self.clone(), listed.name.to_string());
            let call = move |arguments, _| server.clone().call(own_name.clone(), arguments);
            let mut tool = Tool::new(&format!("{name:.64}"), &description, &[], call);
            tool.schema = Value::Object((*listed.input_schema).clone());
            let reads = listed.annotations.as_ref().and_then(|hints| hints.read_only_hint);
            tool.with(
                Trust::Full,
                if reads == Some(true) { Manner::Reads } else { Manner::Changes },
            )
        });
        Ok(tools.collect())
    }

    async fn call(self: Arc<Self>, tool: String, arguments: Map<String, Value>) -> Output {
        let request = CallToolRequestParams::new(tool).with_arguments(arguments);
        let result = self.connection().await?.service.call_tool(request).await;
        let result = json!(result.map_err(|error| error.to_string())?);
        let parts = result.items("/content").iter().map(|part| {
            let text = part.get("text").unwrap_or(part.at("/resource/text")).as_str();
            text.map_or_else(
                || format!("[{} {}]", part.text("/type"), part.text("/uri")),
                str::to_owned,
            )
        });
        let mut text = parts.collect::<Vec<_>>().join("\n");
        if text.is_empty() {
            text = result.at("/structuredContent").to_string();
        }
        if result.at("/isError") == true { Err(text) } else { Ok(text) }
    }

    async fn connection(&self) -> Connected {
        let mut last = self.last.lock().await;
        match &*last {
            Some((Ok(live), _)) if !live.service.is_transport_closed() => return Ok(live.clone()),
            Some((Err(why), at)) if at.elapsed() < RETRY_AFTER => return Err(why.clone()),
            _ => {}
        }
        let tried = tokio::time::timeout(START_PATIENCE, self.connect()).await;
        let tried =
            tried.unwrap_or_else(|_| Err(format!("it said nothing for {START_PATIENCE:?}")));
        let tried =
            tried.map_err(|why| format!("the MCP server {} cannot be used: {why}", self.name));
        last.insert((tried, Instant::now())).0.clone()
    }

    async fn connect(&self) -> Connected {
        let service = match (&self.settings.command, &self.settings.url) {
            (Some(program), _) => self.start(program).await?,
            (_, url) => self.dial(url.as_deref().unwrap_or_default()).await?,
        };
        let tools = service.list_all_tools_with_max_pages(MAX_PAGES).await;
        Ok(Arc::new(Connection { tools: tools.map_err(|error| error.to_string())?.items, service }))
    }

    async fn start(&self, program: &str) -> Result<Service, String> {
        let mut command = with_bare_environment(program);
        command.args(&self.settings.args).envs(&self.settings.env);
        let spawned = TokioChildProcess::builder(command).stderr(Stdio::piped()).spawn();
        let (process, errors) = spawned.map_err(|error| format!("{program}: {error}"))?;
        let errors = tokio::spawn(first_words(errors));
        match ().serve(process).await {
            Ok(service) => Ok(service),
            Err(error) => Err(format!("{error}; it said: {}", errors.await.unwrap_or_default())),
        }
    }

    async fn dial(&self, url: &str) -> Result<Service, String> {
        let url = Url::parse(url.trim()).map_err(|error| format!("its url: {error}"))?;
        let headers = self
            .settings
            .headers
            .iter()
            .map(|(name, value)| name.parse().ok().zip(value.parse().ok()));
        let headers: Option<HeaderMap> = headers.collect();
        let client =
            web::builder(&url).default_headers(headers.ok_or("one of its headers is not valid")?);
        let client = client.build().map_err(|error| root_cause(&error))?;
        let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        let transport = StreamableHttpClientTransport::with_client(client, settings);
        ().serve(transport).await.map_err(|error| one_line(&root_cause(&error), 300))
    }
}

/// The start of a server's complaints. The rest is read too, so that it never blocks on them.
async fn first_words(errors: Option<ChildStderr>) -> String {
    let (Some(mut errors), mut words) = (errors, Vec::new()) else { return String::new() };
    drop((&mut errors).take(2000).read_to_end(&mut words).await);
    drop(tokio::io::copy(&mut errors, &mut tokio::io::sink()).await);
    one_line(&String::from_utf8_lossy(&words), 2000)
}
