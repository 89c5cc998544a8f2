//! `models add`: tries a server's models, and saves those that answer.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::Args;
use hansa_config::Group;
use hansa_host::runtime::free_group_name;
use hansa_models::{Api, Server, bedrock_url, names};
use serde::Serialize;
use serde_json::{Value, json};

use super::sources::{FoundServer, SERVICES, Service, variable_value};
use crate::{config, context::Context, term};

const MODELS_SHOWN: usize = 30;

#[derive(Args, Default)]
pub(crate) struct Add {
    /// A server's URL, or openai, anthropic, gemini, openrouter, deepseek or bedrock [default: look
    /// for Ollama, llama.cpp, LM Studio and vLLM on this machine]
    #[arg(value_name = "URL|PROVIDER")]
    source: Option<String>,
    /// Take only the model with this id; may be repeated
    #[arg(long = "model", value_name = "ID", requires = "source")]
    models: Vec<String>,
    /// The name of the group
    #[arg(long, requires = "source")]
    name: Option<String>,
    /// The environment variable that holds the key
    #[arg(long, value_name = "VARIABLE", requires = "source")]
    key_env: Option<String>,
}

/// How one model's trial went.
#[derive(Serialize)]
pub(crate) struct Tried {
    name: String,
    /// Why it was left out.
    problem: Option<String>,
    embedding: bool,
    paid: bool,
}

/// A group as it is to be saved.
struct NewGroup {
    name: String,
    server: Arc<Server>,
    /// Its keys in the config, but for its models.
    settings: Value,
    is_new: bool,
    /// The models that it leaves out already.
    except: Vec<String>,
}

pub(super) async fn run(cx: &Context, args: Add) -> Result<()> {
    let source = args.source.as_deref().map(str::trim);
    let tried = match source.map(|text| (text, Service::named(text))) {
        Some((_, Some(service))) => add_service(cx, service, &args).await?,
        Some((url, None)) if url.contains([':', '.']) && url != "llama.cpp" => {
            add_server(cx, &FoundServer::at(url, args.key_env.clone()).await?, &args).await?
        }
        _ => add_those_here(cx, source, &args).await?,
    };
    finish(cx, &tried).await?;
    cx.report(&tried, |tried| {
        let added =
            tried.iter().filter(|it| it.problem.is_none()).map(|it| format!("added {}", it.name));
        Vec::from_iter(added).join("\n")
    })
}

async fn add_those_here(cx: &Context, program: Option<&str>, args: &Add) -> Result<Vec<Tried>> {
    let wanted = program.map(|name| name.to_lowercase().replace(['.', '-', ' '], ""));
    let mut servers = FoundServer::all_here().await;
    servers.retain(|server| wanted.as_ref().is_none_or(|name| name == server.group()));
    ensure!(
        !servers.is_empty(),
        "{} is running on its usual port here; start one, give a server's URL, or name one of {}",
        program
            .map_or("no Ollama, llama.cpp, LM Studio or vLLM".into(), |name| format!("no {name}")),
        SERVICES.map(|it| it.name).join(", ")
    );
    let mut tried = Vec::new();
    for server in &servers {
        tried.extend(add_server(cx, server, args).await?);
    }
    Ok(tried)
}

/// Makes the first free model that answers the default, if there is none, and tells a running host.
pub(crate) async fn finish(cx: &Context, tried: &[Tried]) -> Result<()> {
    let works = || tried.iter().filter(|it| it.problem.is_none());
    ensure!(
        tried.is_empty() || works().next().is_some(),
        "no model answered, so nothing was saved"
    );
    let config = cx.home.config()?;
    // A host that had models already goes on as it did.
    let is_added = |group: &String| tried.iter().any(|it| it.name.split('/').next() == Some(group));
    let needs_default =
        config.values.defaults.model.is_none() && config.values.models.keys().all(is_added);
    if let Some(first) = works().find(|it| !it.embedding && !it.paid).filter(|_| needs_default) {
        cx.home.set_config("defaults.model", &first.name)?;
        term::hint(&format!("saved {} in {}", first.name, cx.home.config_path().display()));
    }
    config::reload(cx).await
}

