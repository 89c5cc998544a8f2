//! How each program is told where its model is. All of it goes in arguments, the environment and
//! files of Hansa's own, so that the user's settings stay as they are.

use std::{collections::BTreeMap, path::Path};

use serde::Serialize;
use serde_json::{Value, json};

use super::Tool;

/// A model, and the way to it.
pub(super) struct Endpoint {
    /// The gateway's, without `/v1`.
    pub(super) url: String,
    pub(super) key: String,
    pub(super) model: String,
    pub(super) context: u32,
    pub(super) max_tokens: u32,
    pub(super) tools: bool,
    pub(super) images: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Settings {
    tool: String,
    model: String,
    context_window: u32,
    pub(super) env: BTreeMap<&'static str, String>,
    /// The program and its arguments. The key is never among them, where other users could see it.
    pub(super) command: Vec<String>,
    /// What each file that the command names must hold.
    pub(super) files: BTreeMap<String, String>,
    /// For a program that only reads its own config: what to add to that.
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<String>,
}

impl Settings {
    /// `folder` is for any file that the program needs.
    pub(super) fn new(tool: Tool, endpoint: &Endpoint, folder: &Path, args: Vec<String>) -> Self {
        let mut settings = match tool {
            Tool::Claude => claude(endpoint),
            Tool::Codex => codex(endpoint),
            Tool::Opencode => opencode(endpoint),
            Tool::Aider => aider(endpoint, folder),
            Tool::OpenWebui => open_webui(endpoint),
            Tool::Continue => continue_dev(endpoint),
        };
        if settings.config.is_none() {
            settings.command.insert(0, tool.name());
            settings.command.extend(args);
        }
        let model = endpoint.model.clone();
        Self { tool: tool.name(), model, context_window: endpoint.context, ..settings }
    }

    /// Lines for a POSIX shell, or the config.
    pub(super) fn script(&self) -> String {
        if let Some(config) = &self.config {
            return config.clone();
        }
        let files = self.files.iter();
        let files =
            files.map(|(path, text)| format!("printf '%s\\n' {} > {}", quoted(text), quoted(path)));
        let env = self.env.iter().map(|(name, value)| format!("export {name}={}", quoted(value)));
        let command: Vec<_> = self.command.iter().map(|word| quoted(word)).collect();
        files.chain(env).chain([command.join(" ")]).collect::<Vec<_>>().join("\n")
    }
}

/// A model's name comes from a peer, and must stay one word.
fn quoted(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).map(Into::into).unwrap_or_default()
}

fn claude(Endpoint { url, key, model, context, max_tokens, .. }: &Endpoint) -> Settings {
    let mut env = BTreeMap::from([
        ("ANTHROPIC_BASE_URL", url.clone()),
        ("ANTHROPIC_AUTH_TOKEN", key.clone()),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", context.to_string()),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", max_tokens.to_string()),
    ]);
    // Titles, summaries and subagents each have a model of their own.
    let roles = [
        "ANTHROPIC_MODEL",
        "ANTHROPIC_DEFAULT_FABLE_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
        "CLAUDE_CODE_SUBAGENT_MODEL",
    ];
    env.extend(roles.map(|role| (role, model.clone())));
    // Any of these would send the calls elsewhere, or the user's own key here.
    let others = [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_FOUNDRY",
        "CLAUDE_CODE_USE_VERTEX",
    ];
    env.extend(others.map(|name| (name, String::new())));
    Settings { env, ..Settings::default() }
}

fn codex(Endpoint { url, key, model, context, .. }: &Endpoint) -> Settings {
    // Each value is TOML, which reads a JSON string or number alike.
    let overrides = [
        ("model", json!(model)),
        ("model_context_window", json!(context)),
        ("model_provider", json!("hansa")),
        ("model_providers.hansa.name", json!("Hansa")),
        ("model_providers.hansa.base_url", json!(format!("{url}/v1"))),
        ("model_providers.hansa.env_key", json!("HANSA_KEY")),
    ];
    let command =
        overrides.iter().flat_map(|(name, value)| ["-c".into(), format!("{name}={value}")]);
    Settings {
        env: [("HANSA_KEY", key.clone())].into(),
        command: command.collect(),
        ..Settings::default()
    }
}

fn opencode(endpoint: &Endpoint) -> Settings {
    let Endpoint { url, key, model, context, max_tokens, tools, images } = endpoint;
    let inputs = if *images { json!(["text", "image"]) } else { json!(["text"]) };
    let entry = json!({
        "limit": { "context": context, "output": max_tokens },
        "tool_call": tools,
        "modalities": { "input": inputs, "output": ["text"] },
    });
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "name": "Hansa",
        "options": { "baseURL": format!("{url}/v1"), "apiKey": key },
        "models": { model: entry },
    });
    let chosen = format!("hansa/{model}");
    let config =
        json!({ "model": chosen, "small_model": chosen, "provider": { "hansa": provider } });
    // opencode would put a file or a variable in place of these, even within a model's name.
    let config =
        config.to_string().replace("{file:", "\\u007bfile:").replace("{env:", "\\u007benv:");
    Settings { env: [("OPENCODE_CONFIG_CONTENT", config)].into(), ..Settings::default() }
}

fn aider(
    Endpoint { url, key, model, context, max_tokens, .. }: &Endpoint,
    folder: &Path,
) -> Settings {
    let model = format!("openai/{model}");
    let metadata = json!({ &model: {
        "litellm_provider": "openai", "mode": "chat",
        "max_input_tokens": context - max_tokens, "max_output_tokens": max_tokens,
    }});
    let path = folder.join("hansa-aider-models.json").display().to_string();
    let options = [
        ("--model", &model),
        ("--weak-model", &model),
        ("--openai-api-base", &format!("{url}/v1")),
        ("--model-metadata-file", &path),
    ];
    Settings {
        env: [("AIDER_OPENAI_API_KEY", key.clone())].into(),
        command: options.iter().map(|(name, value)| format!("{name}={value}")).collect(),
        files: [(path.clone(), metadata.to_string())].into(),
        ..Settings::default()
    }
}

fn open_webui(Endpoint { url, key, model, .. }: &Endpoint) -> Settings {
    let env = [
        ("OPENAI_API_BASE_URL", format!("{url}/v1")),
        ("OPENAI_API_KEY", key.clone()),
        ("DEFAULT_MODELS", model.clone()),
    ];
    Settings { env: env.into(), command: vec!["serve".into()], ..Settings::default() }
}

fn continue_dev(endpoint: &Endpoint) -> Settings {
    let Endpoint { url, key, model, context, max_tokens, tools, images } = endpoint;
    let abilities = [("tool_use", tools), ("image_input", images)];
    let abilities: Value =
        abilities.iter().filter(|(_, has)| **has).map(|(name, _)| *name).collect();
    // Each value is YAML, of which JSON is a part.
    let fields = [
        ("name", json!(format!("{model} on Hansa"))),
        ("provider", json!("openai")),
        ("model", json!(model)),
        ("apiBase", json!(format!("{url}/v1"))),
        ("apiKey", json!(key)),
        ("roles", json!(["chat", "edit", "apply"])),
        ("capabilities", abilities),
        ("defaultCompletionOptions", json!({ "contextLength": context, "maxTokens": max_tokens })),
    ];
    let lines = fields.map(|(name, value)| format!("{name}: {value}")).join("\n    ");
    let config = format!("# Add to ~/.continue/config.yaml\nmodels:\n  - {lines}");
    Settings { config: Some(config), ..Settings::default() }
}
