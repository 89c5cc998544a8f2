//! Whether the machine, or its GPU, is busy with something other than models.

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant},
};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::{process::Command, time::timeout};

const BUSY_CPU_PERCENT: f32 = 50.0;
const BUSY_GPU_PERCENT: f32 = 30.0;
/// A shorter burst is a page that loads, and a shorter lull is a game's menu.
const BUSY_AFTER: Duration = Duration::from_secs(4);
const FREE_AFTER: Duration = Duration::from_secs(60);
const GPU_PATIENCE: Duration = Duration::from_secs(5);
/// How the names of the programs that run models start.
const MODEL_SERVERS: [&str; 7] =
    ["hansa", "ollama", "llama-server", "vllm", "lm studio", "lm-studio", "llmster"];

#[derive(Default)]
pub(crate) struct LoadMeter {
    /// It holds the last sample, from which the next is measured.
    system: Option<System>,
    verdict: Verdict,
}

/// Follows the samples only once they have said the same for a while.
#[derive(Default)]
struct Verdict {
    is_busy: bool,
    contradicted_since: Option<Instant>,
}

impl LoadMeter {
    /// Takes a sample. `is_serving` says that the GPU's load may be a peer's.
    pub(crate) async fn is_busy(&mut self, is_serving: bool) -> bool {
        let earlier = self.system.take();
        let sampling = tokio::task::spawn_blocking(move || {
            let amd = if is_serving { 0.0 } else { amd_percent() };
            (cpu_percent(earlier), amd)
        });
        let Ok(((system, cpu), amd)) = sampling.await else { return self.verdict.is_busy };
        self.system = system;
        let gpu = nvidia_percent().await.max(amd);
        self.verdict.follow(cpu > BUSY_CPU_PERCENT || gpu > BUSY_GPU_PERCENT, Instant::now())
    }
}

impl Verdict {
    fn follow(&mut self, is_busy: bool, now: Instant) -> bool {
        let since = self.contradicted_since.take().unwrap_or(now);
        if now.duration_since(since) >= if is_busy { BUSY_AFTER } else { FREE_AFTER } {
            self.is_busy = is_busy;
        }
        self.contradicted_since = (self.is_busy != is_busy).then_some(since);
        self.is_busy
    }
}

fn is_model_server(name: &str) -> bool {
    MODEL_SERVERS.iter().any(|start| name.to_lowercase().starts_with(start))
}

/// Of all the cores, since the `earlier` sample.
fn cpu_percent(earlier: Option<System>) -> (Option<System>, f32) {
    let is_first = earlier.is_none();
    let Some(mut system) = earlier.or_else(|| System::new().ok()) else { return (None, 0.0) };
    system.refresh_cpu_usage();
    let cpu_only = ProcessRefreshKind::nothing().with_cpu().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, cpu_only);
    let servers =
        system.processes().values().filter(|it| is_model_server(&it.name().to_string_lossy()));
    let of_models =
        servers.map(|it| it.cpu_usage()).sum::<f32>() / system.cpus().len().max(1) as f32;
    let of_others = if is_first { 0.0 } else { system.global_cpu_usage() - of_models };
    (Some(system), of_others)
}

/// The driver gives only the whole card's load.
fn amd_percent() -> f32 {
    let cards = fs::read_dir("/sys/class/drm").into_iter().flatten().flatten();
    let loads = cards
        .filter_map(|card| fs::read_to_string(card.path().join("device/gpu_busy_percent")).ok());
    loads.filter_map(|text| text.trim().parse().ok()).fold(0.0, f32::max)
}

async fn nvidia_percent() -> f32 {
    let mut command = Command::new("nvidia-smi");
    command.args(["pmon", "--count", "1", "--select", "u"]).stdin(Stdio::null()).kill_on_drop(true);
    match timeout(GPU_PATIENCE, command.output()).await {
        Ok(Ok(output)) => others_in(&String::from_utf8_lossy(&output.stdout)),
        _ => 0.0,
    }
}

/// A row is `gpu pid type sm mem enc dec`, more columns with newer drivers, and then the program.
fn others_in(table: &str) -> f32 {
    let load = |row: &str| {
        let mut columns = row.split_whitespace();
        let percent = columns.nth(3)?.parse::<f32>().ok()?;
        let name: Vec<_> =
            columns.skip_while(|it| *it == "-" || it.parse::<u32>().is_ok()).collect();
        (!is_model_server(&name.join(" "))).then_some(percent)
    };
    table.lines().filter_map(load).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_or_a_lull_changes_nothing() {
        let mut verdict = Verdict::default();
        let start = Instant::now();
        let samples = [
            (0, true),
            (5, false),
            (10, true),
            (15, true),
            (20, false),
            (75, true),
            (80, false),
            (140, false),
        ];
        let said = samples
            .map(|(second, is_busy)| verdict.follow(is_busy, start + Duration::from_secs(second)));
        assert_eq!(said, [false, false, false, true, true, true, true, false]);
    }

    #[test]
    fn the_gpus_load_leaves_out_the_model_servers() {
        let table = "# gpu pid type sm mem enc dec jpg ofa command
            0 11 G 3 1 - - - - Xorg
            0 12 C 90 60 - - - - ollama
            0 13 C 50 60 - - - - LM Studio
            0 14 C+G 41 9 - - - - Some Game.exe
            1 - - - - - - - - -";
        assert_eq!(others_in(table), 44.0);
    }
}