/// Takes all its models, now and later, but those that fail their trial or were left out before.
pub(crate) async fn add_server(
    cx: &Context,
    found: &FoundServer,
    args: &Add,
) -> Result<Vec<Tried>> {
    term::hint(&format!("found {}", found.describe()));
    let name = args.name.as_deref().unwrap_or(found.group());
    let settings = json!({ "provider": found.provider(), "apiBaseUrl": found.url });
    let group =
        NewGroup::of(cx, name, args, settings, Some(&found.url), found.key_variable.as_deref())?;
    if !args.models.is_empty() || group.server.is_service() {
        return add_chosen(cx, &group, &args.models).await;
    }
    let mut tried = Vec::new();
    let mut unlisted_embedders = Vec::new();
    // One that its server only passes on to a service is not worth a paid call.
    for listed in found.listing.models.iter().filter(|it| !it.is_remote) {
        let short = names::from_id(&listed.id);
        if group.except.iter().any(|other| names::plain(other) == names::plain(&short)) {
            term::hint(&term::one_line(&format!(
                "{short} stays out; name it with --model to take it"
            )));
            continue;
        }
        let trial = group.try_model(&listed.id, listed.embeds).await;
        if listed.is_loaded == Some(false) {
            drop(group.server.unload(found.listing.program, &listed.id).await);
        }
        unlisted_embedders
            .extend((trial.embedding && listed.embeds.is_none()).then_some(&listed.id));
        tried.push(trial);
    }
    let failed = tried.iter().filter(|it| it.problem.is_some());
    let failed: Vec<_> = failed.filter_map(|it| Some(it.name.split_once('/')?.1.into())).collect();
    if found.listing.models.is_empty() {
        term::hint("it has no models yet; each that it gets will be added by itself");
    } else if !tried.is_empty() && failed.len() == tried.len() {
        return Ok(tried);
    }
    group.save(cx)?;
    group.set(cx, &["allModels"], &json!(true))?;
    if !failed.is_empty() {
        group.set(cx, &["except"], &json!([group.except.clone(), failed].concat()))?;
    }
    unlisted_embedders.into_iter().try_for_each(|id| group.save_model(cx, id, true))?;
    Ok(tried)
}

pub(crate) async fn add_service(cx: &Context, service: Service, args: &Add) -> Result<Vec<Tried>> {
    let url = service.url();
    let needs_region = service.provider == "bedrock" && url.is_none();
    let region = || {
        ["AWS_REGION", "AWS_DEFAULT_REGION"]
            .into_iter()
            .find_map(variable_value)
            .context("Bedrock needs a region; set AWS_REGION, such as to us-east-1")
    };
    let region = needs_region.then(region).transpose()?;
    let settings = json!({ "provider": service.provider, "apiBaseUrl": url, "region": region });
    let url = url.or(region.as_deref().map(bedrock_url));
    let variable = args.key_env.as_deref().unwrap_or(service.key_variable);
    let name = args.name.as_deref().unwrap_or(service.name);
    let group = NewGroup::of(cx, name, args, settings, url.as_deref(), Some(variable))?;
    add_chosen(cx, &group, &args.models).await
}

/// A service lists hundreds of models and bills for each trial, so only those that are named are taken.
async fn add_chosen(cx: &Context, group: &NewGroup, ids: &[String]) -> Result<Vec<Tried>> {
    let picked;
    let ids = match ids {
        [] => {
            ensure!(term::is_interactive(), "name each model to take with --model ID");
            // Without the list, the user can still type a model's id.
            let listed = group.server.models().await.inspect_err(|why| term::warn(&why.reason));
            picked = [pick(listed.unwrap_or_default())?];
            &picked
        }
        named => named,
    };
    let mut tried = Vec::new();
    for id in ids {
        tried.push(group.try_model(id, None).await);
    }
    let works: Vec<_> = ids.iter().zip(&tried).filter(|(_, it)| it.problem.is_none()).collect();
    if !works.is_empty() {
        group.save(cx)?;
    }
    works.iter().try_for_each(|(id, trial)| group.save_model(cx, id, trial.embedding))?;
    Ok(tried)
}

fn pick(mut models: Vec<String>) -> Result<String> {
    if let [only] = models.as_slice() {
        return Ok(only.clone());
    }
    models.truncate(MODELS_SHOWN);
    let answer = term::choose(&models, "Which model? Give its number, or any model's id:")?;
    match term::chosen(&answer, models.len()) {
        Some(position) => Ok(models.swap_remove(position)),
        None if answer.is_empty() || answer.parse::<usize>().is_ok() => {
            bail!("no model was chosen")
        }
        None => Ok(answer),
    }
}

