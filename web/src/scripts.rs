//! From a script's source and users' text to each strategy's typed parameters.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use picket_dispatcher::roster::NewMember;
use picket_dispatcher::steering::Target;
use picket_strategy::sweep::{Axis, Sweep};
use picket_strategy::{Sandbox, Script, script_hash};
use picket_trading::{AccountId, Params, params_json};
use serde_json::{Map, Value};

use crate::http_error::{Answer, HttpError};
use crate::{App, directory, limits};

/// Scripts that have compiled lately. One is often added once for each symbol, and starting a sandbox takes
/// longer than all the rest of a small sweep.
#[derive(Default)]
pub struct RecentScripts(Mutex<VecDeque<Arc<Script>>>);

impl RecentScripts {
    const KEPT: usize = 16;

    fn find(&self, source: &str) -> Option<Arc<Script>> {
        let hash = script_hash(source);
        self.scripts().iter().find(|script| script.hash == hash).cloned()
    }

    fn keep(&self, script: Script) -> Arc<Script> {
        let (script, mut scripts) = (Arc::new(script), self.scripts());
        scripts.push_front(script.clone());
        scripts.truncate(Self::KEPT);
        script
    }

    fn scripts(&self) -> MutexGuard<'_, VecDeque<Arc<Script>>> {
        self.0.lock().expect("no holder panics")
    }
}

/// Compiles in a sandbox child, then runs `typed` on the result. Both may take seconds.
pub async fn compiled<T: Send + 'static>(
    app: &App,
    file_name: Option<String>,
    source: String,
    typed: impl FnOnce(&Script) -> Answer<T> + Send + 'static,
) -> Answer<T> {
    // The task keeps its slot even if the caller hangs up.
    let slot = app.slots.scripts.clone().acquire_owned().await;
    let app = app.clone();
    let task = tokio::task::spawn_blocking(move || {
        let _slot = slot;
        if let Some(script) = app.recent_scripts.find(&source) {
            return typed(&script);
        }
        let file_name = format!("{:.1000}", file_name.as_deref().unwrap_or("script"));
        let script = Sandbox::new(app.program.clone()).compile(&file_name, &source).map_err(HttpError::internal)?;
        let script =
            script.map_err(|error| HttpError::unprocessable("invalid_script", error.to_string()).at("source"))?;
        typed(&app.recent_scripts.keep(script))
    });
    task.await.map_err(HttpError::internal)?
}

fn bad_params(error: impl ToString) -> HttpError {
    HttpError::unprocessable("invalid_params", error.to_string()).at("params")
}

fn text(name: &str, value: Value) -> Answer<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(HttpError::invalid(&format!("params.{name:.200}"), "must be one number, string or boolean")),
    }
}

/// An array is swept, and shows in the names. Any other value is only set.
pub fn sweep(params: Map<String, Value>) -> Answer<Sweep> {
    let axis = |(name, value): (String, Value)| {
        let swept = value.is_array();
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        Ok(Axis { values: values.into_iter().map(|value| text(&name, value)).collect::<Answer<_>>()?, name, swept })
    };
    Sweep::new(params.into_iter().map(axis).collect::<Answer<_>>()?).map_err(bad_params)
}

fn check_size(strategies: usize, params: &Params) -> Answer<()> {
    if params_json(params).to_string().len().saturating_mul(strategies) <= limits::SWEEP_PARAM_BYTES {
        return Ok(());
    }
    let most = limits::SWEEP_PARAM_BYTES >> 20;
    Err(bad_params(format!("the parameters of these {strategies} strategies exceed {most} MiB; split the sweep")))
}

pub fn members(script: &Script, name: &str, sweep: &Sweep) -> Answer<Vec<NewMember>> {
    let longest = |axis: &Axis| Some((axis.name.clone(), axis.values.iter().max_by_key(|value| value.len())?.clone()));
    let largest = script.params(&sweep.axes().iter().filter_map(longest).collect::<Vec<_>>()).map_err(bad_params)?;
    check_size(sweep.size(), &largest)?;
    let member = |combination: picket_strategy::sweep::Combination| {
        let name = format!("{name}{}", combination.suffix);
        picket_dispatcher::check_name("name", "invalid_name", &name)?;
        Ok(NewMember { name, params: script.params(&combination.overrides).map_err(bad_params)? })
    };
    sweep.combinations().map(member).collect()
}

/// Each target keeps the values that are not overridden and that the script still has.
pub fn updated(
    script: &Script,
    targets: &[Target],
    overrides: Map<String, Value>,
) -> Answer<BTreeMap<AccountId, Params>> {
    check_size(targets.len(), &typed(script, overrides.clone())?)?;
    let update = |target: &Target| {
        let mut values = directory::stored_params(&target.params)?;
        values.retain(|name, _| script.defaults.contains_key(name));
        values.extend(overrides.clone());
        Ok((target.account, typed(script, values)?))
    };
    targets.iter().map(update).collect()
}

pub fn typed(script: &Script, values: Map<String, Value>) -> Answer<Params> {
    script.params(&texts(values)?).map_err(bad_params)
}

fn texts(values: Map<String, Value>) -> Answer<Vec<(String, String)>> {
    values.into_iter().map(|(name, value)| text(&name, value).map(|text| (name, text))).collect()
}