impl NewGroup {
    /// The group that the config has for this server, or else a new one under a name that is free.
    fn of(
        cx: &Context,
        name: &str,
        args: &Add,
        mut settings: Value,
        url: Option<&str>,
        key_variable: Option<&str>,
    ) -> Result<Self> {
        let is_named = args.name.is_some();
        let groups = cx.home.config()?.values.models;
        let provider = settings.get("provider").and_then(Value::as_str).unwrap_or_default();
        let api = Api::named(provider).context("that provider has no server")?;
        let place = |url: Option<&str>| {
            url.map(|it| {
                it.trim_end_matches('/')
                    .trim_end_matches("/v1")
                    .replace("//localhost", "//127.0.0.1")
            })
        };
        let is_same = |group: &Group| {
            let usual = group.is_ollama().then(hansa_models::ollama_url);
            let its_url =
                group.api_base_url.clone().or(group.region.as_deref().map(bedrock_url)).or(usual);
            place(its_url.as_deref()) == place(url)
                && (url.is_some() || group.provider.as_deref() == Some(provider))
        };
        let known =
            groups.iter().find(|(other, group)| is_same(group) && (!is_named || *other == name));
        ensure!(
            known.is_some() || !is_named || !groups.contains_key(name),
            "the group {name} is of another server"
        );
        let name = known.map_or_else(|| free_group_name(name, &groups), |it| it.0.clone());
        let (keys, reference) = match (known, key_variable) {
            (Some((_, group)), _) if !group.api_key.is_empty() => {
                if let Some(variable) = &args.key_env {
                    ensure!(
                        group.api_key.contains(&key_in(cx, variable)?.0),
                        "the group {name} has another key; change models.{name}.apiKey, or give a new --name"
                    );
                }
                (group.api_key.clone(), None)
            }
            (_, Some(variable)) => {
                key_in(cx, variable).map(|(key, reference)| (vec![key], Some(reference)))?
            }
            (_, None) => (Vec::new(), None),
        };
        if let Some(settings) = settings.as_object_mut() {
            settings.retain(|_, value| !value.is_null() && known.is_none());
            settings.extend(reference.map(|it| ("apiKey".into(), it.into())));
        }
        let server = Server::new(api, url, keys).map_err(|why| anyhow!(why))?.into();
        let except = known.map(|(_, group)| group.except.clone()).unwrap_or_default();
        Ok(Self { name, server, settings, is_new: known.is_none(), except })
    }

    async fn try_model(&self, id: &str, embeds: Option<bool>) -> Tried {
        let name = format!("{}/{}", self.name, names::from_id(id));
        term::hint(&term::one_line(&format!("trying {name}")));
        let embedding = self.server.clone().try_model(id, embeds).await;
        let problem = embedding.as_ref().err().map(|refusal| refusal.reason.clone());
        problem.iter().for_each(|why| term::warn(&format!("{name} is left out: {why}")));
        Tried {
            name,
            problem,
            embedding: embedding.unwrap_or(false),
            paid: self.server.is_service(),
        }
    }

    fn save(&self, cx: &Context) -> Result<()> {
        if self.is_new {
            return self.set(cx, &[], &self.settings);
        }
        self.settings
            .as_object()
            .into_iter()
            .flatten()
            .try_for_each(|(key, value)| self.set(cx, &[key], value))
    }

    fn save_model(&self, cx: &Context, id: &str, embeds: bool) -> Result<()> {
        let short = names::from_id(id);
        self.set(cx, &["models", &short, "id"], &json!(id))?;
        if embeds { self.set(cx, &["models", &short, "embedding"], &json!(true)) } else { Ok(()) }
    }

    fn set(&self, cx: &Context, path: &[&str], value: &Value) -> Result<()> {
        let key = config::key(&[&["models", self.name.as_str()], path].concat());
        Ok(cx.home.set_config(&key, &value.to_string())?)
    }
}

/// The key in a variable, or else in the secret of that name, and how the config is to refer to it.
fn key_in(cx: &Context, variable: &str) -> Result<(String, String)> {
    if let Some(key) = variable_value(variable) {
        return Ok((key, format!("${{{variable}}}")));
    }
    let stored = cx.home.secrets()?.remove(variable);
    let key = stored.with_context(|| {
        format!("there is no key; set {variable}, or run `hansa secret set {variable}`")
    })?;
    Ok((key, format!("${{secret:{variable}}}")))
}
